package policy

import "time"

type mark uint8

const (
	unmarked mark = iota
	retryable
	permanent
	expected
	throttled
	stillThrottled // after a nested Do has made its retries
)

type markedError struct {
	error
	mark  mark
	after time.Duration
}

func (e *markedError) Unwrap() error { return e.error }

// AsksForRetry lets a transport read the mark on the error of its Sign rule.
func (e *markedError) AsksForRetry() (bool, time.Duration) { return e.mark.repeats(), e.after }

// Retryable marks err as a failure after which [Do] may run the function again.
// Like the other marks it keeps err's text, unwraps to err, and leaves nil as
// nil. The outermost mark decides, and joined errors are repeated, or expected, only
// if all of them are.
//
// A mark affects only the innermost Do. An outer Do does not repeat its own function
// because of it.
func Retryable(err error) error { return withMark(err, retryable, 0) }

// Permanent marks err as a failure that [Do] never repeats.
func Permanent(err error) error { return withMark(err, permanent, 0) }

// Expected marks err as an answer from a healthy dependency, such as "not
// found". [Do] returns it without a retry, and counts a success.
func Expected(err error) error { return withMark(err, expected, 0) }

// Throttled marks err as "too many, and nothing was done", like an HTTP 429. [Do]
// retries no sooner than after, counts no failure, and lets the [Limit] adapt.
func Throttled(err error, after time.Duration) error { return withMark(err, throttled, max(after, 0)) }

func withMark(err error, m mark, after time.Duration) error {
	if err == nil {
		return nil
	}
	return &markedError{error: err, mark: m, after: after}
}

func markOf(err error) (m mark, after time.Duration) {
	switch e := err.(type) { //nolint:errorlint // the order of the walk matters
	case *markedError:
		return e.mark, e.after
	case interface{ Unwrap() error }:
		return markOf(e.Unwrap())
	case interface{ Unwrap() []error }:
		for i, part := range e.Unwrap() {
			other, otherAfter := markOf(part)
			if i == 0 {
				m = other
			}
			m, after = m.join(other), max(after, otherAfter)
		}
	}
	return m, after
}

func (m mark) repeats() bool { return m == retryable || m == throttled }

func (m mark) join(other mark) mark {
	switch {
	case m == other:
		return m
	case m == permanent || other == permanent:
		return permanent
	case m.repeats() && other.repeats():
		return retryable
	default:
		return unmarked
	}
}

// spendMark returns err as it leaves a Do. If that was nested in a call on the
// same guard, which does the counting for both, the mark still says how err counts.
func spendMark(err error, nested bool) error {
	switch m, _ := markOf(err); {
	case m == unmarked || m == permanent || (nested && !m.repeats()):
		return err
	case nested && m == throttled:
		return withMark(err, stillThrottled, 0)
	default:
		return withMark(err, unmarked, 0)
	}
}
