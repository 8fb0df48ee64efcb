package engine

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A Verdict is the result of one attempt, and what may follow it.
type Verdict struct {
	Result
	After     time.Duration // the least wait that the vendor asked for
	Wait      time.Duration // replaces the backoff if HasWait
	HasWait   bool
	Retry     bool // another attempt is both useful and safe
	Throttled bool // the vendor said "too many"
	NoEffect  bool // the attempt cannot have changed anything
	Unstarted bool // it was refused, and the Work still has the product of the one before
}

// Work is what a call attempts. It keeps the product of its latest attempt.
type Work interface {
	// Try makes one attempt.
	Try(ctx context.Context) Verdict
	// Rewind prepares another attempt, which will run under ctx, and may drop the
	// latest product. If it cannot, it returns false and keeps the product.
	Rewind(ctx context.Context) bool
}

// Run tries w until it succeeds or no further attempt is allowed, and returns the
// last verdict. If the call ends during a wait, the verdict holds that error, and
// the caller must drop w's product.
func (c *Call) Run(w Work) Verdict {
	c.looping = true
	var scoutSince time.Time
	var earlier Verdict
	for attempts, v := 1, c.TryOnce(c, w); ; attempts++ {
		c.learn(&v, scoutSince)
		if v.Unstarted && attempts > 1 {
			c.refundRetry(&earlier)
			return c.conclude(earlier, attempts-1)
		}
		if !v.Retry || c.Probing() || v.After > c.Settings.Retry.patience(attempts) {
			v.inherit(&earlier.Result)
			return c.conclude(v, attempts)
		}
		earlier = v
		paused := time.Now()
		turn := c.awaitRetry(attempts, &v)
		if turn == stop {
			v.inherit(&earlier.Result)
			return c.conclude(v, attempts)
		}
		if v.Throttled {
			c.heldBack.Add(int64(time.Since(paused)))
		}
		if scoutSince = (time.Time{}); turn == goAsScout {
			scoutSince = time.Now()
		}
		ctx := c.nextAttempt(attempts, time.Since(paused))
		if c.circuit.refusing() != nil || !c.payForRetry(&v) || !w.Rewind(ctx) {
			if turn == goAsScout {
				c.circuit.scouting.report(time.Time{}, false)
			}
			return c.conclude(v, attempts)
		}
		v = c.tryAgain(ctx, w)
	}
}

// tryAgain counts the retry unless it was refused, even if it panics.
func (c *Call) tryAgain(ctx context.Context, w Work) (v Verdict) {
	defer func() {
		if !v.Unstarted {
			c.circuit.count(Retries)
		}
	}()
	return c.TryOnce(ctx, w)
}

// TryOnce makes a single attempt.
func (c *Call) TryOnce(ctx context.Context, w Work) Verdict {
	v := w.Try(ctx)
	for call := c; call != nil && !v.NoEffect; call = call.outer {
		call.effect.Store(true)
	}
	return v
}

// HadEffect reports whether any attempt so far may have changed something.
func (c *Call) HadEffect() bool { return c.effect.Load() }

// learn tells the circuit of an attempt. scoutSince is when it left, if as a scout.
func (c *Call) learn(v *Verdict, scoutSince time.Time) {
	if v.Succeeded() {
		c.circuit.budget.earn()
	}
	c.circuit.scouting.note(v.Outcome)
	if !scoutSince.IsZero() {
		c.circuit.scouting.report(scoutSince.Add(c.Settings.Retry.Base/2), v.Outcome == breaker.Failure)
	}
}

// awaitRetry waits until another attempt may start. A turn sat out uses up an
// attempt, but only for as long as the vendor stays down. If the call ends during
// the wait, *v becomes that error.
func (c *Call) awaitRetry(attempts int, v *Verdict) turn {
	retry := &c.Settings.Retry
	for used := attempts; used < retry.Attempts; used++ {
		wait := retry.backoff(used, v)
		if !c.hasTimeAfter(wait) || c.circuit.refusing() != nil {
			return stop
		}
		turn := goAhead
		// A job's long waits are exact. Short ones are no defence against a flood.
		if sleep(c, wait) && !v.Throttled && (len(retry.Waits) == 0 || wait < time.Minute) {
			turn = c.circuit.scouting.await(c, c.lastRetry())
		}
		if c.Err() != nil {
			*v = Verdict{Result: c.Blame(ContextError(c), true)}
			return stop
		}
		if turn != sitOut {
			return turn
		}
		c.circuit.count(RetriesHeld)
		v.After = 0 // it has been served
	}
	return stop
}

// hasTimeAfter reports whether an attempt that starts after wait could finish.
func (c *Call) hasTimeAfter(wait time.Duration) bool {
	deadline, ok := c.Deadline()
	if !ok || c.Err() != nil {
		return c.Err() == nil
	}
	// To cut an attempt off would turn a certain "not sent" into a doubt.
	if !c.HadEffect() && time.Until(c.lastRetry()) <= wait {
		return false
	}
	return time.Until(deadline)-c.Settings.Retry.MinTime > wait
}

// lastRetry returns the latest useful start of a retry: early enough that the
// caller gets the vendor's last answer, not a timeout.
func (c *Call) lastRetry() time.Time { return c.lastStart(c, c.Start()) }

// retryIsFree reports whether the vendor or the policy, not the kit, paces the retry.
func (c *Call) retryIsFree(v *Verdict) bool { return v.Throttled || len(c.Settings.Retry.Waits) > 0 }

func (c *Call) refundRetry(v *Verdict) {
	if !c.retryIsFree(v) {
		c.circuit.budget.earn()
	}
}

func (c *Call) payForRetry(v *Verdict) bool {
	if c.retryIsFree(v) || c.circuit.budget.take(c.Settings.Retry.Budget) {
		return true
	}
	c.circuit.count(RetriesDenied)
	return false
}

// conclude reports a call that failed for good, if the policy asks for that.
func (c *Call) conclude(v Verdict, attempts int) Verdict {
	if !c.Settings.Retry.ReportGiveUp || v.Succeeded() {
		return v
	}
	for outer := c.outer; outer != nil; outer = outer.outer {
		if outer.looping {
			return v // it has the last word
		}
	}
	if cancelled, _ := c.callerLeft(); !cancelled {
		c.guard.owner.Publish(Event{
			Kind: GaveUp, Circuit: c.circuit.key, Time: time.Now(), Cause: v.Cause(), Err: v.Err, Attempts: attempts,
		})()
	}
	return v
}

// sleep waits for d, and reports whether ctx lasted that long.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
