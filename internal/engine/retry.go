package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/redact"
)

// A Stop is the reason why a call made no further attempt.
type Stop string

// The reasons to stop.
const (
	NotTransient  Stop = "another attempt would end the same way"
	NotRepeatable Stop = "the request is not safe to repeat, or its body cannot be sent again"
	NoAttempts    Stop = "it has used all its attempts"
	IsProbe       Stop = "it was the probe of a half-open circuit"
	WaitTooLong   Stop = "the vendor asked for too long a wait"
	NoTime        Stop = "too little time was left"
	CircuitOpen   Stop = "the circuit opened"
	NoBudget      Stop = "the retry budget is spent"
	Limits        Stop = "the limits refused another attempt"
	Interrupted   Stop = "its context ended"
)

func (s Stop) Error() string { return string(s) }

// Run tries the call's Work until it succeeds or no further attempt is allowed, and
// returns the last verdict. If the call ends during a wait, the verdict holds that
// error, and the caller must drop the Work's product.
func (c *Call) Run() Verdict {
	a := c.Work.NextAttempt()
	if err := c.awaitTurn(c, a, nil); err != nil {
		return c.conclude(c.unsent(err))
	}
	last := c.try(a)
	for !last.Succeeded() || last.Transient {
		if !c.Stages.Has(RetryStage) {
			return last
		}
		a = c.Work.NextAttempt()
		if stop := c.Retry(c, a, &last); stop != "" {
			if c.Err() != nil && stop == Interrupted {
				last = c.unsent(ContextError(c)).after(&last)
			}
			break
		}
		v := c.try(a)
		if v.Unstarted {
			c.attempts--
			c.refund(a)
			break
		}
		last = v.after(&last)
	}
	return c.conclude(last)
}

// try has the Work make attempt a, and cleans up if that panics.
func (c *Call) try(a *Attempt) Verdict {
	panicking := true
	defer func() {
		if panicking {
			a.Abandon()
		}
	}()
	v := c.Work.Try()
	panicking = false
	return v
}

// unsent returns the verdict on an attempt that err kept from starting.
func (c *Call) unsent(err error) Verdict {
	return Verdict{Result: Result{Err: c.explain(err), Fault: Ours, rejected: errors.Is(err, ErrOpen)}, NoEffect: true}
}

// after returns v as the verdict of a retry. If that was refused or had too little
// time, the call ends with the failure that it already had.
func (v Verdict) after(earlier *Verdict) Verdict {
	if v.Fault == Ours && earlier.Fault.Failed() && (Refusal(v.Err) || redact.IsTimeout(v.Err)) {
		v.Fault, v.Timeout, v.cause, v.rejected = earlier.Fault, earlier.Timeout, earlier.Cause(), false
	}
	return v
}

// Retry waits until a may follow an attempt that ended in last, or says why it may
// not. ctx, the call or a child of it, can end the wait.
func (c *Call) Retry(ctx context.Context, a *Attempt, last *Verdict) Stop {
	if stop := c.whyStop(last); stop != "" {
		return stop
	}
	wait := c.Settings.Retry.backoff(c.attempts, last)
	if !c.hasTimeAfter(wait) {
		return NoTime
	}
	c.current.Load().freePlace() // a call that is backing off holds no place
	paused := time.Now()
	if c.Enclosing.OwnWait(func() { sleep(ctx, wait) }); ctx.Err() != nil {
		return Interrupted
	}
	a.Info.Resend = c.attempts
	err := c.awaitTurn(ctx, a, last)
	a.Info.Wait = time.Since(paused)
	stop, isStop := errors.AsType[Stop](err)
	switch {
	case err == nil || isStop:
		return stop
	case errors.Is(err, ErrOpen):
		return CircuitOpen
	case Refusal(err):
		return Limits
	default:
		return Interrupted
	}
}

// whyStop holds every reason not to retry that is known before waiting.
func (c *Call) whyStop(v *Verdict) Stop {
	retry := &c.Settings.Retry
	switch {
	case !v.Transient:
		return NotTransient
	case !v.Repeatable:
		return NotRepeatable
	case c.attempts >= retry.Attempts:
		return NoAttempts
	case c.Probing():
		return IsProbe
	case v.After > retry.patience(c.attempts):
		return WaitTooLong
	case c.circuit.refusing() != nil:
		return CircuitOpen
	default:
		return ""
	}
}

// hasTimeAfter reports whether an attempt that starts after wait could finish.
func (c *Call) hasTimeAfter(wait time.Duration) bool {
	deadline, ok := c.Deadline()
	if !ok || c.Err() != nil {
		return c.Err() == nil
	}
	// To cut an attempt off would turn a certain "not sent" into a doubt.
	if !c.HadEffect() && time.Until(c.lastStart()) <= wait {
		return false
	}
	return time.Until(deadline)-c.minTime() > wait
}

// awaitTurn returns when a may be sent, or else why it may not be. last is the verdict
// that a retry follows, and otherwise nil.
func (c *Call) awaitTurn(ctx context.Context, a *Attempt, last *Verdict) error {
	a.call = c
	// A fallback layer on its own passes even a cancelled call down, to be counted.
	if ctx.Err() != nil && c.Stages != FallbackStage {
		return ContextError(ctx)
	}
	now := c.Start()
	if last != nil || a.Info.Hedge {
		now = time.Now()
	}
	if last != nil || c.limited() {
		if err := c.passGates(ctx, a, now, last); err != nil {
			a.freePlace()
			c.refund(a)
			return c.turnAway(ctx, err)
		}
		now = time.Now()
	}
	a.InitInside(&c.Context, now)
	c.describe(a)
	return nil
}

// passGates takes a through the budget and the limits.
func (c *Call) passGates(ctx context.Context, a *Attempt, now time.Time, last *Verdict) (err error) {
	if last != nil {
		if err := c.circuit.refusing(); err != nil {
			return err
		}
		if !c.pay(a, last) {
			return NoBudget
		}
	}
	if !c.limited() {
		return nil
	}
	waited := false
	c.Enclosing.OwnWait(func() { waited, err = c.awaitLimits(ctx, a, now, false) })
	if waited && c.admitted && !c.Probing() && ctx.Err() == nil {
		// A queue must not drain into a vendor that has died meanwhile.
		if refusal := c.circuit.refusing(); refusal != nil {
			return refusal
		}
	}
	return err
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

// conclude reports a call that failed for good, if the policy asks for that.
func (c *Call) conclude(v Verdict) Verdict {
	if !c.Settings.Retry.ReportGiveUp || v.Succeeded() || !c.Stages.Has(RetryStage) {
		return v
	}
	for outer := c.outerCall(); outer != nil; outer = outer.outerCall() {
		if outer.Stages.Has(RetryStage) {
			return v // the outer call may yet succeed
		}
	}
	if cancelled, _ := c.callerLeft(); !cancelled {
		c.circuit.publish(Event{Kind: GaveUp, Time: time.Now(), Cause: v.Cause(), Err: v.Err, Attempts: c.attempts})()
	}
	return v
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
