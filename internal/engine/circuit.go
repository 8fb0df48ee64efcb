package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
)

// A circuit is everything that a guard knows about one key.
type circuit struct {
	guard *Guard
	key   string
	// breaker has the state. Calls go through admitter, which is the breaker itself,
	// or with a store the fleet's wrapper around it.
	breaker     *breaker.Circuit
	admitter    breaker.Admitter
	counters    counters
	budget      budget
	gate        gate.Gate
	hedgeCredit atomic.Int64
	latency     latency
	history     history
	used        atomic.Int64 // when a call last ended, in Unix nanoseconds

	// mu is taken inside the breaker's lock, and never by a healthy call.
	mu      sync.Mutex
	refusal error     // made once for each state, so that a refusal allocates nothing
	reopens time.Time // when calls may next go through; zero if that is unknown
	refused int64     // calls since the circuit was last closed
	warned  bool      // a refusal in this open period has been reported
}

func newCircuit(g *Guard, key string, forced Force, now time.Time) *circuit {
	c := &circuit{guard: g, key: key, history: history{born: now}}
	c.used.Store(now.UnixNano())
	c.breaker = breaker.NewCircuit(forced, c.changed)
	c.obeyFile(now)
	c.admitter = g.share(key, c.breaker)
	return c
}

// admit counts a call and decides on it. waited says that this may have taken
// time, for the store or for listeners.
func (c *circuit) admit(ctx context.Context, now time.Time, s *Settings) (a breaker.Admission, waited bool, err error) {
	c.count(Fires)
	a, ok := c.admitter.Admit(ctx, now, &s.Breaker)
	if !ok {
		return a, true, c.reject(now, s)
	}
	return a, a.Waited, nil
}

// reject counts a refused call, and returns its error.
func (c *circuit) reject(now time.Time, s *Settings) error {
	c.count(Rejects)
	c.used.Store(now.UnixNano())
	c.history.reject(now)

	c.mu.Lock()
	c.refused++
	refusal, wait := c.refusal, func() {}
	if !c.warned {
		c.warned = true
		wait = c.publish(Event{Kind: Refused, Time: now, Until: c.reopens, Message: s.Warning})
	}
	c.mu.Unlock()
	wait()
	return refusal
}

func (c *circuit) settle(caller context.Context, now time.Time, took time.Duration, a breaker.Admission, r *Result) {
	counted := r.Fault.Outcome()
	if r.Unread {
		counted = breaker.Neither
	}
	c.count([...]Counter{breaker.Success: Successes, breaker.Failure: Failures, breaker.Neither: Ignored}[counted])
	result := breaker.Result{Outcome: r.Fault.Outcome(), Confirmed: r.Confirmed}
	if r.Fault.Outcome() == breaker.Failure {
		if result.Cause = r.Cause(); r.Timeout {
			c.count(Timeouts)
		}
	}
	c.used.Store(now.UnixNano())
	c.history.record(now, took, counted)
	c.admitter.Settle(caller, now, c.guard.rule(now), a, result)
}

// refusing returns the error that an ordinary call would get now, or nil.
func (c *circuit) refusing() error {
	if c.breaker.Closed() {
		return nil
	}
	if now := time.Now(); !c.breaker.Refusing(now, c.guard.rule(now)) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refusal
}

// changed acts on a change of the breaker's state, under the breaker's lock.
func (c *circuit) changed(change breaker.Change) (wait func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reopens = change.Until; change.To != breaker.Closed {
		c.refusal = c.guard.owner.Refusal(c.key, change.Until)
	}
	if change.EndMoved {
		return nil
	}
	event := Event{Time: change.Time, Cause: change.Cause, Until: change.Until}
	switch change.To {
	case breaker.Open:
		event.Kind, c.warned = Opened, false
		c.gate.Flush()
	case breaker.HalfOpen:
		event.Kind = HalfOpened
	case breaker.Closed:
		event.Kind, event.Refused = Closed, c.refused
		c.refused = 0
		c.budget.refill()
	}
	c.history.transition(Transition{Time: change.Time, From: change.From, To: change.To, Cause: change.Cause})
	c.guard.transitions[change.To].Add(1)
	return c.publish(event)
}

func (c *circuit) publish(e Event) (wait func()) {
	e.Circuit = c.key
	return c.guard.owner.Publish(e)
}

func (c *circuit) inFlight() int64 {
	n := c.counters.load()
	return n.UnderWay()
}
