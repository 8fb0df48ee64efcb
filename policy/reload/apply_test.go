package reload_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/reload"
	"github.com/holdfast/holdfast/presets"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newGuard(t testing.TB, p policy.Policy, opts ...policy.Option) *policy.Guard {
	t.Helper()
	g, err := policy.NewGuard(p, append([]policy.Option{policy.WithLogger(testkit.Quiet)}, opts...)...)
	must(t, err)
	return g
}

func twilio() policy.Policy { return presets.Twilio().Policy }
func search() policy.Policy { return presets.Default("search").Policy }

func write(t testing.TB, path, text string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func apply(t testing.TB, text string, guards ...*policy.Guard) error {
	t.Helper()
	return reload.Watcher{Logger: testkit.Quiet}.Apply(saved(t, "p.yaml", text), guards...)
}

// saved returns a file that is old enough to be read without a pause.
func saved(t testing.TB, name, text string) string {
	t.Helper()
	path := write(t, filepath.Join(t.TempDir(), name), text)
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	return path
}

func wantPolicy(t testing.TB, g *policy.Guard, want policy.Policy) {
	t.Helper()
	if got := g.Policy(); !reflect.DeepEqual(got, want) {
		t.Errorf("the policy is\n%+v, want\n%+v", got, want)
	}
}

func sample(t testing.TB) string {
	data, err := os.ReadFile("testdata/sample.yaml")
	must(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func inUTF16(text string, high, low int) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = append(data, byte(unit>>high), byte(unit>>low))
	}
	return string(data)
}

// Users' files look like the sample, so what it means must not change.
func TestSampleHoweverItIsSaved(t *testing.T) {
	wantTwilio, wantSearch := twilio(), search()
	wantTwilio.Timeout.Total, wantTwilio.Breaker.FailureRate = 10*time.Second, 0.3
	wantTwilio.Schedule = []policy.Period{{
		From: "22:00", To: "06:00", Zone: "Europe/London",
		Breaker: &policy.Breaker{FailureRate: 0.3, MinCalls: 3, Reset: time.Minute, Probes: 1},
	}}
	wantSearch.Retry = policy.Retry{
		Attempts: 3, Waits: []time.Duration{250 * time.Millisecond, 1500 * time.Millisecond}, HedgeAfter: 80 * time.Millisecond,
		Hold: 30 * time.Second,
	}
	wantSearch.Breaker, wantSearch.Limit = policy.Breaker{}, policy.Limit{Concurrency: 20, Adaptive: true}
	wantSearch.Schedule = []policy.Period{
		{From: "09:00", To: "17:30", Days: []time.Weekday{1, 2, 3, 4, 5}, Limit: &policy.Limit{Concurrency: 20, Adaptive: true, Rate: 50}},
		{Days: []time.Weekday{time.Saturday, time.Sunday}, Retry: &policy.Retry{}},
	}

	text := sample(t)
	change := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	for name, text := range map[string]string{
		"clean":            text,
		"BOM":              "\ufeff" + text,
		"CRLF":             change("\n", "\r\n"),
		"CR":               change("\n", "\r"),
		"UTF-16LE":         inUTF16("\ufeff"+text, 0, 8),
		"UTF-16BE":         inUTF16("\ufeff"+text, 8, 0),
		"blank lines":      change("\n", " \n\n  \n"),
		"no final newline": strings.TrimSpace(text),
		"document marks":   "---\n" + text + "---\n",
		"letter case":      change("twilio", "TWILIO", "timeout", "Timeout", "failure_rate", "FailureRate", "min_calls", "min-calls", "off", "Off", "mon", "Monday"),
		"other quoting":    change(`"`, "", "0.3", `"0.3"`, "10s", "'10s'"),
		"YAML 1.1 tools":   change("off", "false", "true", "yes"),
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newGuard(t, twilio()), newGuard(t, search())
			must(t, apply(t, text, a, b))
			wantPolicy(t, a, wantTwilio)
			wantPolicy(t, b, wantSearch)
		})
	}
}

// A field that is added to a section must work here, or this test fails.
func TestEveryFieldIsSettable(t *testing.T) {
	values := map[reflect.Type]struct {
		text string
		want any
	}{
		reflect.TypeFor[time.Duration]():   {"7s", 7 * time.Second},
		reflect.TypeFor[[]time.Duration](): {"[7s]", []time.Duration{7 * time.Second}},
		reflect.TypeFor[int]():             {"7", 7},
		reflect.TypeFor[float64]():         {"0.75", 0.75},
		reflect.TypeFor[bool]():            {"true", true},
		reflect.TypeFor[string]():          {"seven", "seven"},
	}
	key := func(name string) (snake string) {
		for _, r := range name {
			if unicode.IsUpper(r) && snake != "" {
				snake += "_"
			}
			snake += string(unicode.ToLower(r))
		}
		return snake
	}
	for section := range reflect.TypeFor[policy.Policy]().Fields() {
		if section.Type.Kind() != reflect.Struct {
			continue
		}
		for field := range section.Type.Fields() {
			g := newGuard(t, policy.Policy{Name: "x", Breaker: policy.Breaker{Consecutive: 1}, Limit: policy.Limit{Rate: 1}})
			value := values[field.Type]
			setting := fmt.Sprintf("%s: {%s: %s}", key(section.Name), key(field.Name), value.text)
			must(t, apply(t, "x: {"+setting+"}", g))
			inEntry := reflect.ValueOf(g.Policy()).FieldByName(section.Name)
			must(t, apply(t, "x: {schedule: [{"+setting+"}]}", g))
			inPeriod := reflect.ValueOf(g.Policy().Schedule[0]).FieldByName(section.Name).Elem()
			for _, v := range []reflect.Value{inEntry, inPeriod} {
				if got := v.FieldByName(field.Name).Interface(); !reflect.DeepEqual(got, value.want) {
					t.Errorf("%s gave %v", setting, got)
				}
			}
		}
	}
}

func TestWhatIsLeftOutReturnsToThePreset(t *testing.T) {
	built := func() policy.Policy {
		p := twilio()
		p.Retry.Waits = []time.Duration{time.Second, time.Minute}
		p.Schedule = []policy.Period{{From: "01:00", To: "02:00", Timeout: &policy.Timeout{Total: time.Hour}}}
		return p
	}
	for _, text := range []string{"{}", "twilio:", "twilio: {}", "twilio:\n  timeout:\n  schedule:\n", "search: {retry: off}"} {
		g, other := newGuard(t, built()), newGuard(t, search())
		must(t, apply(t, "twilio: {timeout: {total: 1s}, retry: {waits: [2s]}, schedule: [{timeout: {idle: 1s}}]}", g, other))
		must(t, apply(t, text, g, other))
		wantPolicy(t, g, built())
	}

	g, want := newGuard(t, built()), built()
	want.Timeout.Total = time.Second
	must(t, apply(t, "twilio: {timeout: {total: 1s}}", g))
	wantPolicy(t, g, want) // the schedule from Go stays as it was written
	for _, none := range []string{"off", "[]"} {
		want.Schedule = nil
		must(t, apply(t, "twilio: {timeout: {total: 1s}, schedule: "+none+"}", g))
		wantPolicy(t, g, want)
	}
}

func TestPeriodOverlaysSectionsWrittenAfterIt(t *testing.T) {
	g := newGuard(t, twilio())
	must(t, apply(t, "twilio: {schedule: [{timeout: {idle: 1s}}], timeout: {total: 2s}}", g))
	if got := *g.Policy().Schedule[0].Timeout; got != (policy.Timeout{Total: 2 * time.Second, Idle: time.Second}) {
		t.Errorf("got %+v", got)
	}
}

func TestDays(t *testing.T) {
	for text, want := range map[string][]time.Weekday{
		"wed": {3}, "fri-mon": {5, 6, 0, 1}, "Sat, SUNDAY": {6, 0}, "[tues - thurs, wed, sun]": {2, 3, 4, 0}, "mon-mon": {1},
	} {
		g := newGuard(t, twilio())
		must(t, apply(t, "twilio:\n  schedule:\n    - days: "+text, g))
		if got := g.Policy().Schedule[0].Days; !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %v, want %v", text, got, want)
		}
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	a, b, want := newGuard(t, twilio()), newGuard(t, search()), search()
	must(t, apply(t, "twilio: &all\n  timeout: {total: &t 3s}\n  retry: off\nsearch:\n  timeout: {idle: *t}\n  <<: *all\n", a, b))
	want.Timeout.Idle, want.Retry = 3*time.Second, policy.Retry{}
	wantPolicy(t, b, want)
}

func TestGuardsThatShareAName(t *testing.T) {
	short := policy.Policy{Name: "TWILIO", Timeout: policy.Timeout{Total: 2 * time.Second}}
	a, b := newGuard(t, twilio()), newGuard(t, short)
	if err := apply(t, "twilio: {timeout: {attempt: 5s}}", a, b); err == nil {
		t.Error("an attempt longer than the second guard's total was accepted")
	}
	wantPolicy(t, a, twilio())

	must(t, apply(t, "twilio: {timeout: {attempt: 1s}}", a, b))
	want := twilio()
	want.Timeout.Attempt, short.Timeout.Attempt = time.Second, time.Second
	wantPolicy(t, a, want)
	wantPolicy(t, b, short)
}

func TestOneMistakeGivesOneLineAndChangesNothing(t *testing.T) {
	const good = "search: {retry: off}\n" // line 1
	for _, c := range []struct{ text, want string }{
		{"twillio: {}", `line 2: no guard is named "twillio"; did you mean "twilio"?`},
		{"stripe: {}", `line 2: no guard is named "stripe"; the choices are search, twilio`},
		{"SEARCH: {}", `line 2: the file repeats "SEARCH" from line 1`},
		{"twilio: off", `line 2: Twilio must be keys with values`},
		{"twilio:\n  force_open: api.test", `line 3: Twilio.force_open must be true, false, or a list of circuits`},
		{"twilio:\n  force_open:", `line 3: Twilio.force_open has no value`},
		{"twilio:\n  force_open: [[a]]", `line 3: Twilio.force_open[0] must be text`},
		{"twilio:\n  forced_open: true", `did you mean "force_open"?`},
		{"twilio:\n  breaker: {force_open: true}", `it belongs directly under the guard's name`},
		{"twilio:\n  name: x", `line 3: Twilio has no key "name"`},
		{"twilio:\n  timout: {}", `line 3: Twilio has no key "timout"; did you mean "timeout"?`},
		{"twilio:\n  timeout:\n  total: 1s", `line 4: Twilio has no key "total"; it belongs under timeout`},
		{"twilio:\n  timeout:\n    breaker: off", `line 4: Twilio.timeout has no key "breaker"; it belongs directly under the guard's name`},
		{"twilio:\n  timeout: 10s", `line 3: Twilio.timeout must be off, or keys with values, such as "total: …", not "10s"`},
		{"twilio:\n  timeout:\n    total: 10", `line 4: Twilio.timeout.total must be a duration with a unit`},
		{"twilio:\n  timeout:\n    total:", `line 4: Twilio.timeout.total has no value`},
		{"twilio:\n  timeout:\n    total: -1s", `line 4: Twilio.timeout.total must not be negative`},
		{"twilio:\n  timeout:\n    total: 1s\n    Total: 2s", `line 5: Twilio repeats "Total" from line 4`},
		{"twilio:\n  timeout:\n    attempt: 1m", `line 4: Twilio.timeout.attempt must not exceed total (30s)`},
		{"twilio:\n  timeout:\n    total: !env T", `line 4: Twilio has a tag`},
		{"twilio:\n  breaker:\n    failure_rate: 50\n  schedule: [{breaker: {probes: 2}}]", `line 4: Twilio.breaker.failure_rate must be from 0 to 1`},
		{"twilio:\n  breaker:\n    failure_rate: 30%", `line 4: Twilio.breaker.failure_rate must be a plain number`},
		{"twilio:\n  breaker:\n    failure_rate: 0,3", `line 4: Twilio.breaker.failure_rate must be a plain number`},
		{"twilio:\n  breaker:\n    failure_rate: nan", `line 4: Twilio.breaker.failure_rate must be from 0 to 1`},
		{"twilio:\n  breaker:\n    alert: true\n    consecutive: 5", `line 3: Twilio.breaker.failure_rate must be zero for the alert rule`},
		{"twilio:\n  breaker:\n    warning: [a]", `line 4: Twilio.breaker.warning must be text, not a list`},
		{"twilio:\n  retry:\n    attempts: 2.5", `line 4: Twilio.retry.attempts must be a whole number, not "2.5"`},
		{"twilio:\n  retry:\n    all_errors: 1", `line 4: Twilio.retry.all_errors must be true or false`},
		{"twilio:\n  retry:\n    waits:\n    - 1s\n    - -1s", `line 6: Twilio.retry.waits[1] must not be negative`},
		{"twilio:\n  schedule: {from: '1:00'}", `line 3: Twilio.schedule must be off, or a list, not keys`},
		{"twilio:\n  schedule:\n  -", `line 4: Twilio.schedule[0] has no value`},
		{"twilio:\n  schedule:\n  - {}\n  - from: 25:00", `line 5: Twilio.schedule[1].from must be a time of day`},
		{"twilio:\n  schedule:\n  - from: 24:00", `line 4: Twilio.schedule[0].from must be before "24:00"`},
		{"twilio:\n  schedule:\n  - zone: Europe/Lodnon", `line 4: Twilio.schedule[0].zone must be a time zone such as "Europe/London", not "Europe/Lodnon"`},
		{"twilio:\n  schedule:\n  - days: [1]", `line 4: Twilio.schedule[0].days must be days by name`},
		{"twilio:\n  schedule:\n  - days: []", `line 4: Twilio.schedule[0].days must be days by name`},
		{"twilio:\n  schedule:\n  - days: mon-", `line 4: Twilio.schedule[0].days must be days by name`},
		{"twilio:\n  breaker: off\n  schedule:\n  - breaker: {min_calls: 3}", `line 5: Twilio.schedule[0].breaker.failure_rate or consecutive must be set`},
		{"twilio:\n\ttimeout: off", `line 3: not valid YAML: found character that cannot start any token; indent with spaces, not tabs`},
		{"twilio: {retry: off\n\nx: 1", `that begins on line 2`},
		{"twilio:\n  retry:\u00a0off", `line 3: Twilio must be keys with values, such as "timeout: …", not this value (retype its no-break space`},
		{"twilio:\n  force_open:\u00a0true\n  retry: off", `retype the no-break space on line 3`},
		{"```", "remove any ``` fence"},
		{"twilio: *nope", `line 2: not valid YAML: unknown anchor`},
		{"twilio: {<<: 1}", `line 2: Twilio can merge only keys`},
		{"twilio: &a {<<: *a}", `line 2: Twilio holds too many values`},
		{"[a]: 1", `line 2: the file has a key that is not a word`},
		{"---\ntwilio: {}", `line 2: a second document begins here`},
		{"\n# caf\xe9 au lait\n", `line 3: not valid YAML: invalid trailing UTF-8 octet`},
		{"twilio: " + strings.Repeat("[", 5000), `line 2: not valid YAML: exceeded max depth`},
	} {
		a, b := newGuard(t, search()), newGuard(t, twilio())
		got := fmt.Sprint(apply(t, good+c.text, a, b, b))
		if !strings.Contains(got, c.want) || !strings.Contains(got, "p.yaml: line ") || strings.Contains(got, "\n") {
			t.Errorf("%.80q gave\n%s\nwant one line with\n%s", c.text, got, c.want)
		}
		wantPolicy(t, a, search())
		wantPolicy(t, b, twilio())
	}
}

func TestAllMistakesAreReportedInOrder(t *testing.T) {
	err := apply(t, "twilio:\n  breaker: {failure_rate: 50}\n  timeout: {total: 5}\nserch: {}\nsearch: {retry: {tries: 1}}\n", newGuard(t, twilio()), newGuard(t, search()))
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 4 {
		t.Fatalf("got %v, want four mistakes", err)
	}
	for i, line := range lines {
		if !strings.Contains(line, fmt.Sprintf("line %d: ", i+2)) {
			t.Errorf("mistake %d is %s", i, line)
		}
	}
}

func TestErrorsStayShortAndQuoteOnlyTheToken(t *testing.T) {
	var flood strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&flood, "name%d: hunter%d\n", i, i)
	}
	bomb := "twilio:\n  schedule:\n  - &p {retry: {waits: [" + strings.Repeat("1s,", 5000) + "]}}\n" + strings.Repeat("  - *p\n", 5000)
	laughs := "twilio:\n  <<:\n  - &a0 {retry: off}\n"
	for i := range 25 {
		laughs += fmt.Sprintf("  - &a%d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d ,", i), 9))
	}
	for text, want := range map[string]string{
		flood.String():                   "and more mistakes",
		bomb:                             "too many values",
		laughs:                           "too many values",
		"SECRET":                         "must hold names of guards",
		"twilio: {timout: SECRET}":       "timout",
		"twilio: [a # SECRET\n}\nSECRET": "not valid YAML",
		"twilio:\n  retry: " + strings.Repeat("x", 1e5) + "SECRET": "xxx…",
		inUTF16("twilio: {}", 0, 8):                                "save the file as UTF-8",
		"":                                                         "empty",
		"# only\n---\n":                                            "write {}",
		"{}" + strings.Repeat("\n", 1<<20-1):                       "larger than 1 MiB",
	} {
		got := fmt.Sprint(apply(t, text, newGuard(t, twilio())))
		if !strings.Contains(got, want) || strings.Contains(got, "SECRET") || len(got) > 8000 {
			t.Errorf("%.40q gave %d bytes: %.500s\nwant %s", text, len(got), got, want)
		}
	}
	must(t, apply(t, "{}"+strings.Repeat("\n", 1<<20-2), newGuard(t, twilio())))
}

func TestWrongFileGivesAwayNoSecret(t *testing.T) {
	for _, text := range []string{
		"stripe_key: SECRET", "twilio: SECRET", "twilio: {token: SECRET}", "db: {timeout: SECRET, retry: {waits: [SECRET]}}",
		"password: !SECRET", "twilio: !SECRET x", "password: *SECRET", "TOKEN=SECRET: x", "sk_live_SECRETSECRETSECRET: ana",
		"SECRET1a2b3: ana\nSECRET1a2b3: bo", "twilio: {SECRET1a2b3: ana}", "twilio: [SECRET]",
	} {
		if err := apply(t, text, newGuard(t, twilio())); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestBadArguments(t *testing.T) {
	g, dir := newGuard(t, twilio()), t.TempDir()
	path := write(t, filepath.Join(dir, "p.yaml"), "{}")
	if err := reload.Apply(path+"x", g); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	for want, err := range map[string]error{
		"not a regular file": reload.Apply(dir, g),
		"at least one guard": reload.Apply(path),
		"guard 2 of 2":       reload.Apply(path, g, nil),
		"guard 1 of 1":       reload.Watch(t.Context(), path, new(policy.Guard)),
		"needs a context":    reload.Watch(nil, path, g), //nolint:staticcheck // the mistake under test
		"Interval":           reload.Watcher{Interval: 5}.Watch(t.Context(), path, g),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestObserveIsSwitchedByTheFile(t *testing.T) {
	g := newGuard(t, search())
	for text, want := range map[string]bool{"search: {observe: true}": true, "search: {observe: off}": false, "search: {}": false} {
		if must(t, apply(t, text, g)); g.Stats().Observing != want {
			t.Errorf("after %q the stats are %+v", text, g.Stats())
		}
	}
}

func TestAFileThatTakesAwayAPresetsRateKeepsItsMeaning(t *testing.T) {
	for _, text := range []string{"failure_rate: 0", "failure_rate: 0, alert: true"} {
		g := newGuard(t, twilio())
		must(t, apply(t, "twilio:\n  breaker: {"+text+"}", g))
		testkit.Equal(t, text, g.Policy().Breaker.Consecutive, 20)
	}
	if apply(t, "twilio:\n  breaker: {failure_rate: 0, consecutive: 0}", newGuard(t, twilio())) == nil {
		t.Error("a breaker that can never open was accepted")
	}
}
