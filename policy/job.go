package policy

import (
	"context"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/stage"
)

// A job is a plain function as the Work of a call, and its fallback as the Backup.
type job[T any] struct {
	record stage.Record

	f     func(context.Context) (T, error)
	value T // of the latest attempt

	fallback func(context.Context, error) (T, error) // may be nil
	other    T                                       // what that returned
}

// anyJob is a job of any type.
type anyJob interface {
	stage.Backup
	run(context.Context) error
	hasFallback() bool
}

func jobOf(c *stage.Call) anyJob {
	j, _ := c.Work.(anyJob)
	return j
}

func fallBack(ctx context.Context, c stage.Call, next stage.Next) call.Result {
	if j := jobOf(&c); j.hasFallback() {
		return stage.Fallback(ctx, c, next, j)
	}
	return next(ctx, c)
}

func attempt(ctx context.Context, c stage.Call) call.Result {
	return runAttempt(ctx, c, c.Guard.Observer(), jobOf(&c).run)
}

// runAttempt runs f once, as an attempt of c. observer may be nil.
func runAttempt(ctx context.Context, c stage.Call, observer call.Observer, f func(context.Context) error) call.Result {
	a, returned := new(stage.Attempt), false
	a.Begin(ctx, c)
	defer func() {
		if !returned {
			a.Abandon()
		}
	}()
	ctx = a
	if observer != nil {
		var ended func(*call.Result)
		ctx, ended = observer.Began(a, c.Info())
		a.OnAnswer(ended)
	}
	err := f(ctx)
	a.Answered()
	r := judge(a, err)
	a.Judged(&r)
	returned = true
	a.End(&r)
	return r
}

// judge gives the result of a plain function.
func judge(a *stage.Attempt, err error) call.Result {
	mark, after := markOf(err)
	r := call.Result{Err: err}
	switch {
	case err == nil:
		return call.Result{Confirmed: true}
	case mark == expected:
		r.Rejected = true
	case mark == throttled || mark == stillThrottled:
		r.Fault, r.Rejected = call.Throttled, mark == throttled // an inner call's throttle says nothing of what came before it
	default:
		r = a.Blame(err, call.Facts{})
	}
	if r.Fault.Failed() && mark != retryable {
		r.Fault = call.Vendor // only its mark can say that the error is the dependency's
	}
	r.Outage = mark.repeats() && r.Fault > call.Ours
	r.Transient = mark.repeats() || (mark == unmarked && a.Call.Settings.Retry.AllErrors)
	r.Harmless, r.After = true, after
	return r
}

func (j *job[T]) run(ctx context.Context) (err error) {
	j.value, err = j.f(ctx)
	return err
}

func (j *job[T]) hasFallback() bool { return j.fallback != nil }

func (j *job[T]) Traits(tenant uint64, _ bool) outage.Traits {
	return outage.Request{Credential: tenant}.Traits()
}
func (j *job[T]) RouteName() string                 { return "" }
func (j *job[T]) Shape() (outage.Shape, bool)       { return outage.Shape{}, false }
func (j *job[T]) Reads() bool                       { return false }
func (j *job[T]) WillRepeat()                       {}
func (j *job[T]) Repeatable(call.Repeat) bool       { return false } // only an error's mark can say so
func (j *job[T]) CanResend() bool                   { return true }
func (j *job[T]) CanOverlap(bool) bool              { return false }
func (j *job[T]) Beside(stage.Call) (float64, bool) { return 0, false }

func (j *job[T]) Cause(r *call.Result) error {
	if mark, _ := markOf(r.Err); mark == expected {
		return nil
	}
	return call.Comparable(call.MarkDelivery(r.Err, r.NoEffect))
}

func (j *job[T]) Answer(ctx context.Context, c stage.Call, cause error, _ bool) (call.Answer, error) {
	ctx = c.FallbackContext(ctx)
	if ctx == nil {
		return nil, cause
	}
	r := runAttempt(ctx, c.FallbackCall(ctx, j), nil, func(ctx context.Context) (err error) {
		j.other, err = j.fallback(ctx, cause)
		return err
	})
	if r.Err != nil {
		return nil, call.FallbackError(cause, r.Err)
	}
	return nil, nil
}
