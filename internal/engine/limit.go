package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/scope"
)

// A Slot is one attempt's place within its circuit's limits.
type Slot struct {
	gate    *gate.Gate
	permit  gate.Permit
	since   time.Time
	timeout time.Duration // what the attempt may take; zero if that is of no interest
	held    bool          // false inside a Do that holds the place
}

// Acquire waits until the circuit's limits let an attempt start. ctx is the
// attempt's. Any error means that nothing was sent.
func (t *Ticket) Acquire(ctx context.Context, now time.Time) (Slot, error) {
	slot := Slot{gate: &t.circuit.gate, since: now}
	if t.Settings.Limit.Adaptive {
		slot.timeout = cmp.Or(t.Settings.Attempt.After, t.TotalLimit().After)
	}
	call := t.guard.running(ctx)
	for outer := call; outer != nil; outer = outer.outer {
		if outer.holdsSlot.Load() {
			return slot, nil // waiting for a second place could deadlock
		}
	}
	request := gate.Request{Now: now, GiveUp: t.lastStart(ctx, call, now)}
	if attempt, _ := AttemptIn(ctx); call != nil {
		request.Ahead = attempt.Resend > 0 && !attempt.Hedge
	}
	permit, waited, err := slot.gate.Acquire(ctx, &t.guard.settings(now).Limit, request)
	slot.permit, slot.held = permit, err == nil
	if waited {
		slot.since = time.Now()
		for outer := call; outer != nil; outer = outer.outer {
			outer.queued.Add(int64(slot.since.Sub(now)))
		}
	}
	if reason, ok := errors.AsType[gate.Refusal](err); ok {
		t.circuit.count(Limited)
		err = t.guard.owner.Overload(t.circuit.key, string(reason))
	} else if err != nil {
		return Slot{}, MarkDelivery(ContextError(ctx), true)
	} else if waited && t.admitted && !t.Probing() {
		// A queue must not drain into a vendor that has died meanwhile.
		if err = t.circuit.refusing(); err != nil {
			slot.Release(gate.Silent)
		}
	}
	if err != nil {
		t.traceRefusal(ctx, err)
		return Slot{}, err
	}
	return slot, nil
}

// lastStart returns the latest time at which an attempt is still worth starting.
func (t *Ticket) lastStart(ctx context.Context, call *Call, start time.Time) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	if call != nil {
		start = call.Start()
	}
	allowed, needed := deadline.Sub(start), t.Settings.Retry.MinTime
	if needed >= allowed {
		needed = allowed / 2 // the caller chose to allow less than the policy advises
	}
	return deadline.Add(-max(needed, allowed/10))
}

// Advise passes on what the vendor said of its limits. Zero says nothing.
func (s *Slot) Advise(concurrency int, pause time.Duration) {
	s.gate.Advise(concurrency, min(pause, MaxRetryAfter))
}

// Served notes that the vendor has now answered, and returns the signal for that.
func (s *Slot) Served() gate.Signal {
	if s.timeout > 0 {
		s.permit.Load = float64(time.Since(s.since)) / float64(s.timeout)
	}
	return gate.Served
}

// Release gives the place back.
func (s *Slot) Release(signal gate.Signal) {
	if s.held {
		s.gate.Release(s.permit, signal)
	}
}

// SignalOf returns what an attempt's error shows of the vendor's capacity.
func (s *Slot) SignalOf(err error) gate.Signal {
	if errors.Is(err, scope.ErrTimeout) || (redact.IsTimeout(err) && time.Since(s.since) >= fairTime) {
		return gate.TimedOut
	}
	return gate.Silent
}

// Limited runs one attempt of a plain function within the circuit's limits.
func (c *Call) Limited(ctx context.Context, attempt func() Verdict) Verdict {
	if !c.Settings.Limit.On() {
		return attempt()
	}
	slot, err := c.Acquire(ctx, time.Now())
	if err != nil {
		return Verdict{Result: c.Blame(err, true), NoEffect: true}
	}
	signal := gate.Silent
	c.holdsSlot.Store(true)
	defer func() {
		c.holdsSlot.Store(false)
		slot.Release(signal)
	}()
	v := attempt()
	switch {
	case v.Throttled:
		signal = gate.Throttled
		slot.Advise(0, v.After)
	case v.Succeeded():
		signal = slot.Served()
	case v.Timeout:
		signal = gate.TimedOut
	}
	return v
}
