package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/scope"
)

// fairTime is the least that a caller must give the vendor for a timeout to be
// the vendor's failure.
const fairTime = time.Second

// A Result is how a call or an attempt ended.
type Result struct {
	Err       error
	Status    int // the HTTP status, if there was one
	Outcome   breaker.Outcome
	Timeout   bool
	Confirmed bool   // the vendor did the work, which is more than being up
	Unread    bool   // a success for the breaker, though the counters ignore it
	cause     string // set if it is not Err or Status that counts against the vendor
}

// Abandoned is the result of a call whose work panicked.
var Abandoned = Result{Outcome: breaker.Neither, Err: redact.Plain("panic")}

// Succeeded reports whether r counts as a success.
func (r *Result) Succeeded() bool { return r.Outcome == breaker.Success }

// Cause describes r in words that hold no secret.
func (r *Result) Cause() string {
	switch {
	case r.cause != "":
		return r.cause
	case r.Err != nil:
		return redact.Cause(r.Err)
	default:
		return "status " + strconv.Itoa(r.Status)
	}
}

// inherit lets an earlier attempt's failure stand if the retry r was refused or
// given too little time. The call has failed, and the vendor is why.
func (r *Result) inherit(earlier *Result) {
	if r.Outcome == breaker.Neither && earlier.Outcome == breaker.Failure && (Refusal(r.Err) || redact.IsTimeout(r.Err)) {
		r.Outcome, r.Timeout, r.cause = breaker.Failure, earlier.Timeout, earlier.Cause()
	}
}

// Blame judges an error from the call's work. callersTurn says that the work was
// waiting for the caller, not the vendor. The result's Err is what the caller
// should see.
func (c *Call) Blame(err error, callersTurn bool) Result {
	r := Result{Err: err, Outcome: breaker.Neither}
	if Refusal(err) {
		return r
	}
	if limit := c.Passed(); limit != nil {
		hurried := c.startedBlind() || (c.Overrides.Total > 0 && !c.wasFair())
		r.Err = &scope.TimeoutError{Limit: *limit, Blameless: callersTurn || hurried, Err: err}
	} else if cancelled, late := c.callerLeft(); cancelled || (late && (callersTurn || !c.wasFair())) {
		return r
	}
	if timeout, ok := errors.AsType[*scope.TimeoutError](r.Err); ok && (timeout.Blameless || callersTurn) {
		return r
	}
	_, late := c.callerLeft()
	r.Outcome, r.Timeout = breaker.Failure, late || redact.IsTimeout(r.Err)
	return r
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

// wasFair reports whether the vendor has had fairTime. The margin lets a
// deadline of exactly that long, set just before the call, count.
func (c *Call) wasFair() bool {
	return time.Since(c.Start())-time.Duration(c.heldBack.Load()) >= fairTime-fairTime/100
}

// ContextError returns why ctx ended. It matches ctx.Err and a custom cause alike.
func ContextError(ctx context.Context) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}
