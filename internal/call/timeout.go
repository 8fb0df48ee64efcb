package call

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrTimeout is matched by every TimeoutError.
var ErrTimeout = errors.New("holdfast: timeout")

// Total is the Kind of the timeout for a whole call.
const Total = "total"

// A Timeout is one of a guard's timeouts.
type Timeout struct {
	Guard string
	Kind  string        // total, attempt, first event, idle or stream
	After time.Duration // zero is no limit
}

// A TimeoutError reports that a Timeout passed. It is also the cause of the context that this ends.
type TimeoutError struct {
	Passed Timeout
	Err    error // what the interrupted work returned, if that adds anything
}

func (e *TimeoutError) Error() string {
	text := fmt.Sprintf("holdfast: %q: %s timeout after %v", e.Passed.Guard, e.Passed.Kind, e.Passed.After)
	if e.Err != nil && !errors.Is(e.Err, context.DeadlineExceeded) {
		text += ": " + e.Err.Error()
	}
	return text
}

// Is matches ErrTimeout and context.DeadlineExceeded.
func (e *TimeoutError) Is(target error) bool {
	return target == ErrTimeout || target == context.DeadlineExceeded
}

func (e *TimeoutError) Unwrap() error { return e.Err }

// Timeout is what url.Error and net.Error ask.
func (e *TimeoutError) Timeout() bool { return true }

// Temporary completes net.Error. It is false because SDKs repeat temporary
// errors, and the request may have taken effect.
func (e *TimeoutError) Temporary() bool { return false }

// Redacted is what redact.Cause asks.
func (e *TimeoutError) Redacted() string { return e.Passed.Kind + " timeout" }

// Explain returns err, which e caused, as a TimeoutError.
func (e *TimeoutError) Explain(err error) error {
	if errors.Is(err, context.Canceled) {
		return e // a context made from the attempt's says that, though no one cancelled
	}
	return &TimeoutError{Passed: e.Passed, Err: err}
}
