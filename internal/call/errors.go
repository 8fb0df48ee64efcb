package call

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/holdfast/holdfast/internal/redact"
)

var (
	// ErrOpen is matched by the refusal of an open circuit.
	ErrOpen = Refuse(redact.Plain("holdfast: circuit open"))
	// ErrLimit is matched by the refusal of a limit.
	ErrLimit = Refuse(redact.Plain("holdfast: limit reached"))
	// ErrHeld is matched by the error of a call that waited in vain for a vendor that was down.
	ErrHeld = Refuse(redact.Plain("holdfast: the vendor is down"))
	// ErrShutdown is the error of a call whose wait was ended by a shutdown.
	ErrShutdown = Refuse(redact.Plain("holdfast: shutting down, so the call did not wait to be sent"))
)

// ErrNoGuard is returned for a guard that is nil or was declared as a zero value.
var ErrNoGuard = errors.New("holdfast: the guard is nil or did not come from policy.NewGuard")

type refusal struct{ error }

// Refuse returns cause as a refusal to send: no fault of the vendor's, and without effect.
func Refuse(cause error) error { return MarkDelivery(refusal{cause}, true) }

func (e refusal) Unwrap() error { return e.error }

// RetryableError is what aws-sdk-go-v2 asks before it repeats a request.
func (refusal) RetryableError() bool { return false }

// AsksForRetry reports whether err has the mark of policy.Retryable or policy.Throttled,
// and the least wait that the mark names.
func AsksForRetry(err error) (retry bool, after time.Duration) {
	var marked interface{ AsksForRetry() (bool, time.Duration) }
	if !errors.As(err, &marked) {
		return false, 0
	}
	return marked.AsksForRetry()
}

// Refusal reports whether err is a refusal to send, by the kit or by a user's layer.
func Refusal(err error) bool {
	return errors.As(err, new(refusal))
}

// NotBefore returns the time before which a refusal says not to try again, or zero. Package policy,
// which has their types, sets it.
var NotBefore func(err error) time.Time

// deliveryError says whether the call that ended in err can have taken effect.
type deliveryError struct {
	err    error
	unsent bool
}

func (e *deliveryError) Error() string { return e.err.Error() }
func (e *deliveryError) Unwrap() error { return e.err }

// Timeout and Temporary are passed on because url.Error does not unwrap.
func (e *deliveryError) Timeout() bool {
	t, ok := e.err.(interface{ Timeout() bool })
	return ok && t.Timeout()
}

func (e *deliveryError) Temporary() bool {
	t, ok := e.err.(interface{ Temporary() bool })
	return ok && t.Temporary()
}

// Delivery returns what the outermost mark in err says of whether its call was sent.
// Joined errors are unsent only if all are.
func Delivery(err error) (unsent, known bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		switch e := err.(type) { //nolint:errorlint // the order of the walk matters
		case *deliveryError:
			return e.unsent, true
		case interface{ Unwrap() []error }:
			unsent = true
			for _, part := range e.Unwrap() {
				partUnsent, partKnown := Delivery(part)
				unsent, known = unsent && partUnsent, known || partKnown
			}
			return unsent && known, known
		}
	}
	return false, false
}

// NotSent reports whether err says that its call had no effect.
func NotSent(err error) bool {
	unsent, _ := Delivery(err)
	return unsent
}

// MarkSent returns err such that Delivery knows that its call may have taken effect.
func MarkSent(err error) error { return &deliveryError{err: err} }

// MarkDelivery returns err such that NotSent reports unsent for it.
func MarkDelivery(err error, unsent bool) error {
	if err == nil || NotSent(err) == unsent {
		return err
	}
	return &deliveryError{err: err, unsent: unsent}
}

// FallbackError returns the error of a call whose fallback, run for cause, failed
// with err. An err that merely wraps cause cannot borrow its word that nothing
// was sent: the fallback may have sent something since.
func FallbackError(cause, err error) error {
	if Declined(cause, err) {
		return cause
	}
	failure := &fallbackError{deliveryError: deliveryError{err: err}, mayHaveSent: true}
	if !errors.Is(err, cause) {
		failure.err = fmt.Errorf("%w; the fallback failed too: %w", cause, err)
		failure.unsent = NotSent(cause) && NotSent(err)
		failure.mayHaveSent = FallbackMayHaveSent(cause) || !NotSent(err)
	}
	return failure
}

// Comparable returns err in a form that is known again when a fallback returns it.
func Comparable(err error) error {
	if err == nil || reflect.ValueOf(err).Comparable() {
		return err
	}
	return &deliveryError{err: err, unsent: NotSent(err)}
}

// Declined reports whether a fallback's err is its cause itself, which must be Comparable.
func Declined(cause, err error) bool { return errors.Is(err, cause) && errors.Is(cause, err) }

type fallbackError struct {
	deliveryError      // which speaks for the call's own attempts too
	mayHaveSent   bool // this fallback, or one before it
}

func (e *fallbackError) Unwrap() error { return &e.deliveryError }

// Timeout looks through the joined errors, which url.Error does not.
func (e *fallbackError) Timeout() bool { return errors.Is(e.err, context.DeadlineExceeded) }

// FallbackMayHaveSent reports whether err is that of a fallback whose request may have taken effect.
func FallbackMayHaveSent(err error) bool {
	failure, ok := errors.AsType[*fallbackError](err)
	return ok && failure.mayHaveSent
}

// ContextError returns why ctx ended. It matches ctx.Err and a custom cause alike.
func ContextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) || errors.Is(cause, ErrTimeout) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
