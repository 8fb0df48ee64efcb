package policy

import (
	"errors"
	"time"
)

type mark uint8

const (
	unmarked mark = iota
	retryable
	permanent
	expected
	throttled
)

type markedError struct {
	error
	mark  mark
	after time.Duration
}

func (e *markedError) Unwrap() error { return e.error }

// Retryable marks err as a failure after which [Do] may run the function again.
// Like the other marks it keeps err's text, unwraps to err, and leaves nil as
// nil. The outermost mark decides.
func Retryable(err error) error { return withMark(err, retryable, 0) }

// Permanent marks err as a failure that [Do] never repeats.
func Permanent(err error) error { return withMark(err, permanent, 0) }

// Expected marks err as an answer from a healthy dependency, such as "not
// found". [Do] returns it without a retry, and counts a success.
func Expected(err error) error { return withMark(err, expected, 0) }

// Throttled marks err as "too many, and nothing was done", like an HTTP 429. [Do]
// retries no sooner than after, counts no failure, and lets the [Limit] adapt.
func Throttled(err error, after time.Duration) error { return withMark(err, throttled, after) }

func withMark(err error, m mark, after time.Duration) error {
	if err == nil {
		return nil
	}
	return &markedError{error: err, mark: m, after: after}
}

func markOf(err error) (mark, time.Duration) {
	if marked, ok := errors.AsType[*markedError](err); ok {
		return marked.mark, marked.after
	}
	return unmarked, 0
}
