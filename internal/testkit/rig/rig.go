// Package rig builds the transports and guards that tests run. It is apart from
// testkit so that the packages under policy and transport can use testkit in
// their own tests without an import cycle.
package rig

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// URL is where a Rig sends its own requests.
const URL = "https://vendor.test/v1/things"

// Guard returns a new guard, which logs nothing unless opts give it a logger.
func Guard(t testkit.TB, p policy.Policy, opts ...policy.Option) *policy.Guard {
	t.Helper()
	g, err := policy.NewGuard(p, append([]policy.Option{policy.WithLogger(testkit.Quiet)}, opts...)...)
	testkit.Must(t, err)
	return g
}

// Transport returns a new transport, which logs nothing unless opts give it a logger.
func Transport(t testkit.TB, cfg transport.Config, opts ...transport.Option) *transport.Transport {
	t.Helper()
	tr, err := transport.New(cfg, append([]transport.Option{policy.WithLogger(testkit.Quiet)}, opts...)...)
	testkit.Must(t, err)
	return tr
}

// A Rig is a transport in front of a vendor that the test can swap. It keeps the
// log and the events, and counts the requests that reach the vendor.
type Rig struct {
	*transport.Transport
	T   *testing.T
	Log testkit.Log

	vendor   atomic.Pointer[http.RoundTripper]
	requests atomic.Int64
	mu       sync.Mutex
	events   []policy.Event
}

// New returns a Rig.
func New(t *testing.T, cfg transport.Config, vendor http.RoundTripper, opts ...transport.Option) *Rig {
	t.Helper()
	r := &Rig{T: t}
	r.SetVendor(vendor)
	own := []transport.Option{transport.WithBase(testkit.Func(r.send)), policy.WithLogger(r.Log.Logger()), policy.WithListener(r.keep)}
	r.Transport = Transport(t, cfg, append(own, opts...)...)
	return r
}

func (r *Rig) send(req *http.Request) (*http.Response, error) {
	r.requests.Add(1)
	return (*r.vendor.Load()).RoundTrip(req)
}

func (r *Rig) keep(e policy.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}

// SetVendor sends all later requests to vendor.
func (r *Rig) SetVendor(vendor http.RoundTripper) { r.vendor.Store(&vendor) }

// Requests returns how many requests have reached a vendor.
func (r *Rig) Requests() int64 { return r.requests.Load() }

// Events returns the events of one kind that have been delivered.
func (r *Rig) Events(kind policy.EventKind) (events []policy.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.events {
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

// Get fetches URL.
func (r *Rig) Get(ctx context.Context) (status int, body string, err error) {
	return testkit.Fetch(ctx, r.Client(), http.MethodGet, URL, "")
}

// Post sends "payload" to URL.
func (r *Rig) Post(ctx context.Context) (status int, body string, err error) {
	return testkit.Fetch(ctx, r.Client(), http.MethodPost, URL, "payload")
}

// Try is Get for a test that cares only about the error.
func (r *Rig) Try(ctx context.Context) error { return testkit.Get(ctx, r.Client(), URL) }

// Start runs Try in the background, and returns once the call has ended or is
// waiting. It works only inside a synctest bubble.
func (r *Rig) Start(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() { done <- r.Try(ctx) }()
	synctest.Wait()
	return done
}

// GetMany makes calls from several goroutines, and returns how many got a 200.
func (r *Rig) GetMany(calls, goroutines int) int {
	var ok atomic.Int64
	testkit.Spread(calls, goroutines, func() {
		if status, _, _ := r.Get(r.T.Context()); status == http.StatusOK {
			ok.Add(1)
		}
	})
	return int(ok.Load())
}

// WantRequests fails the test unless so many requests have reached a vendor.
func (r *Rig) WantRequests(want int) {
	r.T.Helper()
	testkit.Equal(r.T, "requests that the vendor saw", r.Requests(), int64(want))
}

// WantState ends the test unless the transport is in the given state.
func (r *Rig) WantState(want policy.State) {
	r.T.Helper()
	WantState(r.T, r.Guard(), want)
}

// WantState ends the test unless g is in the given state.
func WantState(t testkit.TB, g *policy.Guard, want policy.State) {
	t.Helper()
	if s := g.Stats(); s.State != want {
		t.Fatalf("after %d calls the circuit is %s, want %s", s.Fires, s.State, want)
	}
}

// NoHold returns cfg with holding off, for a test that needs failures to end at once.
func NoHold(cfg transport.Config) transport.Config {
	cfg.Retry.Hold, cfg.Retry.Attempts = 0, min(cfg.Retry.Attempts, 4)
	return cfg
}
