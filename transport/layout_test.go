package transport_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// A layout is a way to stack all the layers. They must behave alike.
type layout string

const (
	merged    layout = "merged"    // by transport.New
	separated layout = "separated" // with a user's layer between each two
)

// A stack is a client with all the layers, and their guard.
type stack struct {
	*http.Client
	*policy.Guard
}

var layers, separate = rig.Layers, rig.Separate

func (l layout) build(t testkit.TB, cfg transport.Config, base http.RoundTripper, fallbacks ...transport.FallbackFunc) stack {
	t.Helper()
	if l == separated {
		g := rig.Guard(t, cfg.Policy)
		return stack{&http.Client{Transport: separate(g, &cfg.Rules, base, fallbacks...)}, g}
	}
	tr := rig.Transport(t, cfg, append(withFallbacks(fallbacks), transport.WithBase(base))...)
	return stack{tr.Client(), tr.Guard()}
}

func withFallbacks(fallbacks []transport.FallbackFunc) (opts []transport.Option) {
	for _, f := range fallbacks {
		opts = append(opts, transport.WithFallback(f))
	}
	return opts
}

// A scene is one run of a test on fake time, with net/http at both ends.
type scene struct {
	*testing.T
	stack
	layout   layout
	protocol conformance.Protocol
	server   *conformance.Server
}

// everyWay runs f for each layout and protocol.
func everyWay(t *testing.T, f func(*scene)) {
	t.Helper()
	for _, l := range []layout{merged, separated} {
		t.Run(string(l), func(t *testing.T) {
			conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
				synctest.Test(t, func(t *testing.T) { f(&scene{T: t, layout: l, protocol: p}) })
			})
		})
	}
}

func (s *scene) start(cfg transport.Config, h conformance.Handler, fallbacks ...transport.FallbackFunc) {
	s.server = conformance.ServeInMemory(s.T, s.protocol, h)
	s.stack = s.layout.build(s.T, cfg, s.server.Base, fallbacks...)
}

// fetch sends a request, with a body if it is a POST, and reads the answer.
func (s *scene) fetch(ctx context.Context, method, path string) (int, string, error) {
	body := ""
	if method == http.MethodPost {
		body = "payload"
	}
	return testkit.Fetch(ctx, s.Client, method, s.server.URL+path, body)
}

func (s *scene) get(path string) (int, string, error) {
	return s.fetch(s.Context(), http.MethodGet, path)
}

// open returns a response with its body unread.
func (s *scene) open(ctx context.Context, path string) *http.Response {
	s.Helper()
	return testkit.Open(s, s.Client, testkit.Request(ctx, s.T, http.MethodGet, s.server.URL+path, nil))
}

func (s *scene) wantRequests(want int64) {
	s.Helper()
	if got := s.server.Requests.Load(); got != want {
		s.Errorf("the server saw %d requests, want %d", got, want)
	}
}

// outcomes are the counters that say how calls ended.
type outcomes struct{ successes, failures, timeouts, ignored int64 }

func (s *scene) wantOutcomes(want outcomes) {
	s.Helper()
	synctest.Wait()
	stats := s.Stats()
	if got := (outcomes{stats.Successes, stats.Failures, stats.Timeouts, stats.Ignored}); got != want {
		s.Errorf("counted %+v, want %+v", got, want)
	}
}
