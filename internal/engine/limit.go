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

// permitLife is how long the rate and the pause can be taken to be as they were
// when they let an attempt go.
const permitLife = 10 * time.Millisecond

// A Slot is one attempt's place within its circuit's limits.
type Slot struct {
	circuit *circuit
	permit  gate.Permit
	since   time.Time
	timeout time.Duration // what the attempt may take; zero if that is of no interest
	held    bool          // false inside an attempt that holds the place
}

// Acquire waits until the circuit's limits let an attempt start. ctx is the
// attempt's. Any error means that nothing was sent.
//
// An attempt never waits for the place of one that it is inside, which would
// deadlock. A plain function gives its place up, and a request shares its own.
func (t *Ticket) Acquire(ctx context.Context, now time.Time) (Slot, error) {
	slot := Slot{circuit: t.circuit, since: now}
	if t.Settings.Limit.Adaptive {
		slot.timeout = cmp.Or(t.Settings.Attempt.After, t.TotalLimit().After)
	}
	call := t.guard.running(ctx)
	ahead := false
	for outer := call; outer != nil && !ahead; outer = outer.outer {
		if spare := outer.spare.Load(); spare != nil && outer.spare.CompareAndSwap(spare, nil) {
			if now.Sub(spare.since) < permitLife {
				slot.circuit, slot.permit, slot.held = spare.circuit, spare.permit, spare.held
				return slot, nil
			}
			spare.Release(gate.Silent)
			ahead = true
		}
		if outer != call && outer.sending.Load() > 0 {
			return slot, nil
		}
	}
	err := t.queue(ctx, call, &slot, ahead)
	if err == nil {
		return slot, nil
	}
	slot.Release(gate.Silent)
	if reason, ok := errors.AsType[gate.Refusal](err); ok {
		t.circuit.count(Limited)
		err = t.guard.owner.Overload(t.circuit.key, string(reason))
	}
	if Refusal(err) {
		t.traceRefusal(ctx, err)
	}
	return Slot{}, err
}

// queue waits at the gate. slot may hold a place even if the error is not nil.
func (t *Ticket) queue(ctx context.Context, call *Call, slot *Slot, ahead bool) error {
	arrived, start := slot.since, slot.since
	request := gate.Request{Now: arrived, Flushable: t.admitted && !t.Probing()}
	if call != nil {
		attempt, _ := AttemptIn(ctx)
		start, request.Ahead, request.NoWait = call.Start(), ahead || (attempt.Resend > 0 && !attempt.Hedge), attempt.Hedge
	}
	if g := t.guard; g.Plan().Varies {
		request.ConfigAt = func(now time.Time) *gate.Config { return &g.settings(now).Limit }
	}
	request.GiveUp = t.lastStart(ctx, start)
	permit, waited, err := t.circuit.gate.Acquire(ctx, &t.guard.settings(arrived).Limit, request)
	if slot.permit, slot.held = permit, err == nil; !waited {
		return err
	}
	slot.since = time.Now()
	var shut error
	if request.Flushable {
		shut = t.circuit.refusing() // a queue must not drain into a vendor that has died meanwhile
	}
	for outer := call; outer != nil; outer = outer.outer {
		outer.heldBack.Add(int64(slot.since.Sub(arrived)))
		outer.shutOut.Store(shut != nil)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return MarkDelivery(ContextError(ctx), true)
	case shut != nil:
		return shut
	case err == nil && !request.GiveUp.IsZero() && slot.since.After(t.lastStart(ctx, start)):
		return gate.NoTime // the vendor has proved slower than was known
	default:
		return err
	}
}

// Sending runs send, which passes down the request of an attempt that holds a slot.
func (t *Ticket) Sending(send func()) {
	if call := t.outer; call != nil {
		call.sending.Add(1)
		defer call.sending.Add(-1)
	}
	send()
}

// Advise passes on what the vendor said of its limits. Zero says nothing.
func (s *Slot) Advise(concurrency int, pause time.Duration) {
	s.circuit.gate.Advise(concurrency, min(pause, MaxRetryAfter))
}

// Served notes that the vendor has now answered, and returns the signal for that.
func (s *Slot) Served() gate.Signal {
	if s.timeout > 0 {
		s.permit.Load = float64(time.Since(s.since)) / float64(s.timeout)
	}
	return gate.Served
}

// Completed notes that a good attempt has had all that the total timeout covers.
func (s *Slot) Completed() {
	now := time.Now()
	s.circuit.latency.observe(now, now.Sub(s.since))
}

// Release gives the place back. Call it once.
func (s *Slot) Release(signal gate.Signal) {
	if s.held {
		s.circuit.gate.Release(s.permit, signal)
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
		return Verdict{Result: c.Blame(err, true), NoEffect: true, Unstarted: Refusal(err)}
	}
	signal := gate.Silent
	c.spare.Store(new(slot))
	defer func() {
		if c.spare.Swap(nil) != nil {
			slot.Release(signal)
		}
	}()
	v := attempt()
	switch {
	case v.Throttled:
		signal = gate.Throttled
		slot.Advise(0, v.After)
	case v.Succeeded() && c.spare.Load() != nil:
		signal = slot.Served()
		slot.Completed()
	case v.Timeout:
		signal = gate.TimedOut
	}
	return v
}
