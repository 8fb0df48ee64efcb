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
	*scope.Context
	Resend int   // how many attempts went before
	Queue  Queue // may be nil

	call    *Call
	began   time.Duration // since the call did
	took    time.Duration // until the vendor answered
	number  uint64        // its place among its circuit's attempts, in the order of starting
	atStart circuitPast
	link    unansweredLink
	inner   atomic.Pointer[Call]   // the latest call made from this attempt, on any guard
	more    atomic.Pointer[extras] // nil until it is first asked for

	timed   atomic.Bool // its latency has been taken, or is of no use
	running bool
	listed  bool // as unanswered
	isRetry bool
	hedge   bool
}

// extras are what most attempts do without.
type extras struct {
	wait      time.Duration // the pause before this attempt
	slot      slot
	hold      *holdPlace
	inParts   *[groupsOfLabel]numberIn // nil if the circuit had no parts
	timeout   attemptTimeout
	observed  func(Result)           // from the Observer; may be nil
	sendingIn *record                // that counts it as under way; may be nil
	review    atomic.Pointer[Review] // nil unless a layer below waits for the verdict

	// Time that passes on our side is not held against the vendor.
	ownTime  atomic.Int64 // spent in waits that are over
	progress atomic.Int64 // since the start, when a body last moved
	ownWaits atomic.Int32 // under way now

	ended atomic.Bool // set only under Observe
	paid  bool        // from the retry budget
}

// A circuitPast is what a circuit had seen when an attempt began.
type circuitPast struct {
	successes int64
	slowest   time.Duration
}

func (c *circuit) past() circuitPast {
	return circuitPast{c.counters[Successes].Load(), c.latency.slowest()}
}

func (a *Attempt) extras() *extras { return lazily(&a.more) }

// lazily returns what p points to, making it if need be.
func lazily[T any](p *atomic.Pointer[T]) *T {
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(T))
	}
	return p.Load()
}

type attemptKey struct{}

// AttemptIn returns the running attempt that ctx belongs to, or nil.
func AttemptIn(ctx context.Context) *Attempt {
	var a *Attempt
	switch found := ctx.Value(attemptKey{}).(type) {
	case *Attempt:
		a = found
	case PlainWork:
		a = found.Attempt()
	}
	for a != nil && a.call.finished.Load() {
		a = a.call.Enclosing
	}
	return a
}

// Value implements context.Context. Nested calls and tracing find the attempt by it.
func (a *Attempt) Value(key any) any {
	if AsksForAttempt(key) {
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
	if info.Resend, info.Hedge = a.Resend, a.hedge; a.Resend > 0 {
		info.Wait = a.extras().wait
	}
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

// Begin starts an attempt that its call has let go. Its timeout is to be lifted at the
// response headers.
func (a *Attempt) Begin() {
	c := a.call
	if c.Settings.Attempt.After > 0 || a.more.Load() != nil {
		a.startTimeout()
	}
	if a.running = true; c.Settings.Observe {
		c.imagineStart(a)
	}
	if c.circuit != nil {
		a.atStart = c.circuit.past()
	}
	if rec := c.root().record.Load(); rec != nil {
		a.noteSending(rec)
	}
}

// End takes the verdict on an attempt that has been Answered. Everything that learns from
// attempts does so here. Only the first verdict counts.
func (a *Attempt) End(v *Verdict) {
	if !a.running {
		return
	}
	c := a.call
	if a.running = false; c.Settings.Observe {
		a.extras().ended.Store(true)
	}
	for call := c; call != nil && !v.NoEffect; call = call.outerCall() {
		raise(&call.effect)
	}
	if c.circuit != nil {
		a.teach(c.circuit, v)
	}
	if e := a.more.Load(); e != nil && e.observed != nil {
		e.observed(v.Result)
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
	showsLatency := good && (a.Inner() == nil || (c.Judges() && !c.Function))
	if showsLatency {
		circuit.latency.noteAnswer(c.UnixNano(elapsed), a.took)
	}
	if !showsLatency || v.Status >= 400 {
		a.timed.Store(true)
	}
	e := a.more.Load()
	if c.limited() || (e != nil && e.slot.taken.Load()) {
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
	if e != nil && e.hold != nil {
		e.hold.leave(v.signal(c.Function))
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
		c.circuit.latency.noteCompletion(c.UnixNano(elapsed), a.vendorTime(elapsed))
	}
}

// Drop ends an attempt whose product no one will get.
func (a *Attempt) Drop() {
	a.Release()
	if e := a.more.Load(); e != nil {
		e.slot.free()
		e.hold.leave(gate.Silent)
	}
}

// Abandon ends an attempt whose work panicked.
func (a *Attempt) Abandon() {
	a.LiftTimeout()
	a.Answered()
	a.End(&Verdict{Result: Abandoned})
	a.Drop()
}

// Within returns a context that is part of a, but lasts as long as ctx, which is of the same call.
func (a *Attempt) Within(ctx context.Context) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}
