package stage

import (
	"context"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/outage"
)

// Hold keeps an attempt back while the vendor looks down for calls like it, unless it is chosen
// as a probe. It numbers the attempt as it starts, and tells the circuit what became of it.
func Hold(ctx context.Context, c Call, next Next) call.Result {
	if ctx.Err() != nil {
		return call.Refused(call.ContextError(ctx), call.Interrupted)
	}
	c.ticket = c.newTicket()
	refusal := c.awaitVendor(ctx)
	if refusal.Unsent {
		return refusal
	}
	if c.retry == nil && c.before != nil && c.before.probed.Load() {
		c.ticket.Probe = true // a redirect showed nothing, so this request goes on with the probe
	}
	c.probed.Store(c.ticket.Probe)
	return runNumbered(ctx, c, next)
}

func (c *Call) newTicket() *outage.Ticket {
	if c.retry == nil {
		return &c.series.first
	}
	return &outage.Ticket{Call: c.series.first.Call}
}

// runNumbered runs an attempt that has been given its number, and tells its circuit how it ended. Good
// headers are a success, unless it is bodies that have been failing.
func runNumbered(ctx context.Context, c Call, next Next) call.Result {
	r := call.Abandoned
	on, ticket, record := c.Circuit, c.ticket, c.Record
	defer func() {
		mayStall := r.Good() && r.Status < 300 && !r.Stream && r.Answer != nil
		doubted := mayStall && on.Outages.BodiesFail()
		if !doubted {
			on.Attempted(ticket, record.Settings, record, &r)
		}
		if mayStall {
			r.OnEnd(func(final *call.Result) {
				if doubted || final.InBody {
					on.Attempted(ticket, record.Settings, record, final)
				}
			})
		}
	}()
	r = next(ctx, c)
	return r
}

// start numbers an attempt that does not wait for the vendor.
func (c *Call) start() {
	var traits *outage.Traits
	if !c.Circuit.Outages.Quiet() {
		traits = c.Traits()
	}
	goesOn := c.ticket.Probe && !c.ticket.Started() // with the probe that a redirect answered
	c.Circuit.Outages.Start(c.Began.Add(c.age()), c.ticket, traits)
	c.ticket.Probe = goesOn
}

// outage describes the one that the call would meet now.
func (c *Call) outage() outage.Status {
	if c.Circuit.Outages.Quiet() {
		return outage.Status{}
	}
	return c.Circuit.Outages.Status(time.Now(), c.Traits())
}

// passesHolds reports whether the attempt need not wait: it tests a half-open circuit, follows a
// redirect, or is made by a function that a hold has just let go.
func (c *Call) passesHolds() bool {
	if c.Settings.Retry.Hold == 0 || c.probing || c.Circuit.Outages.Quiet() {
		return true
	}
	outer := c.outerOnGuard()
	letGo := outer != nil && outer.ticket != nil && (outer.ticket.Probe || !c.outage().Down())
	return c.retry == nil && (c.before != nil || letGo)
}

// awaitVendor returns once the attempt has its number, or else returns its refusal.
func (c *Call) awaitVendor(ctx context.Context) call.Result {
	if c.passesHolds() {
		if !c.Settings.Limit.On() { // or else it may have to queue first
			c.start()
		}
		return call.Result{}
	}
	now := time.Now()
	w := c.waiter(ctx, now)
	answer, met, _ := c.Circuit.Outages.Poll(now, w)
	if answer == outage.Go {
		return call.Result{}
	}
	if c.retry != nil && c.retry.hedge {
		return call.Refused(call.ErrHeld, call.StillDown) // it is of use only now
	}
	fellBack := met.Down() && c.early.tryInstead(c, c.heldResult(met))
	if fellBack {
		r := c.heldResult(met)
		r.Stop = call.FellBack
		return r
	}
	var err error
	if answer == outage.Wait && (!met.Down() || !c.Overrides.NoHold) {
		shutDown := c.wait(ctx, func(ctx context.Context) { answer, met, err = c.queue(ctx, w) })
		if shutDown && err != nil {
			err = call.ErrShutdown
		}
	}
	switch {
	case err != nil:
		return c.turnAway(ctx, err, false)
	case answer == outage.Go:
		return call.Result{}
	case answer == outage.Full:
		return c.turnAway(ctx, gate.QueueFull, false)
	}
	r := c.heldResult(met)
	c.refuse(ctx, r.Err, r.Stop)
	return r
}

// waiter describes c's attempt to the circuit's outages.
func (c *Call) waiter(ctx context.Context, now time.Time) *outage.Waiter {
	w := &outage.Waiter{
		Ticket: c.ticket, Traits: c.Traits(), Safe: c.series.repeatable || c.retry != nil, Failures: c.Resend(),
		Began: c.Began, LastStart: c.lastStart(ctx), GiveUp: now.Add(c.Settings.Retry.Hold),
		Room: c.Settings.Limit.Queue, PerTenant: c.Settings.Limit.PerTenant,
	}
	w.Deadline, _ = c.Deadline(ctx)
	if w.LastStart.IsZero() {
		w.LastStart = now.Add(max(c.Settings.Retry.Hold, call.MaxRetryAfter))
	}
	if c.retry != nil {
		w.Ready = c.retry.ready
	}
	if c.retry != nil && c.retry.after.After == 0 { // a wait that the vendor asked for uses up no Hold
		w.GiveUp = c.lastWait(ctx, now)
	}
	return w
}

// queue waits for w's answer, and describes the latest outage that held it.
func (c *Call) queue(ctx context.Context, w *outage.Waiter) (_ outage.Answer, down outage.Status, _ error) {
	outages, began := &c.Circuit.Outages, time.Now()
	c.troubledAt(began)
	w.Woken = make(chan struct{}, 1)
	timer := time.NewTimer(math.MaxInt64)
	defer timer.Stop()
	defer func() { c.noteWait(ctx, call.HoldWait, began, down.Cause) }()
	for counted := false; ; {
		err := c.Check()
		if ctx.Err() != nil {
			err = call.ContextError(ctx)
		}
		now := time.Now()
		if err != nil {
			outages.Leave(now, w)
			return outage.Down, down, err
		}
		answer, met, alarm := outages.Poll(now, w)
		if met.Down() {
			down = met
		}
		if answer != outage.Wait {
			return answer, down, nil
		}
		if met.Down() && !counted {
			counted = true
			c.countHeld(now, met)
		}
		timer.Reset(max(alarm.Sub(now), 1))
		select {
		case <-w.Woken:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// lastWait returns when the call stops waiting for a vendor that is down. One that keeps coming and
// going begins a new outage each time, so the call has a limit of its own.
func (c *Call) lastWait(ctx context.Context, now time.Time) time.Time {
	end := c.troubledAt(now).Add(c.Settings.Retry.Hold)
	if last := c.lastStart(ctx); !last.IsZero() && last.Before(end) {
		return last
	}
	return end
}

// heldResult returns the result of an attempt that an outage kept back. It is the failure of others.
func (c *Call) heldResult(o outage.Status) call.Result {
	r := call.Refused(c.Guard.Owner().Held(c.Circuit.Key(), c.Circuit.NameOf(o.Group), o.Cause, o.NotBefore), call.StillDown)
	r.Fault, r.Reason = call.Unavailable, o.Cause
	if o.Throttled {
		r.Fault = call.Throttled
	}
	return r
}
