package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/scope"
)

// An Attempt is one try at a call, and the context of that try.
type Attempt struct {
	scope.Context
	Resend int           // how many attempts went before
	wait   time.Duration // the pause before this one
	Queue  Queue         // may be nil

	call      *Call
	began     time.Duration // since the call did
	slot      slot
	hold      *holdPlace
	numbers   numbers
	link      unansweredLink
	timeout   *scope.Timeout // in place of the policy's; may be nil
	took      time.Duration  // until the vendor answered
	observed  func(Result)   // from the Observer; may be nil
	sendingIn *record        // that counts it as under way; may be nil

	running  bool
	isRetry  bool
	hedge    bool
	paid     bool // from the retry budget
	stuck    atomic.Bool
	answered atomic.Bool // set only under Observe
	timed    atomic.Bool // its latency has been taken, or is of no use

	// inner is the latest call made from this attempt, on any guard.
	inner atomic.Pointer[Call]
	// review is nil unless a layer below waits for the verdict.
	review atomic.Pointer[Review]

	// Time that passes on our side is not held against the vendor.
	ownWaits atomic.Int32 // under way now
	ownTime  atomic.Int64 // spent in those that are over
	progress atomic.Int64 // since the start, when a body last moved
}

type attemptKey struct{}

// AttemptIn returns the running attempt that ctx belongs to, or nil.
func AttemptIn(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	for a != nil && a.call.finished.Load() {
		a = a.call.Enclosing
	}
	return a
}

// Value implements context.Context. Nested calls and tracing find the attempt by it.
func (a *Attempt) Value(key any) any {
	if _, ok := key.(attemptKey); ok {
		return a
	}
	return a.Context.Value(key)
}

// on returns the nearest running attempt on g, of a and those that enclose it, or nil.
func (a *Attempt) on(g *Guard) *Attempt {
	for a != nil && (a.call.guard != g || a.call.finished.Load()) {
		a = a.call.Enclosing
	}
	return a
}

// Info describes a.
func (a *Attempt) Info() AttemptInfo {
	info := a.call.info()
	info.Resend, info.Wait, info.Hedge = a.Resend, a.wait, a.hedge
	if outer := a.call.outer; outer != nil && info.Circuit == "" {
		info.Circuit = outer.Info().Circuit
	}
	return info
}

// Call returns the call that a belongs to.
func (a *Attempt) Call() *Call { return a.call }

// Inner returns the latest call that was made from a, or nil.
func (a *Attempt) Inner() *Call { return a.inner.Load() }

// Start returns when a began.
func (a *Attempt) Start() time.Time { return a.call.at(a.began) }

// Began returns the age of a's call when a began.
func (a *Attempt) Began() time.Duration { return a.began }

// Age returns the time since a began.
func (a *Attempt) Age() time.Duration { return a.Elapsed() - a.began }

// SetAlarm has alarm rung once a is so old, in place of any other alarm of its call.
func (a *Attempt) SetAlarm(alarm scope.Alarm, age time.Duration) {
	a.call.SetAlarm(alarm, a.began, age)
}

// Begin starts an attempt that its call has let go.
func (a *Attempt) Begin() {
	c := a.call
	if a.timeout != nil {
		a.SetTimeout(a.timeout)
	} else if c.Settings.Attempt.After > 0 && c.Stages.Has(AttemptTimeoutStage) {
		a.SetTimeout(&c.Settings.Attempt)
	}
	if a.running = true; c.Settings.Observe {
		c.imagineStart(a)
	}
	if c.circuit != nil {
		c.circuit.list(a)
	}
	if rec := c.root().record.Load(); rec != nil {
		a.noteSending(rec)
	}
}

// Answered lifts the attempt's timeout, which ends at the response headers. It
// reports false if that has passed already, so that the body cannot be read.
func (a *Attempt) Answered() bool {
	a.unlist()
	return a.LiftTimeout()
}

// End takes the verdict on an attempt that has been Answered. Everything that learns from
// attempts does so here. Only the first verdict counts.
func (a *Attempt) End(v *Verdict) {
	if !a.running {
		return
	}
	c := a.call
	if a.running = false; c.Settings.Observe {
		a.answered.Store(true)
	}
	for call := c; call != nil && !v.NoEffect; call = call.outerCall() {
		raise(&call.effect)
	}
	if c.circuit != nil {
		a.teach(c.circuit, v)
	}
	if a.observed != nil {
		a.observed(v.Result)
	}
	if !v.Succeeded() || v.Transient || v.Redirect || a.Resend > 0 || c.root().record.Load() != nil {
		a.noteEnd(v)
	}
}

// teach tells the circuit's counters, latency, limits, parts, budget and history of a verdict.
func (a *Attempt) teach(circuit *circuit, v *Verdict) {
	c, elapsed := a.call, a.Elapsed()
	if a.took = a.vendorTime(elapsed); a.isRetry && !v.Unstarted {
		circuit.count(Retries)
	}
	good := v.Succeeded() && !v.Redirect
	// The time of an attempt that contains other calls says little about the vendor.
	telling := good && (a.Inner() == nil || (c.Judges() && !c.Function))
	if telling {
		circuit.latency.noteAnswer(c.unixNano(elapsed), a.took)
	}
	if !telling || v.Status >= 400 {
		a.timed.Store(true)
	}
	if c.limited() || a.slot.taken.Load() {
		a.teachLimits(v)
	}
	if c.Judges() {
		if !good {
			a.noteFailure(c.at(elapsed), v)
		} else if circuit.parts.inUse.Load() {
			a.noteSuccess(c.at(elapsed))
		}
		if !v.Redirect {
			c.earn(a, v)
		}
	}
	if a.hold != nil {
		a.hold.leave(v.signal(c.Function))
	}
	if circuit.breaker.shared != nil {
		a.tellFleet(c.at(elapsed), v)
	}
	if !good || circuit.history.lastFault.Load() != uint32(NoFault) {
		c.noteAttempt(v)
	}
}

// timeCompletion notes that a has had all that the total timeout covers.
func (a *Attempt) timeCompletion(elapsed time.Duration) {
	if c := a.call; c.circuit != nil && raise(&a.timed) {
		c.circuit.latency.noteCompletion(c.unixNano(elapsed), a.vendorTime(elapsed))
	}
}

// Drop ends an attempt whose product no one will get.
func (a *Attempt) Drop() {
	a.Release()
	a.freePlace()
	a.hold.leave(gate.Silent)
}

// Abandon ends an attempt whose work panicked.
func (a *Attempt) Abandon() {
	a.unlist()
	a.End(&Verdict{Result: Abandoned})
	a.Drop()
}

// OwnWait runs wait, whose time is ours and not the vendor's: a hook, say. That goes
// for the attempts that enclose a too. a may be nil.
func (a *Attempt) OwnWait(wait func()) {
	if a == nil {
		wait()
		return
	}
	began := a.Elapsed()
	for outer := a; outer != nil; outer = outer.call.Enclosing {
		outer.ownWaits.Add(1)
	}
	defer func() {
		for took := a.Elapsed() - began; a != nil; a = a.call.Enclosing {
			a.ownTime.Add(int64(took))
			a.ownWaits.Add(-1)
		}
	}()
	wait()
}

// Moved notes that the request's body or the response's is flowing.
func (a *Attempt) Moved() {
	for ; a != nil; a = a.call.Enclosing {
		a.progress.Store(int64(a.Age()))
	}
}

// vendorTime returns how long the vendor has had, when its call is so old.
func (a *Attempt) vendorTime(elapsed time.Duration) time.Duration {
	queued, _ := a.queued()
	return max(elapsed-a.began-time.Duration(a.ownTime.Load())-queued, 0)
}

// onOurSide reports whether a is waiting for something other than the vendor.
func (a *Attempt) onOurSide() bool {
	_, queued := a.queued()
	return queued || a.ownWaits.Load() > 0
}

// silence returns how long the vendor has had since a body last moved.
func (a *Attempt) silence(now time.Time) time.Duration {
	if a.onOurSide() {
		return 0
	}
	elapsed := now.Sub(a.call.Start())
	return min(a.vendorTime(elapsed), elapsed-a.began-time.Duration(a.progress.Load()))
}

// Within returns a context that is part of a, but lasts as long as ctx, which is of the same call.
func (a *Attempt) Within(ctx context.Context) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}
