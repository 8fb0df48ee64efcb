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
}

// Work is what a call attempts. It keeps the product of its latest attempt.
type Work interface {
	// Try makes one attempt.
	Try(ctx context.Context) Verdict
	// Rewind drops the latest product and prepares another attempt, which will
	// run under ctx. If it cannot, it returns false and keeps the product.
	Rewind(ctx context.Context) bool
}

// Run tries w until it succeeds or no further attempt is allowed, and returns the
// last verdict. If the call ends during a wait, the verdict holds that error, and
// the caller must drop w's product.
func (c *Call) Run(w Work) Verdict {
	retry := &c.Settings.Retry
	ctx := context.Context(c)
	for attempt := 1; ; attempt++ {
		v := c.TryOnce(ctx, w)
		if v.Outcome == breaker.Success {
			c.circuit.budget.earn()
		}
		if !v.Retry || attempt >= retry.Attempts || c.Probing() || v.After > MaxRetryAfter {
			return c.conclude(v, attempt)
		}
		wait := retry.backoff(attempt, &v)
		if !c.hasTimeAfter(wait) || c.circuit.isOpen() {
			return c.conclude(v, attempt)
		}
		if !sleep(c, wait) {
			return c.conclude(Verdict{Result: c.Blame(ContextError(c), true)}, attempt)
		}
		ctx = c.nextAttempt(attempt, wait)
		if c.circuit.isOpen() || !c.payForRetry(&v) || !w.Rewind(ctx) {
			return c.conclude(v, attempt)
		}
		c.circuit.count(Retries)
	}
}

// TryOnce makes a single attempt.
func (c *Call) TryOnce(ctx context.Context, w Work) Verdict {
	v := w.Try(ctx)
	c.effect = c.effect || !v.NoEffect
	return v
}

// HadEffect reports whether any attempt so far may have changed something.
func (c *Call) HadEffect() bool { return c.effect }

// hasTimeAfter reports whether an attempt that starts after wait could finish.
func (c *Call) hasTimeAfter(wait time.Duration) bool {
	deadline, ok := c.Deadline()
	return c.Err() == nil && (!ok || time.Until(deadline)-c.Settings.Retry.MinTime > wait)
}

func (c *Call) payForRetry(v *Verdict) bool {
	retry := &c.Settings.Retry
	if v.Throttled || len(retry.Waits) > 0 || c.circuit.budget.take(retry.Budget) {
		return true
	}
	c.circuit.count(RetriesDenied)
	return false
}

// conclude reports a call that failed for good, if the policy asks for that.
func (c *Call) conclude(v Verdict, attempts int) Verdict {
	if !c.Settings.Retry.ReportGiveUp || v.Outcome == breaker.Success || c.outer != nil && !c.counted {
		return v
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
