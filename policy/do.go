package policy

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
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

// DoWithFallback is [Do], but runs fallback if the call is refused or finally
// fails, unless ctx has ended or the error is [Expected]. fallback gets the cause,
// and a total timeout of its own. The failure still counts. fellBack reports that
// the value is fallback's. To leave the call's own result in place, fallback
// returns the cause.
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
	now := time.Now()
	ticket := g.engine().Enter(ctx, now)
	ticket.Bind("", now)
	if err = ticket.Admit(ctx, now); err == nil {
		j := &job[T]{f: f, tracer: g.engine().Tracer()}
		j.call.Begin(ctx, now, &ticket)
		value, err = j.run()
	}
	if err == nil {
		return value, false, nil
	}
	defer func() { err = spendMark(err, ticket.Nested()) }()
	if fallback == nil {
		return value, false, err
	}
	ctx = ticket.FallbackContext(ctx)
	if mark, _ := markOf(err); ctx == nil || mark == expected {
		return value, false, err
	}
	cause := err
	other, err := within(ctx, ticket.TotalLimit(), func(ctx context.Context) (T, error) { return fallback(ctx, cause) })
	if err != nil {
		return value, false, engine.FallbackError(cause, err)
	}
	ticket.CountFallback()
	return other, true, nil
}

// within runs f under one timeout, which may be off.
func within[T any](ctx context.Context, limit *scope.Limit, f func(context.Context) (T, error)) (T, error) {
	if limit.After == 0 {
		return f(ctx)
	}
	var bounded scope.Context
	bounded.Init(ctx, time.Now())
	defer bounded.Release()
	bounded.Limit(limit)
	value, err := f(&bounded)
	return value, bounded.Explain(err)
}

// A job is a plain function as the engine's Work.
type job[T any] struct {
	call   engine.Call
	f      func(context.Context) (T, error)
	tracer engine.Tracer
	value  T
}

func (j *job[T]) run() (T, error) {
	result := engine.Abandoned
	defer j.call.Finish(&result)
	j.call.Limit(j.call.TotalLimit())
	result = j.call.Run(j).Result
	return j.value, engine.MarkDelivery(result.Err, !j.call.HadEffect())
}

func (j *job[T]) Try(ctx context.Context) engine.Verdict {
	if ctx.Err() != nil {
		return engine.Verdict{Result: j.call.Blame(engine.ContextError(ctx), true), NoEffect: true}
	}
	return j.call.Limited(ctx, func() engine.Verdict { return j.attempt(ctx) })
}

func (j *job[T]) attempt(ctx context.Context) (v engine.Verdict) {
	if j.tracer != nil {
		attempt, _ := engine.AttemptIn(ctx)
		var end func(engine.Result)
		ctx, end = j.tracer.Attempt(ctx, attempt)
		v.Result = engine.Abandoned
		defer func() { end(v.Result) }()
	}
	var err error
	j.value, err = within(ctx, &j.call.Settings.Attempt, j.f)
	return judge(&j.call, err)
}

func (j *job[T]) Rewind(context.Context) bool { return true }

// judge gives the verdict on what a plain function returned.
func judge(call *engine.Call, err error) engine.Verdict {
	if err == nil {
		return engine.Verdict{Result: engine.Result{Outcome: breaker.Success, Confirmed: true}}
	}
	switch mark, after := markOf(err); mark {
	case expected:
		return engine.Verdict{Result: engine.Result{Outcome: breaker.Success, Err: err}}
	case throttled, stillThrottled:
		return engine.Verdict{Result: engine.Result{Outcome: breaker.Neither, Err: err}, Retry: mark.repeats(), Throttled: true, After: after}
	default:
		retry := mark == retryable || (mark == unmarked && call.Settings.Retry.AllErrors)
		return engine.Verdict{Result: call.Blame(err, false), Retry: retry, After: after}
	}
}
