package reload_test

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/reload"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func muxWatcher(t *testing.T) reload.Watcher {
	t.Helper()
	mux, err := presets.ByHost(transport.WithBase(holdfasttest.Healthy), policy.WithLogger(testkit.Quiet))
	must(t, err)
	return reload.Watcher{Mux: mux, Logger: testkit.Quiet}
}

func named(mux *transport.Mux, name string) *policy.Guard {
	for _, g := range mux.Guards() {
		if g.Policy().Name == name {
			return g
		}
	}
	return nil
}

func TestOneFileForAWholeMux(t *testing.T) {
	w, job := muxWatcher(t), newGuard(t, presets.OFSISync())
	built := w.Mux.Guards()
	must(t, w.Apply("testdata/service.yaml", job))
	for _, g := range append(w.Mux.Guards(), job) {
		if p := g.Policy(); p.Observe == (p.Name == "Stripe") || p.Timeout.Idle != 20*time.Second {
			t.Errorf("the policy is %+v", p)
		}
	}
	want := presets.OpenAI().Policy
	want.Name, want.Observe, want.Timeout.Idle, want.Limit.Concurrency = "llm.internal:8443", true, 20*time.Second, 8
	wantPolicy(t, named(w.Mux, want.Name), want)

	reports := named(w.Mux, "reports.internal")
	must(t, testkit.Get(t.Context(), w.Mux.Client(), "http://Reports.internal:81/x"))
	must(t, w.Apply(saved(t, "p.yaml", "REPORTS.internal: {preset: Default}")))
	wantPolicy(t, reports, presets.Default("reports.internal").Policy)
	testkit.Equal(t, "calls that the host remembers", named(w.Mux, "reports.internal").Stats().Fires, 1)

	must(t, w.Apply(saved(t, "p.yaml", "{}")))
	testkit.Equal(t, "only the program's guards are left", slices.Equal(w.Mux.Guards(), built), true)
}

func TestTheFileTakesAVendorsHostAndGivesItBack(t *testing.T) {
	w := muxWatcher(t)
	must(t, w.Apply(saved(t, "p.yaml", "files.stripe.com: {preset: default, force_open: true}")))
	if err := testkit.Get(t.Context(), w.Mux.Client(), "https://files.stripe.com/"); !errors.Is(err, policy.ErrOpen) {
		t.Errorf("got %v, want ErrOpen", err)
	}
	must(t, w.Apply(saved(t, "p.yaml", "{}")))
	must(t, testkit.Get(t.Context(), w.Mux.Client(), "https://files.stripe.com/"))
	testkit.Equal(t, "calls to Stripe", named(w.Mux, "Stripe").Stats().Fires, 1)
}

func TestAllGuardsLiesUnderEachEntryOfItsFile(t *testing.T) {
	w := muxWatcher(t)
	w.Base = []string{saved(t, "base.yaml", "a.test: {preset: stripe, limit: {rate: 1, queue: 1, burst: 1}}")}
	must(t, w.Apply(saved(t, "p.yaml", "a.test: {preset: default, limit: {burst: 3}}\nAll-Guards: {limit: {rate: 2, burst: 2}}")))
	want := presets.Default("a.test").Policy
	want.Limit = policy.Limit{Rate: 2, Queue: 1, Burst: 3}
	wantPolicy(t, named(w.Mux, "a.test"), want)
}

func TestAGuardNamedAllGuardsKeepsItsEntry(t *testing.T) {
	odd, other := newGuard(t, policy.Policy{Name: "all_guards"}), newGuard(t, search())
	must(t, apply(t, "all_guards: {observe: true}", odd, other))
	wantPolicy(t, odd, policy.Policy{Name: "all_guards", Observe: true})
	wantPolicy(t, other, search())
}

func TestAMistakeAboutAMuxGivesOneLineAndChangesNothing(t *testing.T) {
	var many strings.Builder
	for i := range 600 {
		fmt.Fprintf(&many, "h%d.test: {preset: default}\n", i)
	}
	for text, want := range map[string]string{
		"all_guards: {observe: maybe}":                         "line 2: all_guards.observe must be true or false",
		"all_guards: {breaker: {failure_rate: 50}}":            "line 2: Anthropic.breaker.failure_rate must",
		"all_guards: {schedule: [{days: someday}]}":            "line 2: all_guards.schedule[0].days must",
		"all_guards: {preset: default}":                        "line 2: all_guards.preset is only for an entry that names a host",
		"all_gards: {observe: true}":                           `did you mean "all_guards"?`,
		"stripe: {preset: openai}":                             "line 2: Stripe.preset is only for an entry that names a host",
		"a.test: {timeout: {total: 1s}}":                       `as a host it needs a preset`,
		"a.test: {preset: opnai}":                              `line 2: a.test.preset names no guard of the Mux; did you mean "openai"?`,
		"a.test: {preset: [default]}":                          "line 2: a.test.preset names no guard of the Mux",
		"a.test: {preset: default, timeout: {total: -1s}}":     "line 2: a.test.timeout.total must",
		"https://a.test/?key=hunter2: {preset: default}":       "line 2: the name of an entry with a preset must be a host",
		`"*.test": {preset: default}`:                          "with no scheme, path or wildcard",
		"a.test: {preset: default}\na.test.: {preset: stripe}": "line 3: a.test is spelt in two ways",
		strings.Repeat("a", 201) + ".test: {preset: default}":  "at most 200 bytes",
		many.String(): "there can be 500 hosts",
	} {
		w := muxWatcher(t)
		built := w.Mux.Guards()
		err := w.Apply(saved(t, "p.yaml", "good.test: {preset: default}\n"+text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60s: got %v, want one line with %q", text, err, want)
		}
		testkit.Equal(t, "the guards are the same", slices.Equal(w.Mux.Guards(), built), true)
	}
	if err := (reload.Watcher{Mux: new(transport.Mux)}).Apply("testdata/service.yaml"); err == nil {
		t.Error("a zero Mux gave no error")
	}
}

func TestWatchReachesAGuardThatTheMuxIsGivenLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := muxWatcher(t)
		must(t, w.Watch(t.Context(), write(t, filepath.Join(t.TempDir(), "p.yaml"), "all_guards: {observe: true}\n")))
		must(t, w.Mux.Handle(presets.Default("stock"), []string{"stock.internal"}))
		time.Sleep(3 * time.Second)
		testkit.Equal(t, "observing", named(w.Mux, "stock").Policy().Observe, true)
	})
}

func TestCallsGoOnWhileAMuxChanges(t *testing.T) {
	w := muxWatcher(t)
	files := []string{saved(t, "a.yaml", "a.test: {preset: default}"), saved(t, "b.yaml", "a.test: {preset: github}"), saved(t, "c.yaml", "{}")}
	var wg sync.WaitGroup
	wg.Go(func() {
		testkit.Spread(1000, 4, func() {
			testkit.Equal(t, "the error", testkit.Get(t.Context(), w.Mux.Client(), "https://a.test/"), nil)
		})
	})
	for i := range 60 {
		must(t, w.Apply(files[i%len(files)]))
		must(t, w.Mux.Handle(presets.Default("Default"), nil))
	}
	wg.Wait()
}

func TestAHostKeepsItsOwnOptionsAndTakesNoneFromItsPreset(t *testing.T) {
	w, private := muxWatcher(t), holdfasttest.NewVendor()
	must(t, w.Mux.Handle(presets.Default("stock"), []string{"stock.test"}, transport.WithBase(private)))
	must(t, w.Apply(saved(t, "p.yaml", "stock.test: {preset: default}\nstock.test:81: {preset: stock}\nother.test: {preset: stock}")))
	for host, want := range map[string]int{"stock.test": 1, "stock.test:81": 1, "other.test": 0} {
		before := private.Requests()
		must(t, testkit.Get(t.Context(), w.Mux.Client(), "https://"+host))
		testkit.Equal(t, "requests for "+host+" through the base of stock.test", private.Requests()-before, want)
	}
}

func TestTheManualsLineForAllGuardsSuitsEveryPreset(t *testing.T) {
	w := muxWatcher(t)
	must(t, w.Apply(saved(t, "p.yaml", "all_guards: {timeout: {total: 10s}}")))
	for _, g := range w.Mux.Guards() {
		testkit.Equal(t, g.Policy().Name+"'s total", g.Policy().Timeout.Total, 10*time.Second)
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	vendor := holdfasttest.NewVendor()
	mux, err := presets.ByHost(transport.WithBase(vendor), policy.WithLogger(testkit.Quiet))
	must(t, err)
	billing := presets.Default("billing")
	billing.Rules.Sign = func(req *http.Request) error {
		req.Header.Set("X-Api-Key", "secret")
		return nil
	}
	must(t, mux.Handle(billing, []string{"billing.test"}))
	must(t, reload.Watcher{Mux: mux, Logger: testkit.Quiet}.Apply(saved(t, "p.yaml", "other.test: {preset: billing}\nbilling.test: {preset: default}")))
	for i, host := range []string{"other.test", "billing.test"} {
		must(t, testkit.Get(t.Context(), mux.Client(), "https://"+host))
		testkit.Equal(t, "a key at "+host, vendor.Seen()[i].Header.Get("X-Api-Key") != "", host == "billing.test")
	}
}

func TestAllGuardsTunesOnlyTheBreakersThatAreOn(t *testing.T) {
	w := muxWatcher(t)
	must(t, w.Apply(saved(t, "p.yaml", "all_guards: {breaker: {first_reset: 1s}}")))
	testkit.Equal(t, "OpenAI's FirstReset", named(w.Mux, "OpenAI").Policy().Breaker.FirstReset, time.Second)
	testkit.Equal(t, "Stripe's breaker", named(w.Mux, "Stripe").Policy().Breaker, policy.Breaker{})
	if w.Apply(saved(t, "p.yaml", "stripe: {breaker: {first_reset: 1s}}")) == nil {
		t.Error("a guard's own entry tuned a breaker that is off")
	}
}
