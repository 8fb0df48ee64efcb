package scope

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrTimeout is matched by every TimeoutError.
var ErrTimeout = errors.New("holdfast: timeout")

// A Timeout is one of a guard's timeouts.
type Timeout struct {
	Guard string
	Kind  string        // total, attempt, first event, idle or stream
	After time.Duration // zero is no limit
}

// A TimeoutError reports that a Timeout passed.
type TimeoutError struct {
	Passed Timeout
	// Err is what the interrupted work returned, if anything.
	Err error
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

// Explain returns err as a TimeoutError, if t passed and caused it. t may be nil.
func (t *Timeout) Explain(err error) error {
	if t != nil && err != nil {
		return &TimeoutError{Passed: *t, Err: err}
	}
	return err
}
