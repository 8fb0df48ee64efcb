package engine

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// A turn is one attempt's way through any hold, the budget and the limits.
type turn struct {
	attempt *Attempt  // nil for a call's first, which is not allocated while the call is held
	last    *Verdict  // that a retry follows, or nil
	ready   time.Time // in a hold, it should not probe before its backoff would have ended
	hedge   bool      // it is of use only now
	place   *holdPlace
	elapsed time.Duration // the call's age, as read after the latest wait
}

// awaitTurn returns when t's attempt may be sent, or else why it may not be.
func (c *Call) awaitTurn(ctx context.Context, t *turn) error {
	// A fallback layer on its own passes even a cancelled call down, to be counted.
	if ctx.Err() != nil && c.Stages != FallbackStage {
		return ContextError(ctx)
	}
	if t.attempt != nil || c.limited() || c.MayBeHeld() {
		if err := c.queue(ctx, t); err != nil {
			return err
		}
	}
	a := c.attemptOf(t)
	if a.began = t.elapsed; t.place != nil {
		a.extras().hold = t.place
	}
	a.Init(c.Root)
	if c.describe(a); c.Judges() {
		c.number(a)
	}
	return nil
}

// queue passes the gates, and gives back what t had taken if one of them turns it away.
func (c *Call) queue(ctx context.Context, t *turn) (err error) {
	if c.Enclosing.OwnWait(func() { err = c.passGates(ctx, t) }); err == nil {
		return nil
	}
	t.place.leave(gate.Silent)
	if t.attempt != nil {
		t.attempt.freeUnsent()
		c.refund(t.attempt)
	}
	if t.hedge {
		return err // no one is told of a hedge that found no room
	}
	return c.turnAway(ctx, err)
}

func (c *Call) attemptOf(t *turn) *Attempt {
	if t.attempt == nil {
		t.attempt = c.Work.NextAttempt()
	}
	t.attempt.call = c
	return t.attempt
}

// passGates waits for each in turn. No queue may drain into a vendor that has failed
// meanwhile, so after each wait the circuit is asked again.
func (c *Call) passGates(ctx context.Context, t *turn) error {
	for again := false; ; again = true {
		var held, waited bool
		var err error
		if again || c.Stages.Has(RetryStage) {
			held, waited, err = c.awaitVendor(ctx, t)
		}
		t.elapsed = c.Elapsed()
		if err == nil && (waited || t.last != nil) {
			err = c.Check()
		}
		if err == nil && t.last != nil && !again && !c.pay(t.attempt, t.last, held) {
			err = NoBudget
		}
		if err != nil || !c.limited() {
			return err
		}
		queued := c.at(t.elapsed)
		if waited, err = c.awaitLimits(ctx, c.attemptOf(t), queued, again); waited {
			c.noteWait(LimitWait, queued, "")
			t.elapsed = c.Elapsed()
		}
		if err != nil || !waited {
			return err
		}
		if err := c.Check(); err != nil || t.place.probes() || c.passedHold() || c.Probing() || !c.outlook().held {
			return err
		}
		t.attempt.freeUnsent()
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

// describe gives its place in the call to an attempt that is about to start.
func (c *Call) describe(a *Attempt) {
	if !a.hedge {
		c.attempts++
		a.isRetry = a.Resend > 0
	}
	if outer := c.outer; a.Resend == 0 && outer != nil && outer.Resend > 0 {
		// This is the outer attempt, on its way through another layer.
		a.Resend, a.extras().wait, a.hedge = outer.Resend, outer.extras().wait, outer.hedge
	}
}
