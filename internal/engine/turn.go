package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/gate"
)

// awaitTurn returns when a may be sent, or else why it may not be. last is the verdict
// that a retry follows, and otherwise nil.
func (c *Call) awaitTurn(ctx context.Context, a *Attempt, last *Verdict) error {
	a.call = c
	// A fallback layer on its own passes even a cancelled call down, to be counted.
	if ctx.Err() != nil && c.Stages != FallbackStage {
		return ContextError(ctx)
	}
	now, retries := c.Start(), c.Stages.Has(RetryStage)
	if a.Info.Resend > 0 || c.limited() || (retries && c.circuit.parts.inUse.Load()) {
		var err error
		if c.Enclosing.OwnWait(func() { err = c.passGates(ctx, a, last) }); err != nil {
			a.quitHold()
			a.freePlace()
			c.refund(a)
			if a.Info.Hedge {
				return err // no one is told of a hedge that found no room
			}
			return c.turnAway(ctx, err)
		}
		now = c.now()
	}
	a.InitInside(&c.Context, now)
	if c.describe(a); retries {
		c.number(a)
	}
	return nil
}

// passGates takes a through any hold, the budget and the limits. No queue may drain into a
// vendor that has failed meanwhile, so after each wait the circuit is asked again.
func (c *Call) passGates(ctx context.Context, a *Attempt, last *Verdict) error {
	for again := false; ; again = true {
		var held, waited bool
		var err error
		if again || c.Stages.Has(RetryStage) {
			held, waited, err = c.awaitVendor(ctx, a, last)
		}
		if err == nil && (waited || last != nil) {
			err = c.Check()
		}
		if err == nil && last != nil && !again && !c.pay(a, last, held) {
			err = NoBudget
		}
		if err != nil || !c.limited() {
			return err
		}
		if waited, err = c.awaitLimits(ctx, a, c.now(), again); err != nil || !waited {
			return err
		}
		if err := c.Check(); err != nil || a.hold.permit.Probe || c.passedHold() || c.Probing() || !c.outlook().held {
			return err
		}
		a.freePlace()
	}
}

// turnAway gives its public form to the error that kept an attempt from starting.
func (c *Call) turnAway(ctx context.Context, err error) error {
	if reason, ok := errors.AsType[gate.Refusal](err); ok {
		c.circuit.count(Limited)
		err = c.guard.owner.Overload(c.circuit.key, string(reason))
	}
	switch {
	case Refusal(err):
		return c.refuse(ctx, err)
	case ctx.Err() != nil:
		return MarkDelivery(ContextError(ctx), true)
	default:
		return err
	}
}

// describe fills in the Info of an attempt that is about to start.
func (c *Call) describe(a *Attempt) {
	own := a.Info
	a.Info = c.info()
	switch {
	case own.Resend > 0:
		a.Info.Resend, a.Info.Wait, a.Info.Hedge = own.Resend, own.Wait, own.Hedge
	case c.outer != nil:
		// This is the outer attempt, on its way through another layer.
		outer := &c.outer.Info
		a.Info.Circuit, a.Info.Resend, a.Info.Wait, a.Info.Hedge = cmp.Or(a.Info.Circuit, outer.Circuit), outer.Resend, outer.Wait, outer.Hedge
	}
	if !own.Hedge {
		c.attempts++
		a.isRetry = own.Resend > 0
	}
}
