package reload_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestForceOpenStopsWhatItNamesHoweverThatIsWritten(t *testing.T) {
	urls := map[string]string{"a": "https://eu.example.com/v1/sms", "b": "https://eu.example.com/v1/smsx/7", "c": "https://us.example.com/v1/sms/7"}
	for key, want := range map[string]string{
		"eu.example.com":                 "ab",
		"EU.Example.com":                 "ab",
		"eu.example.com:443":             "ab",
		"https://eu.example.com/":        "ab",
		"https://eu.example.com/v1/sms":  "a",
		"us.example.com/v1/":             "c",
		"HTTPS://us.example.com:443/?x":  "c",
		"GET /v1/sms/{id}":               "c",
		"https://eu.example.com:8443/v1": "",
		"example.com":                    "",
	} {
		for _, circuits := range []string{"by host", "one", "chosen"} {
			cfg := presets.Default("search")
			cfg.Rules.OneCircuit = circuits == "one"
			cfg.Routes = []policy.Route{{Match: "GET /v1/sms/{id}"}}
			tr, ctx := rig.Transport(t, cfg, transport.WithBase(holdfasttest.Status(200))), t.Context()
			if circuits == "chosen" {
				ctx = policy.ContextWithCircuit(ctx, "model")
			}
			refused := func() (got string) {
				for _, name := range []string{"a", "b", "c"} {
					if errors.Is(testkit.Get(ctx, tr.Client(), urls[name]), policy.ErrOpen) {
						got += name
					}
				}
				return got
			}
			refused()
			must(t, apply(t, `search: {force_open: ["`+key+`"]}`, tr.Guard()))
			testkit.Equal(t, key+", circuits "+circuits, refused(), want)
			must(t, apply(t, "{}", tr.Guard()))
			testkit.Equal(t, key+" lifted, circuits "+circuits, refused(), "")
			tr.Guard().ForceOpen(key)
			testkit.Equal(t, key+" by hand, circuits "+circuits, refused(), want)
			tr.Guard().Release(strings.ToUpper(key))
			testkit.Equal(t, key+" released, circuits "+circuits, refused(), "")
		}
	}
}

func TestForceOpenTakesAKeyInCapitalsAndNoWildcard(t *testing.T) {
	g := newGuard(t, search())
	must(t, apply(t, "search: {force_open: [B]}", g))
	wantRefused(t, g, "b")
	for _, key := range []string{"*", "*.example.com", "https://example.com/v1/*"} {
		if err := apply(t, `search: {force_open: ["`+key+`"]}`, g); err == nil || !strings.Contains(err.Error(), "line 1: search.force_open takes no wildcard") {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestForceOpenByHandTakesAKeyInAnyCaseBeforeItsFirstCall(t *testing.T) {
	g := newGuard(t, search())
	g.ForceOpen("B", "https://user:hunter2@c/?key=hunter2")
	wantRefused(t, g, "bc")
	for _, c := range g.Stats().Circuits {
		if strings.Contains(c.Key, "hunter2") {
			t.Errorf("a circuit has the key %q", c.Key)
		}
	}
	g.Release("b")
	wantRefused(t, g, "c")
	g.Release()
	wantRefused(t, g, "")
}

func TestAQuotaInTheFile(t *testing.T) {
	g := newGuard(t, policy.Policy{Name: "search"})
	must(t, apply(t, "search: {limit: {rate: 30000, per: 1m, per_tenant: true}}", g))
	testkit.Equal(t, "the limit", g.Policy().Limit, policy.Limit{Rate: 30_000, Per: time.Minute, PerTenant: true})
	for text, want := range map[string]string{
		"{rate: 60, per: minute}":        "search.limit.per must be a duration with a unit",
		"{rate: 60, per: 1d}":            "search.limit.per must be a duration with a unit (ms, s, m or h)",
		"{per: 1m}":                      "search.limit.per must be zero without a rate",
		"{rate: 60, per: 1m, burst: 60}": "search.limit.burst must be zero with per",
	} {
		if err := apply(t, "search: {limit: "+text+"}", g); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestForceOpenStopsARequestHoweverItsURLIsWritten(t *testing.T) {
	tr := rig.Transport(t, presets.Default("search"), transport.WithBase(holdfasttest.Status(200)))
	must(t, apply(t, "search: {force_open: [a.test/v1/sms]}", tr.Guard()))
	for url, want := range map[string]bool{
		"https://a.test//v1/sms": true, "https://a.test/v1/./sms/7": true, "https://a.test./v1/sms": true, "https://a.test/v1/sms/../mail": false,
	} {
		testkit.Equal(t, url+" is refused", errors.Is(testkit.Get(t.Context(), tr.Client(), url), policy.ErrOpen), want)
	}
}
