package policy

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/scope"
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
	case g.engine() == nil:
		return value, false, engine.ErrNoGuard
	case ctx == nil || f == nil:
		return value, false, errors.New("holdfast: Do needs a context and a function, and one is nil")
	}
	request := engine.Request{Now: time.Now(), Traits: engine.Traits{
		Stages: engine.AllStages, Overrides: engine.OverridesIn(ctx), Enclosing: engine.AttemptIn(ctx), Function: true,
	}}
	var admission engine.Admission
	subject := engine.Subject{Label: func() engine.Label { return labelOf(admission.Overrides) }, RouteName: func() string { return "" }}
	if err = g.engine().Start(ctx, &request, &subject, &admission); err != nil {
		defer func() { admission.CloseRefused(&request, fellBack, err) }()
	} else {
		j := &job[T]{f: f, fallback: fallback}
		j.call.Begin(ctx, &j.root, request.Now, &admission, j)
		defer func() { j.call.Close(fellBack, err) }()
		if value, err = j.run(); j.fellBack && j.otherErr == nil {
			return j.other, true, nil
		} else if j.fellBack {
			return value, false, spendMark(j.otherErr, admission.Nested())
		}
	}
	if err == nil {
		return value, false, nil
	}
	defer func() { err = spendMark(err, admission.Nested()) }()
	other, err := fallBack(ctx, &admission, fallback, err)
	if err != nil {
		return value, false, err
	}
	return other, true, nil
}

// fallBack runs fallback, which may be nil, if cause calls for it. The error is nil only if it answered.
func fallBack[T any](ctx context.Context, a *engine.Admission, fallback func(context.Context, error) (T, error), cause error) (value T, err error) {
	if fallback == nil || a.Settings.Observe {
		return value, cause
	}
	ctx = a.FallbackContext(ctx)
	if mark, _ := markOf(cause); ctx == nil || mark == expected {
		return value, cause
	}
	if value, err = within(ctx, a.TotalTimeout(), func(ctx context.Context) (T, error) { return fallback(ctx, cause) }); err != nil {
		return value, engine.FallbackError(cause, err)
	}
	a.CountFallback()
	return value, nil
}

// within runs f under one timeout, which may be off.
func within[T any](ctx context.Context, timeout *scope.Timeout, f func(context.Context) (T, error)) (T, error) {
	if timeout.After == 0 {
		return f(ctx)
	}
	var bounded scope.Root
	bounded.Begin(ctx, time.Now(), timeout, 0)
	defer bounded.Release()
	value, err := f(&bounded)
	return value, bounded.Passed().Explain(err)
}
