package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/scope"
)

// Work is what a call attempts. It keeps the product of its latest attempt.
type Work interface {
	// NextAttempt returns the memory for another attempt.
	NextAttempt() *Attempt
	// Try makes that attempt, from Attempt.Begin to Attempt.End.
	Try() Verdict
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
	scope.Timed
	Admission
	Work Work

	attempts          int                     // made so far, not counting hedges
	current           atomic.Pointer[Attempt] // the one whose product the caller would get
	id                uint64                  // the number of its first attempt
	route, credential atomic.Uint64           // its Label, once labelled
	labelled          atomic.Bool
	effect            atomic.Bool // some attempt may have taken effect

	troubled time.Duration // from its start to when it first failed or was held, plus one; or zero
	diverted atomic.Bool   // it took a fallback in place of a hold
	wasHeld  atomic.Bool
	heldFor  *Result // the failure of others for which a hold gave it up

	record      atomic.Pointer[record] // nil until there is something to tell
	judgedBelow atomic.Bool            // a later layer has the RetryStage
	closed      atomic.Bool            // its owner has returned

	result   atomic.Pointer[Result] // for the enclosing attempt, if the call ended badly
	settled  atomic.Bool
	finished atomic.Bool
}

// Begin starts the call that a admitted.
func (c *Call) Begin(ctx context.Context, a *Admission, w Work) {
	c.Admission, c.Work = *a, w
	c.Init(ctx, a.Now)
	if c.Enclosing != nil {
		c.Enclosing.inner.Store(c)
	}
	if c.beginRecord(); c.Stages.Has(TimeoutStage) {
		c.SetTimeout(c.TotalTimeout(), c.Used)
		c.SetIdleTimeout(&c.Settings.Idle)
	}
}

// BeginStream lets a healthy stream outlive the total timeout, and ends a dead one.
func (c *Call) BeginStream() {
	c.current.Load().timeCompletion(time.Now())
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
	for call := c; call != nil; call = call.outerCall() {
		call.BeginWait()
		defer call.EndWait()
	}
	wait()
}

// troubledAt returns when the call first failed or was held, which is now if it has not yet.
func (c *Call) troubledAt(now time.Time) time.Time {
	if c.troubled == 0 {
		c.troubled = now.Sub(c.Start()) + 1
	}
	return c.Start().Add(c.troubled - 1)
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
	if !raise(&c.settled) {
		return
	}
	if c.Enclosing != nil && r.Err != nil {
		c.result.Store(new(*r))
	}
	now := c.now()
	if a := c.current.Load(); a != nil {
		a.bodyEnded(now, r)
	}
	if !r.Succeeded() {
		if c.noteResult(r); c.closed.Load() && c.record.Load() != nil {
			c.tell(c.record.Load())
		}
	}
	if c.counted {
		c.count(now, r)
	}
}

// now is time.Now at half the cost: it reads only the monotonic clock.
func (c *Call) now() time.Time { return c.Start().Add(time.Since(c.Start())) }

// label returns the call's Label. The hops of a redirect keep that of the first, which is
// the request that callers make.
func (c *Call) label() Label {
	if !c.labelled.Load() {
		label := c.Work.Label
		if c.Hop != nil && c.Hop.call.circuit == c.circuit {
			label = c.Hop.call.label
		}
		l := label()
		c.route.Store(l.Route)
		c.credential.Store(l.Credential)
		c.labelled.Store(true)
	}
	return Label{c.route.Load(), c.credential.Load()}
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
	c.ExpireWith(&scope.Timeout{Guard: c.guard.name, Kind: c.Settings.Total.Kind, After: time.Since(c.Start())})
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
