package engine

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// permitLife is how long the rate and the pause can be taken to be as they were
// when they let an attempt go.
const permitLife = 10 * time.Millisecond

// A slot is one attempt's place within its circuit's limits.
type slot struct {
	gate     *gate.Gate
	permit   gate.Permit
	load     float32 // the share of its timeout that the attempt took
	taken    atomic.Bool
	signal   atomic.Uint32 // the gate.Signal to give with the place
	timedOut atomic.Bool   // after the headers
}

// limited reports whether the call's attempts must pass the limits.
func (c *Call) limited() bool { return c.Stages.Has(LimitStage) && c.Settings.Limit.On() }

// awaitLimits waits until the circuit's limits let a start.
//
// An attempt never waits for the place of one that it is inside, which would
// deadlock. A plain function gives its place up, and a request shares its own.
func (c *Call) awaitLimits(ctx context.Context, a *Attempt, now time.Time, ahead bool) (waited bool, _ error) {
	for outer := c.outer; outer != nil; outer = outer.call.outer {
		lent := &outer.extras().slot
		if !outer.call.Function && lent.taken.Load() {
			return false, nil
		}
		if outer.call.Function && lent.taken.CompareAndSwap(true, false) {
			if paid := outer.call.Overrides; now.Sub(outer.Start()) < permitLife && paid.Cost == c.Overrides.Cost && paid.Tenant == c.Overrides.Tenant {
				a.extras().slot.take(lent.gate, lent.permit)
				return false, nil
			}
			lent.gate.Release(lent.permit, gate.Unsent)
			ahead = true
			break
		}
	}
	limits, owner := c.limitGate(now)
	config, slot := &owner.settings(now).Limit, &a.extras().slot
	request := gate.Request{
		Now: now, GiveUp: c.lastStart(), Cost: c.Overrides.Cost, Check: c,
		Ahead: ahead || (a.Resend > 0 && !a.hedge), NoWait: a.hedge,
	}
	if c.guard.Plan().Scheduled != nil {
		request.ConfigAt = func(now time.Time) *gate.Config { return &owner.settings(now).Limit }
	}
	c.circuit.queued.Add(1)
	defer c.circuit.queued.Add(-1)
	permit, waited, err := limits.Acquire(ctx, config, request)
	if err != nil {
		return waited, err
	}
	if slot.take(limits, permit); !waited {
		return false, nil
	}
	if last := c.lastStart(); last.Before(request.GiveUp) && time.Now().After(last) {
		return true, gate.NoTime // the vendor has proved slower than was known
	}
	return true, nil
}

func (s *slot) take(g *gate.Gate, p gate.Permit) {
	s.gate, s.permit = g, p
	s.taken.Store(true)
}

// teachLimits passes on what v shows of the vendor's capacity. The attempt keeps its
// place while its body is read only if places are counted.
func (a *Attempt) teachLimits(v *Verdict) {
	c, e := a.call, a.extras()
	pause := v.Pause
	// A reset that is far off is for one allowance, and must not stop the whole circuit.
	if v.Fault == Throttled && (v.After <= MaxRetryAfter || c.Settings.Retry.Hold == 0) {
		pause = max(pause, v.After)
	}
	if v.Concurrency > 0 || pause > 0 {
		limits, _ := c.limitGate(c.now())
		if limits.Advise(v.Concurrency, min(pause, MaxRetryAfter)); pause > 0 && v.Succeeded() {
			limits.NoteSpent()
		}
	}
	if timeout := cmp.Or(c.Settings.Attempt.After, c.TotalTimeout().After); c.Settings.Limit.Adaptive && timeout > 0 {
		e.slot.load = float32(a.took) / float32(timeout)
	}
	// A vendor that is refusing everything shows nothing of its capacity.
	if !e.hold.probes() || v.Succeeded() {
		e.slot.signal.Store(uint32(v.signal(c.Function)))
	}
	if !c.Settings.Limit.CountsSlots() || v.Err != nil {
		a.freePlace()
	}
}

// signal returns what v shows a gate.
func (v *Verdict) signal(function bool) gate.Signal {
	switch {
	case v.Fault == Throttled:
		return gate.Throttled
	case v.Timeout:
		return gate.TimedOut
	case v.Succeeded():
		return gate.Served
	case v.showsOutage(function):
		return gate.Failed
	default:
		return gate.Silent
	}
}

// freePlace gives back the attempt's place, if it has one. a may be nil.
func (a *Attempt) freePlace() {
	if a != nil && a.more.Load() != nil {
		a.more.Load().slot.free()
	}
}

// freeUnsent is freePlace for an attempt that will not be sent on that permit.
func (a *Attempt) freeUnsent() {
	a.extras().slot.signal.Store(uint32(gate.Unsent))
	a.freePlace()
	a.extras().slot.signal.Store(uint32(gate.Silent))
}

func (s *slot) free() {
	if !s.taken.Load() || !s.taken.Swap(false) {
		return
	}
	signal := gate.Signal(s.signal.Load()) //nolint:gosec // it was stored from a Signal
	if s.timedOut.Load() {
		signal = gate.TimedOut
	}
	permit := s.permit
	permit.Load = float64(s.load)
	s.gate.Release(permit, signal)
}
