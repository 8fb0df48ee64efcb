package policy

import (
	"cmp"
	"context"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/scope"
)

// A job is a plain function as the engine's Work.
type job[T any] struct {
	call  engine.Call
	f     func(context.Context) (T, error)
	root  scope.Root
	first try
	next  *engine.Attempt
	value T
	err   error // of the latest attempt

	fallback func(context.Context, error) (T, error) // nil once it has been tried in place of a hold
	fellBack bool
	other    T // what it returned
	otherErr error
}

// A try is an attempt, and the memory for its context.
type try struct {
	engine.Attempt
	ctx scope.Context
}

func (j *job[T]) run() (T, error) {
	result := &engine.Abandoned
	defer func() { j.call.Finish(result) }()
	if result = &j.call.Run().Result; result.Err == nil {
		return j.value, nil
	}
	return j.value, engine.MarkDelivery(result.Err, !j.call.HadEffect())
}

func (j *job[T]) NextAttempt() *engine.Attempt {
	t := &j.first
	if j.next != nil {
		t = new(try)
	}
	t.Context, j.next = &t.ctx, &t.Attempt
	return j.next
}

func (j *job[T]) Try() *engine.Verdict {
	a, panicking := j.next, true
	defer func() {
		if panicking {
			a.Abandon()
		}
	}()
	j.call.Keep(a)
	a.Begin()
	a.NoteUnanswered()
	j.value, j.err = j.f(a.FunctionContext())
	a.LiftTimeout()
	a.Answered()
	v := &succeeded
	if j.err != nil {
		v = judge(a, j.err)
	}
	a.End(v)
	panicking = false
	return v
}

func (j *job[T]) Label() engine.Label { return labelOf(j.call.Overrides) }

func labelOf(o *engine.Overrides) engine.Label {
	if o.Tenant == "" {
		return engine.Label{}
	}
	return engine.Label{Credential: engine.TenantHash(o.Tenant)}
}

func (j *job[T]) RouteName() string { return "" }

func (j *job[T]) Reads() bool { return false }

// Repeatable is true once the function has returned an error that says so.
func (j *job[T]) Repeatable() bool { return j.err != nil }

func (j *job[T]) FallBack(held error) bool {
	fallback := j.fallback
	j.fallback = nil
	cause := engine.MarkDelivery(cmp.Or(j.err, held), !j.call.HadEffect())
	j.other, j.otherErr = fallBack(j.call.Parent(), &j.call.Admission, fallback, cause)
	j.fellBack = !engine.Declined(cause, j.otherErr)
	return j.fellBack
}

var succeeded = engine.Verdict{Result: engine.Result{Confirmed: true}}

// judge gives the verdict on the error of a plain function.
func judge(a *engine.Attempt, err error) *engine.Verdict {
	mark, after := markOf(err)
	v := &engine.Verdict{Result: engine.Result{Err: err}, Transient: mark.repeats(), Repeatable: true, After: after}
	switch mark {
	case expected:
		v.Rejected = true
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
