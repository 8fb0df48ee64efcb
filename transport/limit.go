package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/policy"
)

// Limit returns the layer that holds each attempt until the Limit section of g's
// policy lets it go, or refuses it with policy.ErrLimit. An attempt keeps its
// place until its response body ends. The layer belongs below [Retry].
//
// rules may be nil, and must not change afterwards.
func Limit(g *policy.Guard, rules *Rules) Layer {
	return guarded(g, func(guard *engine.Guard, next http.RoundTripper) http.RoundTripper {
		return &limitLayer{Next: httpx.NewNext(next), guard: guard, rules: rules.orStandard()}
	})
}

type limitLayer struct {
	httpx.Next
	guard *engine.Guard
	rules *Rules
}

func (l *limitLayer) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	if !l.guard.SettingsFor(req.Context()).Limit.On() {
		return l.Send(req)
	}
	return l.sendWithin(req)
}

func (l *limitLayer) sendWithin(req *http.Request) (*http.Response, error) {
	ctx, now := req.Context(), time.Now()
	ticket := l.guard.Enter(ctx, now)
	ticket.Bind(l.rules.circuitKey(req.URL), now)
	slot, err := ticket.Acquire(ctx, now)
	if err != nil {
		return nil, httpx.Refuse(req, err)
	}
	held := &heldSlot{slot: slot}
	var resp *http.Response
	returning := false
	defer func() {
		if !returning {
			httpx.Discard(resp) // a rule panicked
		}
		if !held.holds {
			held.slot.Release(held.signal)
		}
	}()
	ticket.Sending(func() { resp, err = sendAs(l.Next, req, req) })
	if err != nil {
		held.signal = held.slot.SignalOf(err)
		return nil, err
	}
	finished := httpx.Finished(ctx, req, resp)
	held.signal = l.learn(&held.slot, resp)
	if held.signal == gate.Served && resp.StatusCode < http.StatusBadRequest {
		if finished || httpx.IsStream(resp) {
			held.slot.Completed()
		} else {
			held.timedUnder = ctx
		}
	}
	held.holds = !finished && ticket.Settings.Limit.CountsSlots()
	if held.holds || held.timedUnder != nil {
		held.Watch(resp, held)
	}
	if held.holds && !ticket.Nested() {
		// No layer above will close the body for a caller that cancels instead.
		held.unhook = context.AfterFunc(ctx, func() { held.slot.Release(gate.Silent) })
	}
	returning = true
	return resp, nil
}

// learn passes on what resp says of the vendor's limits, and returns its signal.
func (l *limitLayer) learn(slot *engine.Slot, resp *http.Response) gate.Signal {
	var quota Quota
	if l.rules.Quota != nil {
		quota = l.rules.Quota(resp.Header)
	}
	var signal gate.Signal
	switch {
	case resp.StatusCode == http.StatusTooManyRequests:
		signal = gate.Throttled
		body, _ := httpx.ReadAhead(resp.Request.Context(), resp).Head()
		// A spent allowance is the breaker's business: a pause would hide it.
		if v := l.rules.judge(resp, body); v.Outcome != Failure {
			quota.Pause = max(quota.Pause, v.After)
		}
	case resp.StatusCode >= http.StatusInternalServerError:
		signal = gate.Silent
	default:
		signal = slot.Served()
	}
	slot.Advise(quota.Concurrency, quota.Pause)
	return signal
}

// A heldSlot waits for the response body to end, to time it and to give the slot back.
type heldSlot struct {
	httpx.Watched
	slot       engine.Slot
	signal     gate.Signal
	holds      bool            // the slot is kept until the body ends
	timedUnder context.Context // nil if the body is not timed
	unhook     func() bool     // may be nil
}

func (h *heldSlot) BodyEnded(err error) {
	if h.timedUnder != nil && err == nil && h.timedUnder.Err() == nil {
		h.slot.Completed()
	}
	if !h.holds || (h.unhook != nil && !h.unhook()) {
		return
	}
	if err != nil {
		h.signal = h.slot.SignalOf(err)
	}
	h.slot.Release(h.signal)
}
