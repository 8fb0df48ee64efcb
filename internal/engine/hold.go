package engine

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// noLimits is the Config of a part's gate. The circuit bounds the queues of all together.
var noLimits = gate.Config{Queue: math.MaxInt}

// outlook is what a call's parts say of the vendor.
type outlook struct {
	held      bool // it looks down, and calls wait for it
	resuming  bool // it is back, and calls go by degrees
	outlasted bool // it has been down for too long to wait
}

func (c *Call) outlook() (o outlook) {
	t := &c.circuit.parts
	if !t.inUse.Load() {
		return o
	}
	label, now := c.label(), time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.find(label) {
		switch {
		case p == nil:
		case p.outage == nil:
			o.resuming = o.resuming || !p.idle(now)
		case p.holding() && now.Before(p.outage.until):
			o.held = true
		default:
			o.outlasted = true
		}
	}
	return o
}

// holdingPart returns the part at whose gate the call must wait, or nil: the widest that is
// down, or else the widest that is resuming. The caller holds the table's lock.
func (c *Call) holdingPart(now time.Time, label Label) (resuming *part) {
	for _, p := range c.circuit.parts.find(label) {
		if p == nil {
			continue
		}
		if c.circuit.expireEvidence(now, p); p.holding() {
			return p
		}
		if resuming == nil && p.gate != nil && p.gate.Holds(now) {
			resuming = p
		}
	}
	return resuming
}

// A holdStop is a part at whose gate a call must wait, as it was when the call found it.
type holdStop struct {
	part      *part
	gate      *gate.Gate
	down      *outage // nil if the part is only resuming
	outlasted bool    // that outage has lasted too long to wait for
	holds     bool    // false only if the part has given up on an outage that is still on
}

// nextStop finds where the call must wait next. passed is where it last did, or nil.
func (c *Call) nextStop(now time.Time, passed *part) (stop holdStop, found bool) {
	t, label := &c.circuit.parts, c.label()
	t.mu.Lock()
	defer t.mu.Unlock()
	p := c.holdingPart(now, label)
	if p == nil || (passed != nil && (p == passed || !p.holding())) {
		return stop, false
	}
	if stop = (holdStop{part: p, gate: p.gate, holds: p.outage == nil || p.holding()}); p.holding() {
		stop.down, stop.outlasted = p.outage, !now.Before(p.outage.until)
	}
	return stop, true
}

// awaitVendor waits while the vendor looks down, unless the attempt is chosen to probe it. held
// says that it went through a hold, and waited that this took time.
func (c *Call) awaitVendor(ctx context.Context, turn *turn) (held, waited bool, err error) {
	if c.Settings.Retry.Hold == 0 || !c.circuit.parts.inUse.Load() || c.Probing() || (turn.last == nil && c.passedHold()) {
		return false, false, nil
	}
	if err := c.refuseUntilReset(); err != nil {
		return false, false, err
	}
	for passed := (*part)(nil); ; {
		now := time.Now()
		stop, found := c.nextStop(now, passed)
		if !found {
			return held, waited, nil
		}
		if held = !stop.outlasted && (held || stop.holds); stop.outlasted {
			c.giveUp(stop.part)
			if err := c.Check(); err != nil {
				return false, waited, err
			}
			continue
		}

		turn.place.leave(gate.Silent)
		turn.place = nil
		request := gate.Request{Now: now, NoWait: true, Ahead: waited, Safe: c.Work.Repeatable(), Ready: turn.ready, Check: c}
		permit, _, err := stop.gate.Acquire(ctx, &noLimits, request)
		if err != nil && !turn.hedge {
			permit, err = c.waitAt(ctx, stop, request, turn.last)
			waited = true
		}
		switch {
		case errors.Is(err, gate.Outlasted): // the next round finds that
		case errors.Is(err, gate.QueueFull) && stop.down == nil && !turn.hedge:
			return held, waited, nil // the vendor is back, so going too soon is better than not at all
		case err != nil:
			return held, waited, err
		default:
			if turn.place, passed = (&holdPlace{gate: stop.gate, permit: permit}), stop.part; permit.Probe {
				return held, waited, nil
			}
		}
	}
}

// MayBeHeld reports whether the call's circuit has had failures that could lead to a hold.
func (a *Admission) MayBeHeld() bool { return a.Stages.Has(RetryStage) && a.circuit.parts.inUse.Load() }

// passedHold reports whether the call need not wait again, because it follows a redirect
// or is made by a function that a hold has just let go.
func (c *Call) passedHold() bool {
	var place *holdPlace
	if c.outer != nil {
		place = c.outer.extras().hold
	}
	return c.Hop != nil || (place != nil && (place.probes() || !c.outlook().held))
}

// waitAt queues the call at stop's gate.
func (c *Call) waitAt(ctx context.Context, stop holdStop, r gate.Request, last *Verdict) (gate.Permit, error) {
	circuit, t, p, down := c.circuit, &c.circuit.parts, stop.part, stop.down
	if down != nil && c.Work.FallBack(c.heldError(p)) {
		c.divert()
		return gate.Permit{}, FellBack
	}
	if down != nil && c.Overrides.NoHold {
		c.divert()
		return gate.Permit{}, c.heldError(p)
	}
	t.mu.Lock()
	if !c.joinQueue() {
		t.mu.Unlock()
		return gate.Permit{}, gate.QueueFull
	}
	cause := ""
	if down != nil {
		cause = down.cause
	}
	if p.waiting++; down != nil && p.outage == down {
		circuit.announceLater(r.Now, p)
		if !c.trouble().wasHeld.Load() {
			down.held++
		}
	}
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		c.leaveQueue()
		p.waiting--
	}()
	if down != nil && raise(&c.trouble().wasHeld) {
		circuit.count(Held)
	}
	if down != nil && last != nil {
		circuit.count(RetriesHeld)
	}

	r.Now, r.NoWait = time.Now(), false
	r.GiveUp = c.lastWait(r.Now)
	permit, _, err := stop.gate.Acquire(ctx, &noLimits, r)
	if c.noteWait(HoldWait, r.Now, cause); errors.Is(err, gate.NoTime) {
		err = c.heldError(p)
	}
	return permit, err
}

// divert notes that the call ends now, where it could have waited and perhaps been saved.
func (c *Call) divert() {
	for call := c; call != nil; call = call.outerCall() {
		call.trouble().diverted.Store(true)
	}
}

// lastWait returns when the call stops waiting for a vendor that is down.
func (c *Call) lastWait(now time.Time) time.Time {
	// A vendor that keeps coming and going begins a new outage each time, so the call has a limit of its own.
	end := c.troubledAt(now).Add(c.Settings.Retry.Hold + time.Millisecond)
	if last := c.lastStart(); !last.IsZero() && last.Before(end) {
		return last
	}
	return end
}

// heldError returns the error of an attempt that p's hold did not let go.
func (c *Call) heldError(p *part) error {
	t := &c.circuit.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	var notBefore time.Time
	failure := &Result{Fault: Unavailable}
	if c.trouble().heldFor = failure; p.outage != nil {
		if failure.cause, notBefore = p.outage.cause, p.outage.notBefore; p.outage.throttled {
			failure.Fault = Throttled
		}
	}
	return c.guard.owner.Held(c.circuit.key, p.name, failure.cause, notBefore)
}

// giveUp ends the wait for an outage that has outlasted Retry.Hold. The part opens if
// enough calls have failed or would have to be given up. Otherwise its calls go, and fail.
func (c *Call) giveUp(p *part) {
	circuit, t, now := c.circuit, &c.circuit.parts, time.Now()
	rule := circuit.rule(now)
	t.mu.Lock()
	o := p.outage
	if !p.holding() || now.Before(o.until) {
		t.mu.Unlock()
		return
	}
	o.over = true
	circuit.announceEnd(now, p, "the outage outlasted the hold")
	opens, cause := !o.throttled && p.failedCalls+p.waiting+1 >= rule.Fewest(), o.cause
	t.mu.Unlock()
	if opens {
		circuit.open(now, rule, p, cause)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.outage == o {
		p.gate.Resume(now)
	}
}

// A holdPlace is an attempt's place at a part's gate. A nil one is none.
type holdPlace struct {
	gate   *gate.Gate
	permit gate.Permit
	left   atomic.Bool
}

func (p *holdPlace) leave(s gate.Signal) {
	if p != nil && raise(&p.left) {
		p.gate.Release(p.permit, s)
	}
}

func (p *holdPlace) probes() bool { return p != nil && p.permit.Probe }
