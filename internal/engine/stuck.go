package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/scope"
)

const (
	// MinStuckTime is the least that StuckTime returns, if it is not zero.
	MinStuckTime = 2 * time.Second
	errStuck     = redact.Plain("no answer")
)

// StuckTime returns how long an attempt can go unanswered before it counts as stuck, or
// zero if the call does not look for that.
func (c *Call) StuckTime() time.Duration { return c.stuckTime(c.circuit.latency.slowest()) }

// FirstStuckTime returns StuckTime as it was when a began. Quicker answers to other calls since
// then may have been to a quicker kind of request.
func (a *Attempt) FirstStuckTime() time.Duration { return a.call.stuckTime(a.atStart.slowest) }

func (c *Call) stuckTime(slowest time.Duration) time.Duration {
	if c.Settings.Retry.Hold == 0 || !c.Stages.Has(RetryStage) || c.Probing() {
		return 0
	}
	third := c.Settings.thirdOfTotal()
	switch {
	case c.Overrides.Total > c.Settings.Total.After: // the caller knows this call to be slow
		return max(c.Overrides.Total/3, MinStuckTime)
	case slowest == 0:
		return max(third, MinStuckTime)
	default:
		return max(min(10*slowest, max(third, 2*slowest)), MinStuckTime)
	}
}

func (s *Settings) thirdOfTotal() time.Duration { return cmp.Or(s.Total.After, s.Retry.Hold) / 3 }

// AwaitStuck reports true once the vendor has been silent for StuckTime, which may grow
// meanwhile, and false if ctx ends first.
func (a *Attempt) AwaitStuck(ctx context.Context) bool {
	for ctx.Err() == nil {
		left := a.call.StuckTime() - a.silence(time.Now())
		if left <= 0 {
			return true
		}
		sleep(ctx, left)
	}
	return false
}

// NoteStuck counts a, which is still under way, towards an outage, and returns the verdict
// that a second attempt would follow.
func (a *Attempt) NoteStuck() Verdict {
	v := Verdict{Result: Result{Err: errStuck, Fault: Unavailable}, Transient: true, Repeatable: true, HasWait: true}
	// A vendor that has never answered may only be slow.
	if a.call.VendorKnown() {
		a.noteFailure(time.Now(), &v)
	}
	a.extras().hold.leave(gate.Failed)
	return v
}

// CutAfter gives a timeout to an attempt that is about to run beside a stuck one, in case it
// gets stuck too. It takes at most half of the time left, so that a third can follow.
func (a *Attempt) CutAfter(limit time.Duration) {
	c := a.call
	if last := c.lastStart(); !last.IsZero() {
		limit = min(limit, max(time.Until(last)/2, c.StuckTime()))
	}
	if own := c.Settings.Attempt.After; own == 0 || limit < own {
		a.extras().timeout.Timeout = &scope.Timeout{Guard: c.guard.name, Kind: c.Settings.Attempt.Kind, After: limit}
	}
}
