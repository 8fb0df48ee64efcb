package transport

import (
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/policy"
)

// Timeout returns the layer that applies the Total, Idle and Stream timeouts of
// g's policy. A 101 upgrade is released from them all.
func Timeout(g *policy.Guard) Layer { return stageLayer(timeoutStage, g, nil) }

func (x *exchange) startTimeouts() {
	x.call.Limit(x.call.TotalLimit())
	x.call.LimitIdle(&x.call.Settings.Idle)
}

// startStreamTimeouts lets a healthy stream outlive the total timeout, and ends a dead one.
func (x *exchange) startStreamTimeouts() {
	settings := x.call.Settings
	x.call.Relimit(&settings.Stream)
	if settings.Idle.After == 0 {
		idle := settings.Idle
		idle.After = x.call.TotalLimit().After
		x.call.LimitIdle(&idle)
	}
}

// AttemptTimeout returns the layer that applies the Attempt timeout of g's
// policy. It belongs below [Retry].
func AttemptTimeout(g *policy.Guard) Layer {
	return guarded(g, func(guard *engine.Guard, next http.RoundTripper) http.RoundTripper {
		return &attemptTimeout{Next: httpx.NewNext(next), guard: guard}
	})
}

type attemptTimeout struct {
	httpx.Next
	guard *engine.Guard
}

func (l *attemptTimeout) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	limit := &l.guard.SettingsFor(req.Context()).Attempt
	if limit.After == 0 {
		return l.Send(req)
	}
	ctx := new(scope.Context)
	ctx.Init(req.Context(), time.Now())
	ctx.Limit(limit)
	untilHeaders := roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		httpx.Interruptible(req)
		resp, err := l.Send(req)
		// An answer that came as the time ran out has a body that cannot be read.
		if ctx.Relimit(nil); err == nil && ctx.Passed() != nil {
			httpx.Discard(resp)
			resp, err = nil, ctx.Err()
		}
		return resp, ctx.Explain(err)
	})
	return sendThen(httpx.NewNext(untilHeaders), req, req.WithContext(ctx), func(resp *http.Response) {
		if resp != nil && resp.StatusCode == http.StatusSwitchingProtocols {
			ctx.Detach()
			return
		}
		ctx.Release()
	})
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
