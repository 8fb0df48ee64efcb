package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/scope"
)

// Evidence is what only the work can tell about one of its errors.
type Evidence struct {
	BadRequest  bool // the request was malformed, or its body failed
	Cancelled   bool // by a means other than the context
	CallersTurn bool // the work was waiting for the caller, not for the vendor
	Unconnected bool // no connection could be made
}

// facts are all that blame goes by.
type facts struct {
	Evidence
	refused bool // by the kit
	// outOfTime says that the call's time ran out, by Total or by the caller's deadline.
	outOfTime bool
	// timedOut says that any timeout ended the work: that one, or one for a part of it.
	timedOut bool
	had      time.Duration // the time that the vendor had
	silence  time.Duration // the last of that time, in which no body moved
	fair     time.Duration // the least that a healthy vendor should be given
}

// blame says whose fault an error is.
func blame(f facts) Fault {
	switch {
	case f.refused, f.BadRequest:
		return Ours
	case f.Cancelled && !f.timedOut:
		return Ours
	case f.timedOut && f.CallersTurn:
		return Ours
	case f.outOfTime && f.had < f.fair:
		return Ours // the vendor was not given enough time
	case f.outOfTime && f.silence < f.had/3:
		return Ours // a body was still flowing
	case f.Unconnected:
		return Unreachable
	default:
		return Unavailable
	}
}

// Blame judges an error of a's work. The result's Err is what the caller should see.
func (a *Attempt) Blame(err error, e Evidence) Result {
	c, now := a.call, time.Now()
	r := Result{Err: c.explain(a.Passed().Explain(err))}
	// A call made from this attempt knows better than we do why it failed.
	if inner := a.Inner(); inner != nil && (inner.guard == c.guard || inner.Continues) && !e.BadRequest {
		if known := inner.trouble().result.Load(); known != nil && errors.Is(err, known.Err) {
			adopted := *known
			adopted.Err, adopted.refusedLate = r.Err, known.refusedLate && inner.guard == c.guard
			return adopted
		}
	}
	cancelled, _ := c.callerLeft()
	f := facts{
		Evidence: e, refused: Refusal(err), outOfTime: c.OutOfTime(),
		had: a.vendorTime(now.Sub(c.Start())), silence: a.silence(now), fair: c.fairTime(now),
	}
	f.timedOut = f.outOfTime || a.Passed() != nil || c.passed() != nil
	f.Cancelled = e.Cancelled || cancelled || errors.Is(a.Err(), context.Canceled)
	f.CallersTurn = e.CallersTurn || a.onOurSide()
	if r.Fault = blame(f); r.Fault.Failed() {
		r.Timeout = f.timedOut || redact.IsTimeout(err)
	}
	return r
}

// explain returns err as a TimeoutError if one of the call's timeouts caused it.
func (c *Call) explain(err error) error {
	if Refusal(err) {
		return err
	}
	return c.Passed().Explain(err)
}

// fairTime returns the least time that the vendor must have had for a timeout to be
// its failure: several times its usual latency.
func (c *Call) fairTime(now time.Time) time.Duration {
	const (
		timesUsual = 4
		noTotal    = 3 * time.Second // stands in for a Total that is not set
	)
	total := cmp.Or(c.Settings.Total.After, noTotal)
	fair := total / 3
	if c.circuit != nil {
		if usual := c.circuit.latency.usual(now.UnixNano()); usual > 0 && c.Settings.Total.After == 0 {
			fair = timesUsual * usual
		} else if usual > 0 {
			// A slow vendor that hangs must still be found out within Total.
			fair = min(max(min(timesUsual*usual, total/2), usual), total*9/10)
		}
	}
	if c.trouble().wasHeld.Load() {
		// The hold took time that a vendor which has just slowed down may have needed.
		fair = max(fair, min(c.circuit.latency.slowest(), total*9/10))
	}
	return fair - fair/100 // a deadline of exactly that long was set just before the call
}

// OutOfTime reports whether the call's total timeout or its caller's deadline has passed.
func (c *Call) OutOfTime() bool {
	if passed := c.passed(); passed != nil {
		return passed.Kind == c.Settings.Total.Kind
	}
	_, late := c.callerLeft()
	return late
}

// TimedOut reports whether one of the kit's timeouts has ended the call.
func (c *Call) TimedOut() bool { return c.passed() != nil }

// passed returns the timeout that ended the call, in its own layers or in earlier ones.
func (c *Call) passed() *scope.Timeout {
	if passed := c.Passed(); passed != nil || !c.Continues {
		return passed
	}
	return cmp.Or(c.Enclosing.Passed(), c.Enclosing.call.passed())
}

// callerLeft reports whether the caller cancelled, or its deadline has passed.
func (c *Call) callerLeft() (cancelled, late bool) {
	// The clock is asked too: http.Client's timeout can fire just before the context's.
	if deadline, ok := c.Parent().Deadline(); ok && !time.Now().Before(deadline) {
		return false, true
	}
	err := c.Parent().Err()
	return errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded)
}

// ContextError returns why ctx ended. It matches ctx.Err and a custom cause alike.
func ContextError(ctx context.Context) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}
