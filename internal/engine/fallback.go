package engine

import (
	"context"
	"errors"
	"fmt"
)

type fallbackKey struct{ guard *Guard }

type callersRepeatKey struct{}

type fallbackContext struct {
	context.Context
	guard     *Guard
	said      Repeat
	overrides Overrides
}

func (c *fallbackContext) Value(key any) any {
	switch key {
	case fallbackKey{c.guard}:
		return true
	case callersRepeatKey{}:
		return c.said
	case overridesKey{}:
		return &c.overrides
	default:
		return c.Context.Value(key)
	}
}

// FallbackContext returns the context for a fallback of a call made under ctx.
// It returns nil if none should run: the caller has gone, or the call was itself
// made by one of this guard's fallbacks.
func (a *Admission) FallbackContext(ctx context.Context) context.Context {
	if ctx.Err() != nil || ctx.Value(fallbackKey{a.guard}) != nil {
		return nil
	}
	c := &fallbackContext{Context: ctx, guard: a.guard, overrides: *OverridesIn(ctx)}
	// The caller spoke of its own request, not of what a fallback sends elsewhere.
	if c.said = a.Repeat(); c.said != RepeatUnsafe {
		c.overrides.Repeat = nil
	}
	c.overrides.Circuit = nil
	return c
}

// CallersRepeat returns, under a FallbackContext, what was said of the call that failed.
func CallersRepeat(ctx context.Context) Repeat {
	said, _ := ctx.Value(callersRepeatKey{}).(Repeat)
	return said
}

// CountFallback counts an answer that a fallback gave.
func (a *Admission) CountFallback() { a.circuit.count(Fallbacks) }

// FallbackError returns the error of a call whose fallback, run for cause, failed
// with err. An err that merely wraps cause cannot borrow its word that nothing
// was sent: the fallback may have sent something since.
func FallbackError(cause, err error) error {
	if Declined(cause, err) {
		return cause
	}
	failure := &fallbackError{deliveryError{err: err}}
	if !errors.Is(err, cause) {
		failure.err = fmt.Errorf("%w; the fallback failed too: %w", cause, err)
		failure.unsent = NotSent(cause) && NotSent(err)
	}
	return failure
}

// Declined reports whether a fallback's err is its cause itself. Unlike ==,
// errors.Is is safe for every type.
func Declined(cause, err error) bool { return errors.Is(err, cause) && errors.Is(cause, err) }

type fallbackError struct{ deliveryError }

func (e *fallbackError) Unwrap() error { return &e.deliveryError }

// Timeout looks through the joined errors, which url.Error does not.
func (e *fallbackError) Timeout() bool { return errors.Is(e.err, context.DeadlineExceeded) }
