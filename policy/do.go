package policy

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/stage"
)

// Do runs f under g, on the calling goroutine, and returns what its last attempt
// returned. A timeout cancels f's context, which f must heed; the context also
// ends when Do returns.
//
// Do cannot know that f is safe to repeat, so it repeats only errors marked
// [Retryable], unless the policy sets Retry.AllErrors. Any error but a
// cancellation, a refusal or an [Expected] one counts as a failure. Calls that f
// makes on the same guard, with the context that it was given, count as part of
// this one.
func Do[T any](ctx context.Context, g *Guard, f func(context.Context) (T, error)) (T, error) {
	value, _, err := DoWithFallback(ctx, g, f, nil)
	return value, err
}

// DoWithFallback is [Do], but runs fallback if the call is refused or finally fails, unless
// ctx has ended or the error is [Expected]. fallback gets the cause, and a total timeout of
// its own. The failure still counts. fellBack reports that the value is fallback's. To
// decline, fallback returns the cause, which leaves the call's own result in place. While
// Retry.Hold is holding calls, fallback runs at once, and the call waits only if it declines.
func DoWithFallback[T any](
	ctx context.Context, g *Guard,
	f func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (value T, fellBack bool, err error) {
	switch {
	case g.inner() == nil:
		return value, false, call.ErrNoGuard
	case ctx == nil || f == nil:
		return value, false, errors.New("holdfast: Do needs a context and a function, and one is nil")
	}
	j := &job[T]{f: f, fallback: fallback}
	c := j.record.Begin(ctx, stage.Start{Guard: g.inner(), Work: j, Outer: stage.AttemptIn(ctx), Function: true}).WithCircuit(ctx, "", nil)
	stages := acting
	if c.Settings.Observe {
		stages = observing
	}
	r := c.Run(ctx, stages)
	switch {
	case r.FellBack && r.Err == nil:
		return j.other, true, nil
	case r.FellBack:
		return j.value, false, spendMark(r.Err, c.Nested())
	default:
		return j.value, false, spendMark(call.MarkDelivery(r.Err, r.NoEffect), c.Nested())
	}
}

// The stages of a function are those of a request, outermost first.
var (
	acting    = stage.Chain(attempt, fallBack, stage.Breaker, stage.Timeout, stage.Retry, stage.Hold, stage.Limit, stage.AttemptTimeout)
	observing = stage.Chain(attempt, stage.ObserveBreaker, stage.ObserveTimeout, stage.ObserveRetry, stage.ObserveLimit)
)
