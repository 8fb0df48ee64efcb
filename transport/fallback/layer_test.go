package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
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
	"github.com/holdfast/holdfast/transport/fallback"
)

// A chain is a stack made with transport.Chain, with a user's layer between each two of ours.
type chain struct {
	*http.Client
	t      *testing.T
	guard  *policy.Guard
	vendor http.RoundTripper
}

func newChain(t *testing.T, rules *transport.Rules, own transport.Layer, fallbacks ...transport.Option) *chain {
	g := rig.Guard(t, presets.Default("chain").Policy)
	top, err := fallback.Layer(g, rules, fallbacks...)
	testkit.Must(t, err)
	c := &chain{t: t, guard: g, vendor: holdfasttest.Answer(200, "good")}
	base := testkit.Func(func(req *http.Request) (*http.Response, error) { return c.vendor.RoundTrip(req) })
	c.Client = &http.Client{Transport: transport.Chain(base,
		top, own, transport.Breaker(g, rules), own, transport.Timeout(g), own, transport.Retry(g, rules), own, transport.Sign(rules.Sign))}
	return c
}

func (c *chain) want(ctx context.Context, method, url, want string) {
	c.t.Helper()
	status, body, err := testkit.Fetch(ctx, c.Client, method, url, "")
	got := fmt.Sprint(status, " ", body)
	if errors.Is(err, policy.ErrOpen) {
		got = "refused"
	}
	if got != want {
		c.t.Errorf("%s %s gave %q, %v; want %q", method, url, got, err, want)
	}
}

// editing is a user's layer that sends a changed copy of each request.
func editing(edit func(*http.Request)) transport.Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		return testkit.Func(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			edit(req)
			return next.RoundTrip(req)
		})
	}
}

// shouting is a user's layer that wraps each response body, and puts it in capitals.
func shouting(next http.RoundTripper) http.RoundTripper {
	return testkit.Func(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		body := resp.Body
		resp.Body = struct {
			io.Reader
			io.Closer
		}{testkit.ReaderFunc(func(p []byte) (int, error) {
			n, err := body.Read(p)
			return copy(p, strings.ToUpper(string(p[:n]))), err
		}), body}
		return resp, nil
	})
}

func TestEachFallbackWorksInAChain(t *testing.T) {
	for name, c := range map[string]struct {
		own  transport.Layer
		good string
	}{"no layer": {nil, hit}, "copies the request": {editing(func(*http.Request) {}), hit}, "wraps the body": {shouting, "200 GOOD"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				second := to(echo)
				second.Match = func(req *http.Request) bool { return req.URL.Path == "/both" }
				s := newChain(t, &transport.Rules{}, c.own, hourly, nil, fallback.Failover(second), fallback.Fixed(500, nil, "fixed"))
				s.want(t.Context(), http.MethodGet, thing, c.good)
				s.vendor = holdfasttest.Answer(503, "down")
				s.want(t.Context(), http.MethodPost, "https://first.test/both", "500 fixed") // it may have taken effect
				for range 2 {
					s.want(t.Context(), http.MethodGet, thing, c.good)
					s.want(t.Context(), http.MethodGet, "https://first.test/both", "200 https://second.test/")
					s.want(t.Context(), http.MethodGet, thing+"2", "500 fixed")
					s.guard.ForceOpen()
				}
				s.want(t.Context(), http.MethodPost, "https://first.test/both", "200 https://second.test/")
				want := policy.Counters{Fires: 9, Successes: 1, Failures: 4, Rejects: 4, Fallbacks: 8}
				got := s.guard.Stats().Counters
				got.Retries, got.FailureRate = 0, ""
				testkit.Equal(t, "counters", got, want)
			})
		})
	}
}

func TestLastGoodInAChainAllowsForSign(t *testing.T) {
	token := "a"
	rules := &transport.Rules{Sign: func(req *http.Request) error {
		req.Header.Set("Authorization", token)
		return nil
	}}
	s := newChain(t, rules, shouting, hourly)
	s.want(t.Context(), http.MethodGet, thing, "200 GOOD")
	s.guard.ForceOpen()
	s.want(t.Context(), http.MethodGet, thing, "200 GOOD")
	token = "b"
	s.want(t.Context(), http.MethodGet, thing, "refused")

	s = newChain(t, rules, nil, hourly)
	s.want(t.Context(), http.MethodGet, thing, hit)
	s.vendor = holdfasttest.Answer(401, "revoked")
	s.want(t.Context(), http.MethodGet, thing+"2", "401 revoked")
	s.guard.ForceOpen()
	s.want(t.Context(), http.MethodGet, thing, "refused")
}

func TestLayerThatAddsCredentialsSharesNoAnswer(t *testing.T) {
	own := editing(func(req *http.Request) {
		if user := userOf(req); user != "" {
			req.Header.Set("X-User", user)
		}
	})
	a, b := asUser(t, "a").ctx, asUser(t, "b").ctx
	for _, rules := range []*transport.Rules{{}, {Sign: func(*http.Request) error { return nil }}} {
		for _, scoped := range []bool{false, true} {
			cache, wantOwn := fallback.Cache{MaxAge: time.Hour}, "refused"
			if scoped {
				cache.Scope, wantOwn = userOf, hit
			}
			s := newChain(t, rules, own, fallback.LastGood(cache))
			s.want(a, http.MethodGet, thing, hit)
			s.vendor = holdfasttest.Answer(200, "public")
			s.want(t.Context(), http.MethodGet, thing, "200 public")
			s.guard.ForceOpen()
			s.want(a, http.MethodGet, thing, wantOwn)
			s.want(b, http.MethodGet, thing, "refused")
			s.want(t.Context(), http.MethodGet, thing, "200 public")
		}
	}
}

func TestDroppedBodiesDoNotFillLastGood(t *testing.T) {
	top, err := fallback.Layer(rig.Guard(t, policy.Policy{Name: "untimed"}), nil, fallback.LastGood(fallback.Cache{MaxAge: time.Hour, MaxBytes: 16 << 10}))
	testkit.Must(t, err)
	client := &http.Client{Transport: top(holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		if req.Header.Get("X-Request-Id") == "fail" {
			return testkit.Reply(503, "down"), nil
		}
		return testkit.Reply(200, "good"), nil
	}))}
	get := func() *http.Request { return testkit.Request(context.Background(), t, http.MethodGet, thing, nil) }
	for range 10 {
		testkit.Open(t, client, get())
	}
	testkit.Await(t, "a response is kept", func() bool {
		runtime.GC()
		testkit.Do(client, get())
		failing := get()
		failing.Header.Set("X-Request-Id", "fail")
		return testkit.Do(client, failing).Body == "good"
	})
}

func TestLayerTakesOnlyFallbacksAndAGuard(t *testing.T) {
	g := rig.Guard(t, plain().Policy)
	for _, opt := range []transport.Option{transport.WithBase(echo), policy.WithLogger(testkit.Quiet)} {
		if _, err := fallback.Layer(g, nil, hourly, opt); !strings.Contains(fmt.Sprint(err), "option 2 is not one") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := fallback.Layer(nil, nil, hourly); err == nil {
		t.Error("a nil guard was accepted")
	}
}
