package stage

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

// This file is the one place that tells observers what happens: the call's story, from which come
// reports and the debug log; its circuit's history, for the dashboard; and the guard's Observer.

// Info describes the attempt that c stands for.
func (c *Call) Info() call.Info {
	info := call.Info{
		Guard: c.Guard.Name(), Circuit: c.Circuit.Key(), Route: c.Settings.Route, Function: c.Function, Observed: c.Settings.Observe,
	}
	if c.retry != nil {
		info.Resend, info.Hedge, info.Wait = c.retry.resend, c.retry.hedge, time.Since(c.retry.since)
	} else if outer := c.outerOnGuard(); outer != nil && outer.retry != nil {
		info.Resend = outer.retry.resend
	}
	return info
}

// tell returns the call's story, which it begins if there was nothing to tell before.
func (r *Record) tell() *trail.Story {
	if story := r.story.Load(); story != nil {
		return story
	}
	story := trail.NewStory(trail.Record{
		Guard: r.Guard.Name(), Circuit: r.circuit.Load().Key(), Route: cmp.Or(r.Settings.Route, r.RouteName()),
		Began: r.Began, Observed: r.Settings.Observe, Reads: r.work.Reads(),
	})
	first := r.story.CompareAndSwap(nil, story)
	if first && !r.ofFallback {
		for _, report := range r.Overrides.Reports {
			report.(*trail.Report).Add(story)
		}
	}
	return r.story.Load()
}

// reads reports whether the call changes nothing. A read that is billed does.
func (c *Call) reads() bool { return c.Work.Reads() && (c.series == nil || c.series.repeatable) }

// noteBilled corrects the story of a read that is not safe to repeat, before anything can send it.
func (c *Call) noteBilled() {
	if story := c.story.Load(); story != nil && c.Work.Reads() && !c.Work.Repeatable(c.Repeat) {
		story.Edit(func(rec *trail.Record) { rec.Reads = false })
	}
}

// noteDoubt notes that a fallback may have sent the request.
func (r *Record) noteDoubt() {
	if story := r.story.Load(); story != nil {
		story.Edit(func(rec *trail.Record) {
			if !rec.Reads {
				rec.Effect = max(rec.Effect, trail.PerhapsEffect)
			}
		})
	}
}

// NoteKey notes that the vendor honours the call's idempotency key for so long.
func (r *Record) NoteKey(lifetime time.Duration) {
	r.tell().Edit(func(rec *trail.Record) { rec.KeyLifetime = lifetime })
}

// noteAttempt notes the result of an attempt that began at the given age of the call.
func (c *Call) noteAttempt(began time.Duration, r *call.Result) {
	c.noteFailure(r)
	if r.Succeeded() && c.retry != nil && !c.retry.hedge {
		c.noteTrouble(true)
	}
	if r.Unsent || (r.Succeeded() && !r.Transient && !r.Redirect && c.story.Load() == nil) {
		return
	}
	step, reads := call.Step{Kind: call.AttemptStep, Began: c.Began.Add(began), Took: c.age() - began}, c.reads()
	if c.retry != nil && c.retry.hedge {
		step.Kind = call.HedgeStep
	}
	c.tell().Edit(func(rec *trail.Record) {
		rec.Reads = reads
		rec.AddAttempt(step, r, c.Function)
	})
}

// noteFailure notes the result of an attempt if that is the vendor's fault.
func (r *Record) noteFailure(result *call.Result) {
	if result.Fault > call.Ours {
		r.noteTrouble(false)
		r.circuit.Load().History.AttemptFailed(trail.Cause{Text: result.Cause(), Throttled: !result.Fault.Failed(), Last: time.Now(), Route: r.RouteName()})
	}
}

// noteWait notes a wait that began then, and is over.
func (c *Call) noteWait(ctx context.Context, kind call.StepKind, began time.Time, cause string) {
	step := call.Step{Kind: kind, Began: began, Took: time.Since(began), Cause: cause}
	if step.Took <= 0 {
		return
	}
	c.tell().Edit(func(rec *trail.Record) { rec.Add(step) })
	if observer := c.Guard.Observer(); observer != nil {
		observer.Waited(ctx, c.callInfo(), step)
	}
}

func (c *Call) callInfo() call.Info {
	whole := *c
	whole.retry = nil
	return whole.Info()
}

// refuse is the one way by which the kit turns a call or an attempt away.
func (c *Call) refuse(ctx context.Context, err error, why call.Stop) call.Result {
	if observer := c.Guard.Observer(); observer != nil {
		observer.Refused(ctx, c.callInfo(), err)
	}
	if story := c.story.Load(); story != nil { // the caller of a retry gets the result before it, and never sees err
		story.Edit(func(rec *trail.Record) { rec.PutOff(err) })
	}
	return call.Refused(err, why)
}

// noteStop notes that a call makes no further attempt, and raises GaveUp if the policy asks for that.
func (c *Call) noteStop(ctx context.Context, r *call.Result) {
	if observer := c.Guard.Observer(); observer != nil && !r.Unsent && r.Stop != call.NotTransient && r.Stop != call.Interrupted {
		observer.Stopped(ctx, c.callInfo(), r.Stop)
	}
	if !c.Settings.Retry.ReportGiveUp || r.Succeeded() || r.Stop == call.ShuttingDown || errors.Is(c.caller.Err(), context.Canceled) {
		return
	}
	for outer := c.outerOnGuard(); outer != nil; outer = outer.outerOnGuard() {
		if outer.series != nil {
			return // the outer call may yet succeed
		}
	}
	attempts := int(c.series.attempts.Load())
	c.Circuit.Publish(circuit.Event{Kind: circuit.GaveUp, Time: time.Now(), Cause: r.Cause(), Err: r.Err, Attempts: attempts})()
}

// noteResult notes how the call ended at its vendor, before any fallback.
func (r *Record) noteResult(result *call.Result) {
	plain := result.Succeeded() || (result.Stop == call.CircuitOpen && !r.Guard.Owner().Debugging(r.caller))
	if result.FellBack || (plain && r.story.Load() == nil) {
		return
	}
	r.tell().Edit(func(rec *trail.Record) { rec.End(result) })
}

// finish notes what the caller gets.
func (r *Record) finish(result *call.Result) {
	r.noteResult(result)
	answered := result.Succeeded() && !result.FellBack
	if !answered || (result.Stream && !result.Redirect) { // a stream may go on for hours
		r.countFate(result)
	}
	if story := r.story.Load(); story != nil {
		story.Edit(func(rec *trail.Record) { rec.FellBack = result.FellBack && result.Err == nil })
		if call.FallbackMayHaveSent(result.Err) {
			r.noteDoubt()
		}
	}
	r.publish(result)
	switch {
	case result.Redirect:
		r.awaitFollower()
	case answered:
		result.OnEnd(r.ended)
		r.noteUp(result)
	}
}

// ended notes the end of a call that was answered well, which its body may yet have spoilt.
func (r *Record) ended(final *call.Result) {
	if final.Succeeded() {
		r.noteSuccess()
	}
	r.noteFailure(final)
	r.countFate(final)
	if final.Succeeded() && !final.Rejected {
		return
	}
	if r.story.Load() == nil { // its one attempt was answered well
		step := call.Step{Kind: call.AttemptStep, Began: r.Began, Took: final.Took}
		r.tell().Edit(func(rec *trail.Record) {
			rec.AddAttempt(step, &call.Result{Status: final.Status, Confirmed: true}, false)
		})
	}
	r.noteResult(final)
	r.publish(final)
}

// publish passes a result to the attempt that the call was made from, and its story to the
// dashboard and the debug log, if it has anything to tell.
func (r *Record) publish(result *call.Result) {
	if r.Outer != nil && (r.Outer.Call.Guard == r.Guard || !r.Outer.Call.Function) {
		inner := *result
		if inner.FellBack {
			inner = call.Result{}
		}
		r.Outer.inner.Store(&inner)
	}
	story := r.story.Load()
	if story == nil {
		return
	}
	var failed, eventful bool
	story.Edit(func(rec *trail.Record) {
		failed, eventful = rec.Fault > call.Ours, rec.Fault != call.NoFault || len(rec.Steps) > 1 || len(rec.Would) > 0
	})
	if failed {
		r.circuit.Load().History.Failed(story)
	}
	if owner := r.Guard.Owner(); eventful && owner.Debugging(r.caller) {
		owner.Debug(story.Record())
	}
}
