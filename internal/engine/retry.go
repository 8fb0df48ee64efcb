package engine

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/redact"
)

// A Stop is the reason why a call made no further attempt.
type Stop string

// The reasons to stop.
const (
	NotTransient  Stop = "another attempt would end the same way"
	NotRepeatable Stop = "the request is not safe to repeat"
	BodyGone      Stop = "the request's body cannot be sent again"
	CameToNothing Stop = "its retry was refused, or ran out of time"
	NoAttempts    Stop = "it has used all its attempts"
	IsProbe       Stop = "it was the probe of a half-open circuit"
	WaitTooLong   Stop = "the vendor asked for a longer wait than the policy allows"
	NoTime        Stop = "too little time was left for a retry"
	CircuitOpen   Stop = "the circuit was open"
	NoBudget      Stop = "the retry budget is spent"
	Limits        Stop = "the limits refused it"
	StillDown     Stop = "the vendor was still down when it had to give up"
	FellBack      Stop = "the vendor was down, and a fallback answered"
	Interrupted   Stop = "its time ran out, or it was cancelled"
)

func (s Stop) Error() string { return string(s) }

// Run tries the call's Work until it succeeds or no further attempt is allowed, and
// returns the last verdict. If the call ends during a wait, the verdict holds that
// error, and the caller must drop the Work's product.
func (c *Call) Run() *Verdict {
	if !c.grown { // if it is, its first attempt has been sent
		if err := c.awaitTurn(c, new(turn)); err != nil {
			return c.conclude(c.unsent(err), stopOf(err))
		}
	}
	v := c.Work.Try()
	if v.Succeeded() && !v.Transient && c.record.Load() == nil {
		return v
	}
	return c.goOn(v)
}

// goOn is Run from the end of a first attempt that was not simply a success.
func (c *Call) goOn(last *Verdict) *Verdict {
	if c.Settings.Observe {
		c.imagineRetry(last)
	}
	for c.Stages.Has(RetryStage) && (!last.Succeeded() || last.Transient) {
		if stop := c.whyStop(last); stop != "" {
			return c.conclude(last, stop)
		}
		a := c.Work.NextAttempt()
		if stop := c.Retry(c, a, last); stop == Interrupted {
			return c.conclude(c.unsent(ContextError(c)).after(last), stop)
		} else if stop != "" {
			return c.conclude(last, stop)
		}
		v := c.Work.Try()
		if v.Unstarted {
			c.attempts--
			c.refund(a)
			return c.conclude(last, CameToNothing)
		}
		last = v.after(last)
	}
	return c.conclude(last, "")
}

// unsent returns the verdict on an attempt that err kept from starting.
func (c *Call) unsent(err error) *Verdict {
	r := Result{Err: c.explain(err), Fault: Ours, refusedLate: errors.Is(err, ErrOpen)}
	if heldFor := c.trouble().heldFor; heldFor != nil && (errors.Is(err, FellBack) || errors.Is(err, ErrHeld)) {
		r.Fault, r.cause = heldFor.Fault, heldFor.cause
	}
	return &Verdict{Result: r, NoEffect: true}
}

// after returns v as the verdict of a retry. If that was refused or had too little
// time, the call ends with the failure that it already had.
func (v *Verdict) after(earlier *Verdict) *Verdict {
	if v.Fault == Ours && earlier.Fault.Failed() && (Refusal(v.Err) || redact.IsTimeout(v.Err)) {
		v = new(*v) // the attempt keeps its own
		v.Fault, v.Timeout, v.cause, v.refusedLate = earlier.Fault, earlier.Timeout, earlier.Cause(), false
	}
	return v
}

// Retry waits until a may follow an attempt that ended in last, or says why it may
// not. ctx, the call or a child of it, can end the wait.
func (c *Call) Retry(ctx context.Context, a *Attempt, last *Verdict) Stop {
	c.troubledAt(time.Now())
	if stop := c.whyStop(last); stop != "" {
		return stop
	}
	paused := time.Now()
	t := turn{attempt: a, last: last}
	wait := c.backoff(paused, &t)
	if !c.hasTimeAfter(wait) {
		return NoTime
	}
	c.current.Load().freePlace() // a call that is backing off holds no place
	c.Enclosing.OwnWait(func() { sleep(ctx, wait) })
	reason := BackoffWait
	if last.After > 0 && wait >= last.After {
		reason = VendorWait
	}
	if wait > 0 {
		c.noteWait(reason, paused, "")
	}
	if ctx.Err() != nil {
		return Interrupted
	}
	a.Resend = c.attempts
	err := c.awaitTurn(ctx, &t)
	a.extras().wait = time.Since(paused)
	return stopOf(err)
}

// stopOf returns the reason behind an error that kept an attempt from starting.
func stopOf(err error) Stop {
	stop, isStop := errors.AsType[Stop](err)
	switch {
	case err == nil || isStop:
		return stop
	case errors.Is(err, ErrOpen):
		return CircuitOpen
	case errors.Is(err, ErrHeld):
		return StillDown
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
	case c.Err() != nil && !v.Transient:
		return Interrupted
	case !v.Transient:
		return NotTransient
	case v.BodyGone:
		return BodyGone
	case !v.Repeatable:
		return NotRepeatable
	case c.attempts >= retry.Attempts, c.attempts >= quickAttempts && !c.mayGoOn(v):
		return NoAttempts
	case c.Probing():
		return IsProbe
	case v.After > retry.patience(c.attempts):
		return WaitTooLong
	case c.Check() != nil:
		return CircuitOpen
	default:
		return ""
	}
}

// quickAttempts is the most that a call makes under Retry.Hold, unless waiting may help.
const quickAttempts = 4

// mayGoOn reports whether a call may make more than quickAttempts.
func (c *Call) mayGoOn(v *Verdict) bool {
	retry := &c.Settings.Retry
	if retry.Hold == 0 || len(retry.Waits) > 0 {
		return true // Attempts alone decides
	}
	o := c.outlook()
	if now := time.Now(); o.outlasted || now.Sub(c.troubledAt(now)) >= retry.Hold {
		return false
	}
	return v.Busy || v.Fault == Throttled || v.Fault >= Unavailable || (v.showsOutage(c.Function) && (o.held || (o.resuming && c.trouble().wasHeld.Load())))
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
	return time.Until(deadline)-c.Settings.minTime() > wait
}

// conclude notes how and why the attempts ended, and reports a call that failed for good
// if the policy asks for that.
func (c *Call) conclude(v *Verdict, why Stop) *Verdict {
	if why != "" && (c.Judges() || c.attempts == 0) {
		c.noteStop(why)
	}
	c.noteResult(&v.Result)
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
	if d <= 0 {
		return // under synctest, timers that are due at once can crash the race detector
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
