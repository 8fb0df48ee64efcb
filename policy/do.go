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
	var zero T
	switch {
	case !g.engine().Valid():
		return zero, engine.ErrNoGuard
	case ctx == nil || f == nil:
		return zero, errors.New("holdfast: Do needs a context and a function, and one is nil")
	}
	now := time.Now()
	ticket := g.engine().Enter(ctx, now)
	ticket.Bind("", now)
	if err := ticket.Admit(ctx, now); err != nil {
		return zero, err
	}

	j := &job[T]{f: f, tracer: g.engine().Tracer()}
	j.call.Begin(ctx, now, ticket)
	result := engine.Abandoned
	defer j.call.Finish(&result)
	j.call.Limit(j.call.TotalLimit())
	result = j.call.Run(j).Result
	return j.value, engine.MarkDelivery(result.Err, !j.call.HadEffect())
}

// A job is a plain function as the engine's Work.
type job[T any] struct {
	call   engine.Call
	f      func(context.Context) (T, error)
	tracer engine.Tracer
	value  T
}

func (j *job[T]) Try(ctx context.Context) (v engine.Verdict) {
	if ctx.Err() != nil {
		return engine.Verdict{Result: j.call.Blame(engine.ContextError(ctx), true), NoEffect: true}
	}
	if j.tracer != nil {
		attempt, _ := engine.AttemptIn(ctx)
		var end func(engine.Result)
		ctx, end = j.tracer.Attempt(ctx, attempt)
		v.Result = engine.Abandoned
		defer func() { end(v.Result) }()
	}
	return judge(&j.call, j.attempt(ctx))
}

func (j *job[T]) attempt(ctx context.Context) (err error) {
	limit := &j.call.Settings.Attempt
	if limit.After == 0 {
		j.value, err = j.f(ctx)
		return err
	}
	var bounded scope.Context
	bounded.Init(ctx, time.Now())
	defer bounded.Release()
	bounded.Limit(limit)
	j.value, err = j.f(&bounded)
	return bounded.Explain(err)
}

func (j *job[T]) Rewind(context.Context) bool { return true }

// judge gives the verdict on what a plain function returned.
func judge(call *engine.Call, err error) engine.Verdict {
	if err == nil {
		return engine.Verdict{Result: engine.Result{Outcome: breaker.Success, Confirmed: true}}
	}
	mark := markOf(err)
	if mark == expected {
		return engine.Verdict{Result: engine.Result{Outcome: breaker.Success, Err: err}}
	}
	return engine.Verdict{
		Result: call.Blame(err, false),
		Retry:  mark == retryable || (mark == unmarked && call.Settings.Retry.AllErrors),
	}
}
