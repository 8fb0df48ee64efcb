// Package sdktest has the checks that apply to more than one vendor's SDK.
package sdktest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// A Subject is one SDK call, and the preset and fake vendor that go with it.
type Subject struct {
	Vendor fakevendor.Vendor
	Preset func() transport.Config
	Call   func(context.Context, *transport.Transport) error
}

// A Rig is a subject's transport, wired to its fake.
type Rig struct {
	*fakevendor.Server
	Transport *transport.Transport
	Log       *testkit.Log
	t         *testing.T
	subject   Subject
}

// Start returns a rig that ends with the test. So that a failure comes at once,
// no call is held and retries hardly wait.
func (s Subject) Start(t *testing.T, tweaks ...func(*transport.Config)) *Rig {
	t.Helper()
	r := &Rig{Server: fakevendor.Start(s.Vendor), Log: new(testkit.Log), t: t, subject: s}
	t.Cleanup(r.Close)
	cfg := s.Preset()
	cfg.Retry.Hold, cfg.Retry.Attempts = 0, 4
	cfg.Breaker.FirstReset = 0 // or a slow test would meet a probe
	cfg.Retry.Waits = []time.Duration{time.Millisecond}
	for _, tweak := range tweaks {
		tweak(&cfg)
	}
	var err error
	if r.Transport, err = transport.New(cfg, transport.WithBase(r.Base()), policy.WithLogger(r.Log.Logger())); err != nil {
		t.Fatal(err)
	}
	return r
}

// Call queues steps at the vendor, and makes the subject's call.
func (r *Rig) Call(steps ...fakevendor.Step) error {
	r.Script(steps...)
	return r.subject.Call(r.t.Context(), r.Transport)
}

// MustCall is [Rig.Call] for a call that has to succeed.
func (r *Rig) MustCall(steps ...fakevendor.Step) {
	r.t.Helper()
	if err := r.Call(steps...); err != nil {
		r.t.Fatal(err)
	}
}

// Want checks how many requests reached the vendor, and how many took effect.
func (r *Rig) Want(requests, effects int) {
	r.t.Helper()
	if got, acted := len(r.Requests()), len(r.Effects()); got != requests || acted != effects {
		r.t.Errorf("the vendor got %d requests and acted on %d, want %d and %d", got, acted, requests, effects)
	}
}

// WantFailures checks how many calls counted against the vendor.
func (r *Rig) WantFailures(n int64) {
	r.t.Helper()
	if got := r.Transport.Stats().Failures; got != n {
		r.t.Errorf("%d calls counted as failures, want %d", got, n)
	}
}

// ErrorsSurvive checks that the kit's errors can be told apart above the SDK,
// and that the SDK adds no attempts of its own.
func (s Subject) ErrorsSurvive(t *testing.T) {
	want := func(r *Rig, target error, notSent bool, steps ...fakevendor.Step) {
		r.t.Helper()
		err := r.Call(steps...)
		if err == nil || (target != nil && !errors.Is(err, target)) || policy.NotSent(err) != notSent {
			r.t.Errorf("got %v with NotSent %t, want %v with %t", err, policy.NotSent(err), target, notSent)
		}
		if fires := r.Transport.Stats().Fires; fires != 1 {
			r.t.Errorf("the SDK called the transport %d times, want once", fires)
		}
	}
	t.Run("open", func(t *testing.T) {
		r := s.Start(t)
		r.Transport.Guard().ForceOpen()
		want(r, policy.ErrOpen, true)
		r.Want(0, 0)
	})
	t.Run("timeout", func(t *testing.T) {
		r := s.Start(t, func(cfg *transport.Config) { cfg.Timeout.Total, cfg.Retry.MinTime = time.Second, 0 })
		want(r, policy.ErrTimeout, false, fakevendor.Processed(fakevendor.Hang))
		r.Want(1, 1)
	})
	t.Run("unreachable", func(t *testing.T) {
		r := s.Start(t)
		r.Close()
		want(r, nil, true)
		if retries := r.Transport.Stats().Retries; retries != 3 {
			t.Errorf("%d retries, want 3: what never left is safe to repeat", retries)
		}
	})
}

// Faults are ways to lose the answer to a request that took effect.
type Faults map[string]fakevendor.Step

// each runs check for every fault, on a new connection and on a reused one,
// where net/http has a retry of its own.
func (s Subject) each(t *testing.T, faults Faults, check func(*Rig, fakevendor.Step)) {
	for name, fault := range faults {
		t.Run(name+"/new", func(t *testing.T) { check(s.Start(t), fakevendor.Processed(fault)) })
		t.Run(name+"/reused", func(t *testing.T) {
			r := s.Start(t)
			r.MustCall()
			conn := r.Requests()[0].Conn
			r.Forget()
			check(r, fakevendor.Processed(fault))
			if r.Requests()[0].Conn != conn {
				t.Error("the connection was not reused")
			}
		})
	}
}

// SentOnce checks that no fault makes the call arrive twice, or look unsent.
func (s Subject) SentOnce(t *testing.T, faults Faults) {
	s.each(t, faults, func(r *Rig, fault fakevendor.Step) {
		r.Always(fault)
		if err := r.Call(); err == nil || policy.NotSent(err) {
			r.t.Errorf("got %v, want an error that does not claim NotSent", err)
		}
		r.Want(1, 1)
	})
}

// RepeatedUnderOneKey checks that the call outlasts each fault twice over, with
// the same idempotency key and bytes on every attempt.
func (s Subject) RepeatedUnderOneKey(t *testing.T, faults Faults) {
	s.each(t, faults, func(r *Rig, fault fakevendor.Step) {
		r.MustCall(fault, fault)
		r.Want(3, 1)
		requests := r.Requests()
		key, body := requests[0].Header.Get("Idempotency-Key"), requests[0].Body
		if key == "" || body == "" {
			r.t.Fatalf("the first attempt had key %q and body %q", key, body)
		}
		for _, again := range requests[1:] {
			if got := again.Header.Get("Idempotency-Key"); got != key || again.Body != body {
				r.t.Errorf("a retry had key %q and body %q, want %q and %q", got, again.Body, key, body)
			}
		}
	})
}

// OpensOn checks that five answers with the given step open the circuit, unrepeated.
func (s Subject) OpensOn(t *testing.T, step fakevendor.Step) *Rig {
	t.Helper()
	r := s.Start(t)
	r.Always(step)
	for range 5 {
		if err := r.Call(); err == nil || errors.Is(err, policy.ErrOpen) {
			t.Fatalf("got %v, want the vendor's error", err)
		}
	}
	for range 3 {
		if err := r.Call(); !errors.Is(err, policy.ErrOpen) || !policy.NotSent(err) {
			t.Fatalf("got %v, want ErrOpen and NotSent", err)
		}
	}
	r.Want(5, 0)
	return r
}

// RetriesThrottling checks that a 429 is repeated, as it can have had no effect.
func (s Subject) RetriesThrottling(t *testing.T) {
	r := s.Start(t)
	r.MustCall(fakevendor.Fail(http.StatusTooManyRequests))
	r.Want(2, 1)
}

// RidesOutAnOutage checks, with the preset unchanged, that calls wait for a vendor
// that is down, and then take effect once each. The call must be safe to repeat after down.
func (s Subject) RidesOutAnOutage(t *testing.T, down fakevendor.Step) {
	const calls = 8
	r := s.Start(t, func(cfg *transport.Config) { *cfg = s.Preset() })
	r.Always(down)
	results := make(chan error, calls)
	for range calls {
		go func() { results <- s.Call(t.Context(), r.Transport) }()
	}
	for r.Transport.Stats().Held < calls/2 {
		select {
		case err := <-results:
			t.Fatalf("a call ended with %v while the vendor was down", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	r.Always(fakevendor.OK)
	for range calls {
		if err := <-results; err != nil {
			t.Errorf("a call was lost: %v", err)
		}
	}
	if effects := len(r.Effects()); effects != calls {
		t.Errorf("%d calls took effect %d times", calls, effects)
	}
}

// A Program is an example's run function.
type Program func(ctx context.Context, args []string, out io.Writer, opts ...transport.Option) error

// Runs checks that the program prints want and returns the one request that it
// made. It also checks that it stops at start-up once variable is blank.
func (s Subject) Runs(t *testing.T, run Program, variable, want string, args ...string) fakevendor.Request {
	t.Helper()
	r := s.Start(t)
	var out strings.Builder
	if err := run(t.Context(), args, &out, transport.WithBase(r.Base())); err != nil || !strings.Contains(out.String(), want) {
		t.Fatalf("printed %q and returned %v, want %q", out.String(), err, want)
	}
	t.Setenv(variable, " ")
	if err := run(t.Context(), args, &out, transport.WithBase(r.Base())); err == nil || !strings.Contains(err.Error(), variable) {
		t.Errorf("got %v, want an error that names %s", err, variable)
	}
	r.Want(1, 1)
	return r.Requests()[0]
}

// OnlyEnv leaves one variable in the environment, so that an SDK finds no real settings.
func OnlyEnv(name, value string) {
	os.Clearenv()
	if err := os.Setenv(name, value); err != nil {
		panic(err)
	}
}
