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
	request := engine.Request{Now: time.Now(), Stages: engine.AllStages, Enclosing: engine.AttemptIn(ctx), Function: true}
	var admission engine.Admission
	if err = g.engine().Start(ctx, request, &admission); err == nil {
		j := &job[T]{f: f}
		j.call.Begin(ctx, &admission, j)
		value, err = j.run()
	}
	if err == nil {
		return value, false, nil
	}
	defer func() { err = spendMark(err, admission.Nested()) }()
	if fallback == nil {
		return value, false, err
	}
	ctx = admission.FallbackContext(ctx)
	if mark, _ := markOf(err); ctx == nil || mark == expected {
		return value, false, err
	}
	cause := err
	other, err := within(ctx, admission.TotalTimeout(), func(ctx context.Context) (T, error) { return fallback(ctx, cause) })
	if err != nil {
		return value, false, engine.FallbackError(cause, err)
	}
	admission.CountFallback()
	return other, true, nil
}

// within runs f under one timeout, which may be off.
func within[T any](ctx context.Context, timeout *scope.Timeout, f func(context.Context) (T, error)) (T, error) {
	if timeout.After == 0 {
		return f(ctx)
	}
	var bounded scope.Context
	bounded.Init(ctx, time.Now())
	defer bounded.Release()
	bounded.SetTimeout(timeout, 0)
	value, err := f(&bounded)
	return value, bounded.Explain(err)
}

// A job is a plain function as the engine's Work.
type job[T any] struct {
	call  engine.Call
	f     func(context.Context) (T, error)
	first engine.Attempt
	next  *engine.Attempt
	value T
}

func (j *job[T]) run() (T, error) {
	result := engine.Abandoned
	defer j.call.Finish(&result)
	result = j.call.Run().Result
	return j.value, engine.MarkDelivery(result.Err, !j.call.HadEffect())
}

func (j *job[T]) NextAttempt() *engine.Attempt {
	if j.next == nil {
		j.next = &j.first
	} else {
		j.next = new(engine.Attempt)
	}
	return j.next
}

func (j *job[T]) Try() engine.Verdict {
	a := j.next
	j.call.Keep(a)
	var err error
	j.value, err = j.f(a.Begin())
	a.Answered()
	v := judge(a, err)
	a.End(&v)
	return v
}

// judge gives the verdict on what a plain function returned.
func judge(a *engine.Attempt, err error) engine.Verdict {
	if err == nil {
		return engine.Verdict{Result: engine.Result{Confirmed: true}}
	}
	mark, after := markOf(err)
	v := engine.Verdict{Result: engine.Result{Err: err}, Transient: mark.repeats(), Repeatable: true, After: after}
	switch mark {
	case expected:
	case throttled, stillThrottled:
		v.Fault = engine.Throttled
	default:
		if v.Result = a.Blame(err, engine.Evidence{}); v.Fault.Failed() && mark != retryable {
			v.Fault = engine.Vendor
		}
		v.Transient = v.Transient || (mark == unmarked && a.Call().Settings.Retry.AllErrors)
	}
	return v
}
