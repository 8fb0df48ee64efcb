package circuit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/trail"
)

// A namedBreaker is the breaker of a circuit or of one of its parts, with what callers and
// listeners are told of it.
type namedBreaker struct {
	*breaker.Circuit
	// admitter is the breaker itself, or with a store the fleet's wrapper around it.
	admitter breaker.Admitter
	shared   *fleet.Circuit // that wrapper; nil without a store, and for a part

	circuit *Circuit
	group   outage.Group // zero for the whole circuit
	name    string

	failedProbes atomic.Pointer[failedProbes] // nil unless one has failed since it opened

	// mu is taken inside the breaker's lock, and never by a healthy call.
	mu      sync.Mutex
	refusal error     // made once for each state
	reopens time.Time // when calls may next go through; zero if that is unknown
	warned  bool      // a refusal in this open period has been reported
}

func (b *namedBreaker) init(c *Circuit, forced Force) {
	b.circuit, b.Circuit = c, breaker.NewCircuit(forced, b.changed)
	b.admitter = b.Circuit
}

// reject counts a refused call, and returns its error.
func (b *namedBreaker) reject(now time.Time, s *call.Settings) error {
	c := b.circuit
	c.Count(Rejects)
	c.used.Store(now.UnixNano())
	c.History.Rejected(now)
	c.Ledger.Refused(b.group.Pattern)

	b.mu.Lock()
	refusal, wait := b.refusal, func() {}
	if !b.warned {
		b.warned = true
		wait = c.Publish(Event{Kind: Refused, Part: b.name, Time: now, Until: b.reopens, Message: s.Warning})
	}
	b.mu.Unlock()
	wait()
	return refusal
}

// refusing returns the error that an ordinary call would get now, or nil.
func (b *namedBreaker) refusing() error {
	if b.Closed() {
		return nil
	}
	if now := time.Now(); !b.Refusing(now, b.circuit.rule(now)) {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refusal
}

func (b *namedBreaker) status(now time.Time, rule *breaker.Rule, sweep *breaker.Sweep) breaker.Status {
	status := b.Status(now, rule)
	sweep.Wait(b.Circuit)
	if status.State != breaker.Open {
		status.Until = time.Time{}
	}
	return status
}

// changed acts on a change of the breaker's state, under the breaker's lock.
func (b *namedBreaker) changed(change breaker.Change) (wait func()) {
	c := b.circuit
	b.mu.Lock()
	defer b.mu.Unlock()
	periodEnd := b.reopens
	b.reopens = change.Until
	if change.To != breaker.Closed {
		b.refusal = c.guard.owner.Refusal(c.key, b.name, change.Until)
	}
	if change.EndMoved {
		return nil
	}
	event := Event{Part: b.name, Time: change.Time, Cause: change.Cause, Until: change.Until}
	at := change.Time
	if change.Cause == breaker.PeriodEnded && !periodEnd.IsZero() && periodEnd.Before(at) {
		at = periodEnd // an idle circuit notices late
	}
	o := c.Ledger.Changed(at, trail.Outage{Group: b.group, State: change.To, Cause: change.Cause, Observed: c.settings(at).Observe})
	c.tellHoldEnded()
	switch change.To {
	case breaker.Open:
		event.Kind, b.warned = Opened, false
		event.Old = b.shared.OldNews()
		c.opened(change.Time, b.group)
	case breaker.HalfOpen:
		event.Kind = HalfOpened
	case breaker.Closed:
		event.Kind, event.Totals, event.Lasted = Closed, o.Totals, o.Ended.Sub(o.Began)
		b.failedProbes.Store(nil)
		c.closed(change.Time, b.group)
	}
	c.guard.transitions[change.To].Add(1)
	return c.Publish(event)
}

// opened ends the waits that the opening of g's breaker has made pointless.
func (c *Circuit) opened(now time.Time, g outage.Group) {
	if s := c.guard.settings(now); len(s.Routes) > 0 && c.route.Load() == nil {
		go c.recheckRoutes(s) // the table's lock cannot be taken under a breaker's
	}
	c.Outages.Forget(g.Pattern)
	c.recheck(now)
}

// recheck has the waiting calls ask again whether they are refused.
func (c *Circuit) recheck(now time.Time) {
	if c.queued.Load() > 0 {
		c.limits(c.settings(now)).eachGate((*gate.Gate).Recheck)
	}
	c.Outages.Recheck()
}

// closed gives the calls of g a fresh start, by degrees.
func (c *Circuit) closed(now time.Time, g outage.Group) {
	c.budget.spent.Store(0)
	c.closings.Add(1)
	c.failures.forget()
	c.Outages.Forget(g.Pattern)
	c.History.Recovered()
	if c.settings(now).Retry.Hold > 0 {
		c.Outages.Resume(now, g)
		c.tidyLater()
	}
}

// open opens the breaker of g, which is the circuit's own if g is all calls. It reports whether it did.
func (c *Circuit) open(now time.Time, g outage.Group, cause string) bool {
	rule, status := c.rule(now), c.whole.LastStatus()
	if !rule.On() || rule.Alert || status.Forced != Released || status.State != breaker.Closed {
		return false
	}
	c.followRestart() // or an old restart would close it again
	b := &c.whole
	if !g.IsAll() {
		b = c.part(g)
	}
	if b == nil {
		return false
	}
	if b != &c.whole {
		// Its failures must not count against the other calls.
		c.whole.Forgive()
		c.failures.forget()
	}
	return b.Open(now, rule, cause)
}
