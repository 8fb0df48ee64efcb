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
	slot      slot
	hold      holdPlace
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
	leftHold atomic.Bool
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

// Begin starts an attempt that its call has let go, and returns its context.
func (a *Attempt) Begin() context.Context {
	c := a.call
	if a.timeout != nil {
		a.SetTimeout(a.timeout, 0)
	} else if c.Stages.Has(AttemptTimeoutStage) {
		a.SetTimeout(&c.Settings.Attempt, 0)
	}
	if a.running = true; c.Settings.Observe {
		c.imagineStart(a)
	}
	a.listUnanswered()
	return a.observeBegin()
}

// Answered lifts the attempt's timeout, which ends at the response headers. It
// reports false if that has passed already, so that the body cannot be read.
func (a *Attempt) Answered() bool {
	if a.unlistUnanswered(); a.HasTimeout() {
		a.ReplaceTimeout(nil)
	}
	return a.Passed() == nil
}

// End takes the attempt's verdict. Everything that learns from attempts does so here.
// Only the first verdict counts.
func (a *Attempt) End(v *Verdict) {
	if a.unlistUnanswered(); !a.running {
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
	a.observeEnd(v)
}

// teach tells the circuit's counters, latency, limits, parts and budget of a verdict.
func (a *Attempt) teach(circuit *circuit, v *Verdict) {
	c := a.call
	now := c.now()
	if a.took = a.vendorTime(now); a.isRetry && !v.Unstarted {
		circuit.count(Retries)
	}
	// The time of an attempt that contains other calls says little about the vendor.
	plain := a.Inner() == nil || (c.Judges() && !a.call.Function)
	if plain && v.Succeeded() && !v.Redirect {
		circuit.latency.noteAnswer(now, a.took)
	}
	if !plain || !v.Succeeded() || v.Redirect || v.Status >= 400 {
		a.timed.Store(true)
	}
	defer a.tellFleet(now, v)
	if a.teachLimits(v); !c.Judges() {
		a.leaveHold(gate.Silent)
		return
	}
	if v.Succeeded() && !v.Redirect {
		a.noteSuccess(now)
	} else {
		a.noteFailure(now, v)
	}
	if !v.Redirect {
		c.earn(a, v)
	}
	a.leaveHold(v.signal(c.Function))
}

// bodyEnded notes how the call that a served has ended.
func (a *Attempt) bodyEnded(now time.Time, r *Result) {
	if r.Timeout {
		a.slot.timedOut.Store(true)
	}
	if r.Succeeded() && !r.Unread {
		a.timeCompletion(now)
	}
}

// timeCompletion notes that a has had all that the total timeout covers.
func (a *Attempt) timeCompletion(now time.Time) {
	if circuit := a.call.circuit; circuit != nil && raise(&a.timed) {
		circuit.latency.noteCompletion(now, a.vendorTime(now))
	}
}

// Drop ends an attempt whose product no one will get.
func (a *Attempt) Drop() {
	a.Release()
	a.freePlace()
	a.leaveHold(gate.Silent)
}

// Abandon ends an attempt whose work panicked.
func (a *Attempt) Abandon() {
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
	began := time.Now()
	for outer := a; outer != nil; outer = outer.call.Enclosing {
		outer.ownWaits.Add(1)
	}
	defer func() {
		for took := time.Since(began); a != nil; a = a.call.Enclosing {
			a.ownTime.Add(int64(took))
			a.ownWaits.Add(-1)
		}
	}()
	wait()
}

// Moved notes that the request's body or the response's is flowing.
func (a *Attempt) Moved() {
	for ; a != nil; a = a.call.Enclosing {
		a.progress.Store(int64(time.Since(a.Start())))
	}
}

// vendorTime returns how long the vendor has had.
func (a *Attempt) vendorTime(now time.Time) time.Duration {
	queued, _ := a.queued()
	return max(now.Sub(a.Start())-time.Duration(a.ownTime.Load())-queued, 0)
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
	return min(a.vendorTime(now), now.Sub(a.Start())-time.Duration(a.progress.Load()))
}

// HookContext returns a context that is part of a, but lasts as long as its call.
func (a *Attempt) HookContext() context.Context { return context.WithValue(a.call, attemptKey{}, a) }
