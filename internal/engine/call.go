package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/scope"
)

// Work is what a call attempts. It keeps the product of its latest attempt.
type Work interface {
	// NextAttempt returns a new Attempt, which points to a new Context.
	NextAttempt() *Attempt
	// Try makes that attempt, from Attempt.Begin to Attempt.End, or to Attempt.Abandon if it panics.
	Try() *Verdict
	// Label and RouteName say which of its circuit's calls this one is like. They are asked
	// only when calls are failing. The name holds no secret.
	Label() Label
	RouteName() string
	// Repeatable reports whether the work may take effect twice.
	Repeatable() bool
	// Reads reports whether the work changes nothing.
	Reads() bool
	// FallBack reports whether a fallback has answered, so that the call need not be held.
	FallBack(held error) bool
}

// A Call is a call under way, and the context of its attempts. Its owner must end it
// with Finish.
type Call struct {
	*scope.Root
	Admission
	Work Work

	current  atomic.Pointer[Attempt] // the one whose product the caller would get
	troubles atomic.Pointer[trouble] // nil until it is first asked for
	record   atomic.Pointer[record]  // nil until there is something to tell

	attempts    int         // made so far, not counting hedges
	effect      atomic.Bool // some attempt may have taken effect
	judgedBelow atomic.Bool // a later layer has the RetryStage
	closed      atomic.Bool // its owner has returned
	settled     atomic.Bool
	finished    atomic.Bool
}

// trouble is what a call needs only once it, or its circuit, has had a failure.
type trouble struct {
	label    atomic.Pointer[Label]
	id       atomic.Uint64 // the number of its first attempt that did not succeed
	since    time.Duration // from the call's start to when it first failed or was held, plus one; or zero
	diverted atomic.Bool   // it took a fallback in place of a hold
	wasHeld  atomic.Bool
	heldFor  *Result                // the failure of others for which a hold gave it up
	result   atomic.Pointer[Result] // for the enclosing attempt, if the call ended badly
}

func (c *Call) trouble() *trouble { return lazily(&c.troubles) }

// Begin starts the call that a admitted at now. root must be zero, and becomes its context.
func (c *Call) Begin(ctx context.Context, root *scope.Root, now time.Time, a *Admission, w Work) {
	c.Root, c.Admission, c.Work = root, *a, w
	var total *scope.Timeout
	if c.Stages.Has(TimeoutStage) {
		total = c.TotalTimeout()
		c.SetIdleTimeout(&c.Settings.Idle)
	}
	if c.Root.Begin(ctx, now, total, c.Used); c.Enclosing != nil {
		c.Enclosing.inner.Store(c)
	}
	if c.Continues || c.Hop != nil || c.Overrides.Report != nil {
		c.beginRecord()
	}
}

// BeginStream lets a healthy stream outlive the total timeout, and ends a dead one.
func (c *Call) BeginStream() {
	c.current.Load().timeCompletion(c.Elapsed())
	if c.Settings.Observe {
		c.StopAlarm()
	}
	if !c.Stages.Has(TimeoutStage) {
		return
	}
	c.ReplaceTimeout(&c.Settings.Stream)
	if idle := c.Settings.Idle; idle.After == 0 {
		idle.After = c.TotalTimeout().After
		c.SetIdleTimeout(&idle)
	}
}

// outerCall returns the call on the same guard that c is part of, or nil.
func (c *Call) outerCall() *Call {
	if c.outer == nil {
		return nil
	}
	return c.outer.call
}

// Await runs wait as a wait for the vendor by c and by each call that it is part
// of, since any of them may hold the idle timeout.
func (c *Call) Await(wait func()) {
	c.BeginWait()
	defer c.EndWait()
	if outer := c.outerCall(); outer != nil {
		outer.Await(wait)
	} else {
		wait()
	}
}

// troubledAt returns when the call first failed or was held, which is now if it has not yet.
func (c *Call) troubledAt(now time.Time) time.Time {
	t := c.trouble()
	if t.since == 0 {
		t.since = now.Sub(c.Start()) + 1
	}
	return c.at(t.since - 1)
}

// HadEffect reports whether any attempt so far may have changed something.
func (c *Call) HadEffect() bool { return c.effect.Load() }

// Keep makes a the attempt whose product the caller would get, and ends the one before.
func (c *Call) Keep(a *Attempt) {
	if earlier := c.current.Swap(a); earlier != nil && earlier != a {
		earlier.Drop()
	}
}

// Settle counts the call's result. Only the first result counts.
func (c *Call) Settle(r *Result) {
	if raise(&c.settled) {
		c.settle(r)
	}
}

func (c *Call) settle(r *Result) {
	if c.Enclosing != nil && r.Err != nil {
		c.trouble().result.Store(new(*r))
	}
	elapsed, a := c.Elapsed(), c.current.Load()
	switch {
	case a == nil:
	case r.Timeout:
		a.extras().slot.timedOut.Store(true)
	case r.Succeeded() && !r.Unread:
		a.timeCompletion(elapsed)
	}
	if !r.Succeeded() {
		if c.noteResult(r); c.closed.Load() && c.record.Load() != nil {
			c.tell(c.record.Load())
		}
	}
	if c.counted {
		c.count(elapsed, r)
	}
}

// at returns the time that is elapsed after the call's start.
func (c *Call) at(elapsed time.Duration) time.Time { return c.Start().Add(elapsed) }

// now is time.Now at half the cost: it reads only the monotonic clock.
func (c *Call) now() time.Time { return c.at(c.Elapsed()) }

// label returns the call's Label. The hops of a redirect keep that of the first, which is
// the request that callers make.
func (c *Call) label() Label {
	known := &c.trouble().label
	if known.Load() == nil {
		label := c.Work.Label
		if c.Hop != nil && c.Hop.call.circuit == c.circuit {
			label = c.Hop.call.label
		}
		known.Store(new(label()))
	}
	return *known.Load()
}

// Check implements gate.Checker. It returns the refusal of a circuit that has opened since
// it admitted the call.
func (c *Call) Check() error {
	if c.Probing() || (!c.admitted && c.attempts == 0) {
		return nil
	}
	_, refusal := c.circuit.refusing(c.label)
	return refusal
}

// Expire ends the call as its total timeout would.
func (c *Call) Expire() {
	c.ExpireWith(&scope.Timeout{Guard: c.guard.name, Kind: c.Settings.Total.Kind, After: c.Elapsed()})
}

// Finish settles the call with r if nothing has yet, and cancels its context.
func (c *Call) Finish(r *Result) {
	raise(&c.finished)
	c.Release()
	c.Settle(r)
	c.current.Load().freePlace()
}

// HandOver is Finish for work that lives on, outside the guard and its timeouts.
func (c *Call) HandOver(r *Result) {
	raise(&c.finished)
	c.Detach()
	c.Settle(r)
	c.current.Load().freePlace()
}

// raise sets flag, and reports whether it was the first to. Most flags are raised
// more than once, and a load is far cheaper than a store.
func raise(flag *atomic.Bool) bool { return !flag.Load() && !flag.Swap(true) }
