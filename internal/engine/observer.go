package engine

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// This file is the one place that hears of every attempt, wait and ending. It writes the
// call's Record, from which come reports, the dashboard's failures and the debug log, and
// it passes the same facts to the guard's Observer.

// AttemptInfo describes one try at a call.
type AttemptInfo struct {
	Guard    string
	Circuit  string
	Route    string        // the pattern of the policy's route, or empty
	Resend   int           // how many attempts went before
	Wait     time.Duration // the pause before this one
	Hedge    bool          // it races the one before
	Function bool          // it runs a plain function, and is not an HTTP request
	Observed bool          // the guard is only observing
}

// An Observer sees the attempts of a guard's functions, and all that happens between the
// attempts of any call. A layer can see those of a request.
type Observer interface {
	// Began returns the context that the attempt runs under, made from ctx, and a
	// function that takes its result. The function may be nil.
	Began(ctx context.Context, a AttemptInfo) (context.Context, func(Result))
	// Waited notes a wait that is over.
	Waited(ctx context.Context, a AttemptInfo, wait Step)
	// Refused notes a call or an attempt that the kit turned away.
	Refused(ctx context.Context, a AttemptInfo, err error)
	// Stopped notes why a call that made attempts made no more, though the last failed.
	Stopped(ctx context.Context, a AttemptInfo, why Stop)
}

// A Subject says what a call is, if anything has to know. Its functions are seldom called.
type Subject struct {
	Label     func() Label
	RouteName func() string
}

func (a *Admission) newRecord(began time.Time, route string) *record {
	return &record{Record: Record{
		Guard: a.guard.name, Circuit: a.circuit.key, Route: cmp.Or(a.Settings.Route, route), Began: began.Add(-a.Used), Observed: a.Settings.Observe,
	}}
}

// noteRefusal notes a call that its circuit did not admit. CloseRefused ends the record.
func (a *Admission) noteRefusal(ctx context.Context, r *Request, s *Subject, err error) {
	if a.Overrides.Report == nil && !a.guard.owner.Debugging(ctx) {
		return
	}
	r.refusal = a.newRecord(r.Now, s.RouteName())
	r.refusal.end(r.Now, &Result{Err: err, Fault: Ours}, a.guard.owner)
	r.refusal.Stop = CircuitOpen
	a.Overrides.Report.add(r.refusal)
}

// CloseRefused ends the story of a call that Start refused. err is what its caller gets, after any fallback.
func (a *Admission) CloseRefused(r *Request, fellBack bool, err error) {
	if r.refusal != nil {
		r.refusal.edit(func(rec *Record) { rec.noteFallback(fellBack, err) })
		if a.guard.owner.Debugging(context.Background()) {
			a.guard.owner.Debug(r.refusal.snapshot())
		}
	}
}

// root returns the outermost call of the same request, which keeps the record for all.
func (c *Call) root() *Call {
	for c.Continues && c.Enclosing.call.guard == c.guard && c.Enclosing.call.circuit != nil {
		c = c.Enclosing.call
	}
	return c
}

// beginRecord starts the record of a call that needs one from the start.
func (c *Call) beginRecord() {
	switch root := c.root(); {
	case root != c:
		if c.Judges() {
			root.judgedBelow.Store(true)
		}
	case c.Hop != nil && c.circuit != nil:
		c.record.Store(c.Hop.call.recordNow())
		c.note(func(r *Record) { r.Ended = false })
	case c.Overrides.Report != nil:
		c.recordNow()
	}
}

// recordNow returns the call's record, making it if need be. It is nil for a call with no circuit.
func (c *Call) recordNow() *record {
	root := c.root()
	if root.record.Load() == nil && root.circuit != nil {
		if made := root.newRecord(root.Start(), root.Work.RouteName()); root.record.CompareAndSwap(nil, made) {
			root.Overrides.Report.add(made)
		}
	}
	return root.record.Load()
}

// note changes the call's record, making it if need be.
func (c *Call) note(change func(*Record)) {
	if rec := c.recordNow(); rec != nil {
		rec.edit(change)
	}
}

// tellsAttempts reports whether the call's attempts are the steps of its record.
func (c *Call) tellsAttempts() bool { return c.Judges() || (c.root() == c && !c.judgedBelow.Load()) }

// noteSending has rec count a as under way, unless it only reads.
func (a *Attempt) noteSending(rec *record) {
	if !a.call.Work.Reads() {
		rec.edit(func(*Record) { rec.sending++ })
		a.extras().sendingIn = rec
	}
}

// FunctionContext tells the Observer of a, and returns the context under which a function makes it.
func (a *Attempt) FunctionContext() (ctx context.Context) {
	if ctx = a; a.call.guard.observer != nil {
		ctx, a.extras().observed = a.call.guard.observer.Began(a, a.Info())
	}
	return ctx
}

// noteEnd adds to the record an attempt that is worth telling of.
func (a *Attempt) noteEnd(v *Verdict) {
	c := a.call
	if rec := a.extras().sendingIn; rec != nil {
		defer rec.edit(func(*Record) { rec.sending-- }) // last, so that its effect is never missing
	}
	if !c.tellsAttempts() || v.Unstarted {
		return
	}
	step, effect, reads := a.step(v), c.effectOf(v), c.Work.Reads()
	c.note(func(r *Record) {
		r.add(step)
		r.Reads = reads
		if r.Effect, r.Passing, r.Later = max(r.Effect, effect), v.Transient, (time.Time{}); v.After > 0 {
			r.Later = time.Now().Add(v.After)
		}
	})
}

func (a *Attempt) step(v *Verdict) Step {
	s := Step{Kind: AttemptStep, Began: a.Start(), Took: a.Age(), Status: v.Status, Cause: v.unseenCause(), After: v.After}
	if a.hedge {
		s.Kind = HedgeStep
	}
	return s
}

// effectOf says what one attempt did.
func (c *Call) effectOf(v *Verdict) Effect {
	// A 4xx shows that nothing was done, unless it is worth a retry: a 409 may mean that an earlier attempt is running.
	rejected := (v.Fault == Account && !c.Function) || (v.Succeeded() && !v.Transient && !v.Busy && !c.Function && (v.Rejected || v.Status/100 == 4))
	switch {
	case v.NoEffect, rejected, c.Work.Reads(), c.Function && v.Fault == Throttled:
		return NoEffect
	case v.Confirmed && v.Succeeded():
		return TookEffect
	default:
		return PerhapsEffect
	}
}

// NoteKey notes that the call's vendor honours its idempotency key for so long.
func (c *Call) NoteKey(lifetime time.Duration) {
	c.note(func(r *Record) { r.KeyLifetime = lifetime })
}

// noteWait notes a wait that began then, and is over.
func (c *Call) noteWait(kind StepKind, began time.Time, cause string) {
	step := Step{Kind: kind, Began: began, Took: time.Since(began), Cause: cause}
	if step.Took <= 0 {
		return
	}
	c.note(func(r *Record) { r.add(step) })
	if observer := c.guard.observer; observer != nil {
		observer.Waited(c, c.info(), step)
	}
}

// noteStop notes why a call that has not succeeded makes no further attempt.
func (c *Call) noteStop(why Stop) {
	c.note(func(r *Record) { r.Stop = why })
	if observer := c.guard.observer; observer != nil && c.attempts > 0 && why != NotTransient && why != Interrupted {
		observer.Stopped(c, c.info(), why)
	}
}

// noteResult notes how the call ended: at its response headers, and again if its body fails.
func (c *Call) noteResult(r *Result) {
	if c.root() != c || (r.Succeeded() && c.record.Load() == nil) {
		return
	}
	unrecorded, effect := c.record.Load() == nil, c.effectOf(&Verdict{Result: Result{Confirmed: true}})
	c.note(func(rec *Record) {
		if a := c.current.Load(); unrecorded && a != nil { // its one attempt was answered well
			rec.add(Step{Kind: AttemptStep, Began: a.Start(), Took: a.took, Status: r.Status})
			rec.Effect = effect
		}
		rec.end(time.Now(), r, c.guard.owner)
	})
}

func (r *Record) end(now time.Time, result *Result, owner Owner) {
	r.Ended, r.Took, r.Fault, r.Cause = true, now.Sub(r.Began), result.Fault, result.unseenCause()
	r.Status = result.Status
	if r.Rejected = result.Rejected || result.Status >= 400; result.Fault.Failed() && result.Err == nil {
		r.Effect = min(r.Effect, PerhapsEffect) // the body took back what the status had said
	}
	if result.Succeeded() && result.Confirmed {
		r.Stop = ""
	}
	// What the kit refused may well be taken later, and so may what ran out of time.
	r.Passing = r.Passing || Refusal(result.Err) || errors.Is(result.Err, context.DeadlineExceeded) || errors.Is(result.Err, context.Canceled)
	if later := owner.Later(result.Err); later.After(r.Later) {
		r.Later = later
	}
}

// noteFallback takes what the caller got in the end.
func (r *Record) noteFallback(fellBack bool, err error) {
	r.FellBack = fellBack
	if failure, ok := errors.AsType[*fallbackError](err); ok && !failure.unsent && !r.Reads {
		r.Effect = max(r.Effect, PerhapsEffect)
	}
}

// Close ends the story of a call, as its owner returns. err is what the caller gets, after any fallback.
func (c *Call) Close(fellBack bool, err error) {
	rec := c.record.Load()
	if c.closed.Store(true); rec != nil {
		rec.edit(func(r *Record) { r.noteFallback(fellBack, err) })
		c.tell(rec)
	}
}

// tell passes a record to the debug log and the dashboard, if it has anything to tell.
func (c *Call) tell(rec *record) {
	var failed, eventful bool
	rec.edit(func(r *Record) {
		failed, eventful = r.Fault.Failed() || r.Fault == Throttled, r.Fault != NoFault || len(r.Steps) > 1 || len(r.Would) > 0
	})
	if failed {
		c.circuit.history.failed(rec)
	}
	if eventful && c.guard.owner.Debugging(c.Parent()) {
		c.guard.owner.Debug(rec.snapshot())
	}
}
