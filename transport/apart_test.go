package transport_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// wrapping is a user's layer that hands up a copy of each response, with a body of its own type.
func wrapping(next http.RoundTripper) http.RoundTripper {
	return testkit.Func(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		wrapped := *resp
		wrapped.Body = struct{ io.ReadCloser }{resp.Body}
		return &wrapped, nil
	})
}

func wrappedApart(g *policy.Guard, rules *transport.Rules, base http.RoundTripper) *http.Client {
	var all []transport.Layer
	for _, layer := range layers(g, rules, decline) {
		all = append(all, wrapping, layer)
	}
	return &http.Client{Transport: transport.Chain(base, all...)}
}

func TestUnclosedProbeIsCountedThroughAWrappedBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(presets.Default("api"))
		g := rig.Guard(t, cfg.Policy)
		client := wrappedApart(g, &cfg.Rules, testkit.InTurn(append(slices.Repeat([]holdfasttest.Behavior{holdfasttest.Status(500)}, 5), holdfasttest.Status(200))...))
		post := func() { testkit.Open(t, client, testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil)) }
		for range 5 {
			post()
		}
		time.Sleep(time.Minute)
		post()
		rig.WantState(t, g, policy.HalfOpen)
		time.Sleep(30 * time.Second)
		synctest.Wait()
		rig.WantState(t, g, policy.Closed)
		testkit.Equal(t, "calls that were never read", g.Stats().Ignored, 1)
	})
}

func TestRulesSeeEachResponseOnce(t *testing.T) {
	for _, apart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			judged, mended := 0, 0
			cfg := presets.Default("api")
			cfg.Limit.Pause, cfg.Timeout.Attempt = true, time.Second
			cfg.Rules.Judge = func(_ *http.Response, _ []byte, v transport.Verdict) transport.Verdict { judged++; return v }
			cfg.Rules.Mend = func(*http.Response, []byte) []byte { mended++; return []byte("{}") }
			vendor := testkit.InTurn(holdfasttest.Status(429), holdfasttest.Status(503), holdfasttest.Status(404))
			client := merged.build(t, cfg, vendor, decline).Client
			if apart {
				client = wrappedApart(rig.Guard(t, cfg.Policy), &cfg.Rules, vendor)
			}
			if _, body, err := testkit.Fetch(t.Context(), client, http.MethodGet, rig.URL, ""); body != "{}" || judged != 3 || mended != 1 {
				t.Errorf("apart %t: got %q, %v; Judge ran %d times, and Mend %d", apart, body, err, judged, mended)
			}
		})
	}
}

func TestNewTakesLayersForEachCallAndEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []string
		noting := func(name string) transport.Layer {
			return func(next http.RoundTripper) http.RoundTripper {
				return testkit.Func(func(req *http.Request) (*http.Response, error) {
					seen = append(seen, name+req.Header.Get("Signature"))
					return next.RoundTrip(req)
				})
			}
		}
		cfg := presets.Default("api")
		cfg.Rules.Sign = func(req *http.Request) error { req.Header.Set("Signature", "!"); return nil }
		r := rig.New(t, cfg, testkit.InTurn(holdfasttest.Status(503), holdfasttest.Status(200)),
			transport.WithAttemptLayer(noting("a")), transport.WithCallLayer(noting("A")), transport.WithCallLayer(nil),
			transport.WithAttemptLayer(noting("b")), transport.WithCallLayer(noting("B")))
		testkit.Must(t, r.Try(t.Context()))
		r.Guard().ForceOpen()
		_ = r.Try(t.Context())
		testkit.Equal(t, "the order", strings.Join(seen, ""), "ABababAB")
	})
}
