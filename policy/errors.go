package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/scope"
)

var (
	// ErrOpen matches the refusal of an open circuit, an [*OpenError].
	ErrOpen = engine.ErrOpen
	// ErrTimeout matches the end of any [Timeout]. Those errors also match
	// context.DeadlineExceeded, and their Timeout method reports true.
	ErrTimeout = scope.ErrTimeout
)

// An OpenError is the refusal of an open circuit. It has no Timeout or Temporary
// method, so SDKs do not repeat it. Callers share one, and must not change it.
type OpenError struct {
	Name    string // the policy's
	Circuit string // the key; empty for a guard's only circuit
	// Until is when the circuit next lets a call through. It is zero if the
	// circuit was forced open, or is waiting for a probe.
	Until time.Time
}

func (e *OpenError) Error() string {
	text := fmt.Sprintf("holdfast: %q: circuit", e.Name)
	if e.Circuit != "" {
		text += fmt.Sprintf(" %q", e.Circuit)
	}
	if e.Until.IsZero() {
		return text + " open"
	}
	return text + " open until " + e.Until.Format(time.RFC3339)
}

// Unwrap returns [ErrOpen].
func (e *OpenError) Unwrap() error { return ErrOpen }

// NotSent reports whether the call that returned err cannot have taken effect,
// so that it is safe to queue and send again. False means that it may have.
// Once [Do] has run its function, the answer for its error is false.
func NotSent(err error) bool { return engine.NotSent(err) }

type mark uint8

const (
	unmarked mark = iota
	retryable
	permanent
	expected
)

type markedError struct {
	error
	mark mark
}

func (e *markedError) Unwrap() error { return e.error }

// Retryable marks err as a failure after which [Do] may run the function again.
// Like the other marks it keeps err's text, unwraps to err, and leaves nil as
// nil. The outermost mark decides.
func Retryable(err error) error { return withMark(err, retryable) }

// Permanent marks err as a failure that [Do] never repeats.
func Permanent(err error) error { return withMark(err, permanent) }

// Expected marks err as an answer from a healthy dependency, such as "not
// found". [Do] returns it without a retry, and counts a success.
func Expected(err error) error { return withMark(err, expected) }

func withMark(err error, m mark) error {
	if err == nil {
		return nil
	}
	return &markedError{error: err, mark: m}
}

func markOf(err error) mark {
	if marked, ok := errors.AsType[*markedError](err); ok {
		return marked.mark
	}
	return unmarked
}
