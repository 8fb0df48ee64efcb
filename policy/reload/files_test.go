package reload_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/reload"
)

func TestFileOverridesItsBaseKeyByKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const night = "  schedule: [{to: '06:00', timeout: {idle: 2s}}]\n"
		base, own := saved(t, "base.yaml", withTotal("1s")+"  retry: {attempts: 2}\n"+night), saved(t, "own.yaml", withTotal("5s"))
		g, want := newGuard(t, twilio()), twilio()
		expect := func(total time.Duration, attempts int) {
			t.Helper()
			time.Sleep(2500 * time.Millisecond)
			want.Timeout.Total, want.Retry.Attempts = total, attempts
			want.Schedule = []policy.Period{{To: "06:00", Timeout: &policy.Timeout{Total: total, Idle: 2 * time.Second}}}
			wantPolicy(t, g, want)
		}
		must(t, reload.Watcher{Base: []string{base}}.Watch(t.Context(), own, g))
		expect(5*time.Second, 2)
		write(t, base, withTotal("3s")+"  retry: {attempts: 3}\n"+night)
		expect(5*time.Second, 3)
		write(t, own, "{}")
		expect(3*time.Second, 3)
	})
}

func TestFilesAreCheckedTogether(t *testing.T) {
	const longAttempt = "twilio:\n  timeout: {attempt: 1m}\n"
	for _, c := range []struct{ base, own, want string }{
		{longAttempt, withTotal("2m"), "<nil>"},
		{longAttempt, withTotal("2s"), "base.yaml: line 2: Twilio.timeout.attempt must not exceed"},
		{withTotal("1s"), "\n" + longAttempt, "own.yaml: line 3: Twilio.timeout.attempt must not exceed"},
		{"twilio: {schedule: [{form: x}]}", withTotal("1s"), `base.yaml: line 1: Twilio.schedule[0] has no key "form"`},
		{"", withTotal("1s"), "base.yaml: the file is empty"},
	} {
		g := newGuard(t, twilio())
		err := reload.Watcher{Base: []string{saved(t, "base.yaml", c.base)}}.Apply(saved(t, "own.yaml", c.own), g)
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("got %v, want %s", err, c.want)
		}
		if err != nil {
			wantPolicy(t, g, twilio())
		}
	}
}

func TestSharedFileSkipsOtherGuardsAndWarnsOfATypo(t *testing.T) {
	var log testkit.Log
	text := withTotal("1s") + "serach: {retry: off}\npayments: {a_key_of_a_later_version: 1}\n"
	a, b, want := newGuard(t, twilio()), newGuard(t, search()), twilio()
	must(t, reload.Watcher{Shared: true, Logger: log.Logger()}.Apply(saved(t, "p.yaml", text), a, b))
	want.Timeout.Total = time.Second
	wantPolicy(t, a, want)
	wantPolicy(t, b, search())
	if log.Count("WARN") != 1 || log.Count(`line=4 cause="no guard is named \"serach\"; did you mean \"search\"?"`) != 1 || log.Count("payments") != 1 {
		t.Errorf("the log is:\n%s", &log)
	}
}

func TestPeriodThatChangesNothingIsWarnedOf(t *testing.T) {
	const period = "twilio:\n  schedule:\n    - from: '22:00'\n      to: '06:00'\n"
	for rest, want := range map[string]int{
		"  retry: off\n": 1, "    - retry: off\n": 1, "      retry:\n": 1, "      retry: off\n": 0, "      timeout: {}\n": 0,
	} {
		var log testkit.Log
		must(t, reload.Watcher{Logger: log.Logger()}.Apply(saved(t, "p.yaml", period+rest), newGuard(t, twilio()), newGuard(t, twilio())))
		if log.Count("level=WARN") != want || log.Count("p.yaml line=3 ") != want {
			t.Errorf("%q: want %d warnings in:\n%s", rest, want, &log)
		}
	}
}
