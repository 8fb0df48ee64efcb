package stage

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/redact"
)

const (
	// quickAttempts is the most that a call makes under Retry.Hold for a failure that names no
	// outage, such as a 500, and before it turns to a fallback.
	quickAttempts = 4
	// throttledBase starts the backoff after a vendor said "too many".
	throttledBase = time.Second
)

// A series is what the attempts of one call share. Two may run at once.
type series struct {
	first      outage.Ticket             // of the first attempt
	work       Work                      // as the Retry stage has it
	repeatable bool                      // the work may take effect twice
	attempts   atomic.Int32              // not counting hedges
	effects    atomic.Int32              // attempts that have, or may have, taken effect
	unanswered atomic.Bool               // the vendor may be working on an attempt that it has not answered
	troubled   atomic.Pointer[time.Time] // when the call first failed or was held; nil if it has not
}

// A retry is an attempt other than the first.
type retry struct {
	after  call.Result // of the attempt before; zero for a hedge
	resend int         // how many went before
	hedge  bool
	beside *Attempt  // the silent attempt that it is to run beside; nil if there is none
	since  time.Time // when its wait began
	ready  time.Time // in a hold, it should not probe before its backoff would have ended
	paid   bool      // from the circuit's budget
	// onBegin, if set, runs as it is about to be sent. final is false if a later layer may yet refuse it.
	onBegin func(final bool)
}

// Retry makes attempts until one succeeds, or whyStop has a reason not to.
func Retry(ctx context.Context, c Call, next Next) call.Result {
	c.beginSeries()
	if c.Settings.Retry.Attempts > 1 {
		c.Work.WillRepeat()
	}
	r := c.attempt(ctx, next)
	for !r.Unsent && r.Stop == call.NoStop && (!r.Succeeded() || r.Transient) {
		r = c.tryAgain(ctx, r, next)
	}
	r.NoEffect = c.series.effects.Load() == 0
	if r.Stop != call.NoStop {
		c.noteStop(ctx, &r)
	}
	return r
}

func (c *Call) beginSeries() {
	c.series, c.retry = &series{first: outage.Ticket{Call: rand.Uint64()}, work: c.Work, repeatable: c.Work.Repeatable(c.Repeat)}, nil
	c.retried.Store(true)
	c.noteBilled()
}

// attempt makes one attempt, and accounts for it.
func (c *Call) attempt(ctx context.Context, next Next) (r call.Result) {
	c.series.effects.Add(1)
	if c.retry == nil || !c.retry.hedge {
		c.series.attempts.Add(1)
	}
	defer c.account(&r)
	r = call.Abandoned
	return next(ctx, *c)
}

func (c *Call) account(r *call.Result) {
	s, hedge := c.series, c.retry != nil && c.retry.hedge
	if r.NoEffect {
		s.effects.Add(-1)
	} else if r.Err != nil {
		s.unanswered.Store(true)
	}
	c.Circuit.Earn(r, c.retry != nil && !hedge)
	switch {
	case hedge && r.Unsent:
		c.Circuit.RefundHedge()
	case hedge:
		c.Circuit.Count(circuit.Hedges)
	case r.Unsent:
		s.attempts.Add(-1)
		if c.retry != nil && c.retry.paid {
			c.Circuit.Refund()
		}
	case c.retry != nil:
		c.Circuit.Count(circuit.Retries)
	}
}

// tryAgain returns the result of a retry, or else last with the reason why there was none.
func (c Call) tryAgain(ctx context.Context, last call.Result, next Next) call.Result {
	kept := true
	defer func() {
		if kept {
			last.Discard() // which is all that is left to do after a panic
		}
	}()
	r := call.Refused(nil, c.awaitRetry(ctx, last))
	if r.Stop == call.NoStop {
		if last.Answer != nil && !last.Answer.Whole() {
			// It holds a connection, but is all that the caller would get if the retry were refused.
			c.retry.onBegin = func(final bool) {
				if final {
					kept = false
					last.Discard()
				}
			}
		}
		r = c.attempt(ctx, next)
	}
	interrupted := r.Unsent && r.Stop == call.Interrupted && ctx.Err() != nil && last.Transient && (last.Err == nil || !c.outOfTime(ctx))
	switch {
	case interrupted:
		r.Err = call.ContextError(ctx)
	case kept && (r.Unsent || c.prefers(ctx, &last, &r)):
		kept = false
		last.Stop = cmp.Or(r.Stop, call.CameToNothing)
		return last
	}
	if r.Fault == call.Ours && last.Fault.Failed() && (call.Refusal(r.Err) || redact.IsTimeout(r.Err)) {
		// A retry that was refused or had too little time leaves the failure that the call already had.
		r.Fault, r.Timeout, r.Outage, r.Reason = last.Fault, last.Timeout, last.Outage, last.Cause()
	}
	if r.Unsent {
		r.Unsent, r.Stop = false, cmp.Or(r.Stop, call.CameToNothing)
	}
	return r
}

// awaitRetry makes c the attempt that follows last, once it may go. Otherwise it says why not.
func (c *Call) awaitRetry(ctx context.Context, last call.Result) call.Stop {
	now, made := time.Now(), int(c.series.attempts.Load())
	c.retry = &retry{after: last, resend: made, since: now}
	c.troubledAt(now)
	if stop := c.whyStop(ctx, &last); stop != call.NoStop {
		return stop
	}
	fellBack := c.early.settled() || made == quickAttempts && c.early.tryInstead(c, last)
	if fellBack {
		return call.FellBack
	}
	settings := &c.Settings.Retry
	wait := c.backoff(ctx, now, made, &last)
	if !c.hasTimeAfter(ctx, wait) {
		return call.NoTime
	}
	held := func() bool { return settings.Hold > 0 && c.outage().Down() }
	if held() && !last.HasWait && last.After == 0 && len(settings.Waits) == 0 {
		// In the hold it will hear at once if another call finds the vendor back.
		c.retry.ready, wait = now.Add(wait), 0
	}
	stop := c.pause(ctx, wait, last.After)
	if stop != call.NoStop {
		return stop
	}
	if c.Check() != nil {
		return call.CircuitOpen
	}
	// A retry that the vendor or the policy has timed cannot be a flood, unless the vendor is down.
	timed := last.FreeRetry || last.Fault == call.Throttled || len(settings.Waits) > 0
	isHeld := held()
	if timed && (isHeld || !c.outage().Down()) {
		return call.NoStop
	}
	paid := c.Circuit.Pay(settings.Budget, isHeld, &last)
	if !paid {
		return call.NoBudget
	}
	c.retry.paid = !isHeld
	return call.NoStop
}

// whyStop holds every reason not to retry that is known before waiting.
func (c *Call) whyStop(ctx context.Context, r *call.Result) call.Stop {
	settings, made := &c.Settings.Retry, int(c.series.attempts.Load())
	deadline, _ := c.Deadline(ctx)
	switch {
	case r.Err != nil && (ctx.Err() != nil || c.outOfTime(ctx)):
		return call.Interrupted
	case !r.Transient:
		return call.NotTransient
	case !c.series.repeatable && !r.NoEffect && (!r.Harmless || c.Repeat == call.RepeatUnsafe && !c.Function):
		return call.NotRepeatable
	case !c.Work.CanResend():
		return call.BodyGone
	case made >= settings.Attempts, made >= quickAttempts && !c.worthWaitingFor(r):
		return call.NoAttempts
	case c.probing:
		return call.IsProbe
	case r.After > max(call.MaxRetryAfter, scheduled(settings, made), time.Until(deadline)):
		return call.WaitTooLong
	case c.Check() != nil:
		return call.CircuitOpen
	default:
		return call.NoStop
	}
}

// worthWaitingFor reports whether a failure is worth more than quickAttempts.
func (c *Call) worthWaitingFor(r *call.Result) bool {
	settings, now := &c.Settings.Retry, time.Now()
	switch {
	case settings.Hold == 0 || len(settings.Waits) > 0:
		return true // Attempts alone decides
	case c.Overrides.NoHold || (now.Sub(c.troubledAt(now)) >= settings.Hold && r.After == 0):
		return false
	default:
		return r.Busy || r.Fault == call.Throttled || r.Fault >= call.Unavailable || (r.Outage && (c.held.Load() || c.outage().Down()))
	}
}

// backoff returns the wait after so many attempts. A long one must not sleep through the last of
// the call's time.
func (c *Call) backoff(ctx context.Context, now time.Time, made int, r *call.Result) time.Duration {
	settings := &c.Settings.Retry
	step := settings.Base
	if r.Fault == call.Throttled {
		step = max(step, throttledBase)
	}
	for i := 1; i < made && step < settings.Max; i++ {
		step *= 2
	}
	step = min(step, settings.Max)
	if r.Fault == call.Throttled && r.After > 0 && settings.Hold > 0 {
		// Backing off spreads a crowd. A few calls that did so would leave the allowance unused.
		step = min(step, max(min(r.After, step)*time.Duration(c.Circuit.InFlight()/3), throttledBase))
	}
	wait := step - rand.N(step/2+1) // the lower half is kept so that the retries together outlast a short blip
	exact := r.HasWait || len(settings.Waits) > 0
	if r.HasWait {
		wait = max(r.Wait, 0)
	} else if exact {
		wait = scheduled(settings, made)
	}
	if r.After > wait {
		// Callers that were told the same time must not all come back at it.
		wait, exact = r.After+rand.N(max(step/2, r.After/10)+1), false
	}
	end := c.lastStart(ctx)
	if settings.Hold > 0 && r.After == 0 {
		end = c.lastWait(ctx, now)
	}
	switch spare := end.Sub(now) - r.After; {
	case exact || end.IsZero():
		return wait
	case r.After > 0, settings.Hold > 0 && spare > 2*settings.Base:
		return min(wait, r.After+max(spare/2, 0))
	case spare > 0 && !end.Equal(c.lastStart(ctx)):
		return min(wait, spare) // the last attempt comes as Hold ends
	default:
		return wait
	}
}

// scheduled returns the one of Retry.Waits that follows so many attempts, or zero if there are none.
func scheduled(r *call.Retry, made int) time.Duration {
	if len(r.Waits) == 0 {
		return 0
	}
	return r.Waits[min(made, len(r.Waits))-1]
}

// hasTimeAfter reports whether an attempt that starts after wait could finish.
func (c *Call) hasTimeAfter(ctx context.Context, wait time.Duration) bool {
	deadline, ok := c.Deadline(ctx)
	if !ok || ctx.Err() != nil {
		return ctx.Err() == nil
	}
	// To cut an attempt off would turn a certain "not sent" into a doubt.
	if c.series.effects.Load() == 0 && time.Until(c.lastStart(ctx)) <= wait {
		return false
	}
	return time.Until(deadline)-c.Settings.MinTime() > wait
}

func (c *Call) outOfTime(ctx context.Context) bool {
	deadline, ok := c.Deadline(ctx)
	return ok && !time.Now().Before(deadline)
}

// prefers reports whether to return the vendor's earlier failure in place of a later timeout. For
// a write that must be a 5xx, which warns as the timeout does that it may have taken effect.
func (c *Call) prefers(ctx context.Context, earlier, later *call.Result) bool {
	return earlier.Answer != nil && earlier.Fault.Failed() && later.Err != nil && c.outOfTime(ctx) &&
		c.series.repeatable && (c.Work.Reads() || earlier.Status >= 500)
}

// troubledAt returns when the call first failed or was held, which is now if it has not yet.
func (c *Call) troubledAt(now time.Time) time.Time {
	c.series.troubled.CompareAndSwap(nil, &now)
	return *c.series.troubled.Load()
}

// Retried reports whether a Retry stage above may repeat the call's attempts.
func (c *Call) Retried() bool { return c.series != nil && !c.Settings.Observe }

// MakesRetries reports whether the call has reached a Retry stage that may make more than one attempt.
func (r *Record) MakesRetries() bool {
	return r.retried.Load() && r.Settings.Retry.Attempts > 1 && !r.Settings.Observe
}

// BelowRetry reports whether a Retry stage above, even one that only observes, asks if a retry would help.
func (c *Call) BelowRetry() bool { return c.series != nil }

// Repeatable reports whether a Retry stage above has found that the work may take effect twice.
func (c *Call) Repeatable() bool { return c.series != nil && c.series.repeatable }

// Resend returns how many attempts went before this one.
func (c *Call) Resend() int {
	if c.retry == nil {
		return 0
	}
	return c.retry.resend
}

// MayRetry reports whether the policy allows another attempt after this one.
func (c *Call) MayRetry() bool {
	return c.Retried() && c.Resend()+1 < c.Settings.Retry.Attempts && !c.probing && c.series.work.CanResend()
}

// Earlier reports whether another attempt of the call may have taken effect, and whether the vendor
// may still be working on one.
func (c *Call) Earlier() (tookEffect, unanswered bool) {
	if c.series == nil {
		return false, false
	}
	return c.series.effects.Load() > 1, c.series.unanswered.Load()
}
