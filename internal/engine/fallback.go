package engine

import (
	"context"
	"errors"
	"fmt"
)

type fallbackKey struct{ guard *Guard }

// FallbackContext returns the context for a fallback of a call made under ctx.
// It returns nil if none should run: the caller has gone, or the call was itself
// made by one of this guard's fallbacks.
func (t *Ticket) FallbackContext(ctx context.Context) context.Context {
	key := fallbackKey{t.guard}
	if ctx.Err() != nil || ctx.Value(key) != nil {
		return nil
	}
	return context.WithValue(ctx, key, true)
}

// CountFallback counts an answer that a fallback gave.
func (t *Ticket) CountFallback() { t.circuit.count(Fallbacks) }

// FallbackError joins the error of a fallback to the one that it ran for, unless
// it holds that already.
func FallbackError(cause, err error) error {
	if errors.Is(err, cause) {
		return err
	}
	return MarkDelivery(fmt.Errorf("%w; the fallback failed too: %w", cause, err), NotSent(cause) && NotSent(err))
}
