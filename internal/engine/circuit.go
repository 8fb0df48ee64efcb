package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
)

const causeSuccess = "a call succeeded"

// A circuit is everything that a guard knows about one key.
type circuit struct {
	guard       *Guard
	key         string
	counters    counters
	budget      budget
	scouting    scouting
	gate        gate.Gate
	hedgeCredit atomic.Int64
	latency     latency
	// calm is the epoch while the circuit is closed and zero otherwise, so that a
	// healthy call is admitted without the lock.
	calm atomic.Uint64
	// shared is nil without a store.
	shared *shared

	mu      sync.Mutex
	local   breaker.Breaker
	forced  Force
	state   breaker.State
	until   time.Time // the end of the latest open period; zero if closed or forced
	epoch   uint64    // rises with each fresh start, so that older calls are not held against it
	refusal error     // made once for each state
	refused int64     // calls since the circuit was last closed
	warned  bool      // a refusal in this open period has been reported
	used    time.Time
	history history
	awaits  []func() // events that unlock waits for
}

// A pass is a circuit's permission for one call.
type pass struct {
	epoch uint64
	probe *breaker.Probe
	lease *lease // set if it probes for the fleet
}

func newCircuit(g *Guard, key string, forced Force, now time.Time) *circuit {
	c := &circuit{guard: g, key: key, forced: forced, epoch: 1, used: now}
	if forced != ForcedOpen {
		c.calm.Store(c.epoch)
	}
	if g.link != nil {
		c.shared = newShared()
	}
	return c
}

// unlock releases the lock, then gives listeners time to see what happened under it.
func (c *circuit) unlock() {
	for _, await := range c.unlockAndTake() {
		await()
	}
}

func (c *circuit) unlockAndTake() []func() {
	awaits := c.awaits
	c.awaits = nil
	c.mu.Unlock()
	return awaits
}

// A sweep is one visit to any number of circuits. Once listeners have kept it
// waiting for sweepPatience it starts no further wait, so a slow one holds it up once.
type sweep struct{ waited time.Duration }

const sweepPatience = 25 * time.Millisecond

func (s *sweep) unlock(c *circuit) {
	for _, await := range c.unlockAndTake() {
		if s.waited < sweepPatience {
			began := time.Now()
			await()
			s.waited += time.Since(began)
		}
	}
}

// unlockNow is unlock for those who must not wait. The next unlock waits in their place.
func (c *circuit) unlockNow() {
	// Events are delivered in order, so the last stands for all.
	c.awaits = slices.Delete(c.awaits, 0, max(len(c.awaits)-1, 0))
	c.mu.Unlock()
}

func (c *circuit) publish(e Event) {
	e.Circuit = c.key
	c.awaits = append(c.awaits, c.guard.owner.Publish(e))
}

// admit counts a call and decides on it. waited says that this may have taken
// time, for the store or for listeners.
func (c *circuit) admit(ctx context.Context, now time.Time, s *Settings) (p pass, waited bool, err error) {
	c.count(Fires)
	if c.shared != nil && c.catchUp(ctx, now) {
		now, waited = time.Now(), true
	}
	if epoch := c.calm.Load(); epoch != 0 {
		return pass{epoch: epoch}, waited, nil
	}
	p, err = c.decide(ctx, now, s)
	return p, true, err
}

// decide is admit for a circuit that may not be closed.
func (c *circuit) decide(ctx context.Context, now time.Time, s *Settings) (pass, error) {
	c.mu.Lock()
	defer c.unlock()
	c.advance(now, &s.Breaker)
	if c.state == breaker.HalfOpen && c.following() && c.mayClaim(now, &s.Breaker) {
		if l := c.claim(ctx); l != nil {
			return pass{probe: l.probe, lease: l}, nil
		}
		now = time.Now()
		c.advance(now, &s.Breaker)
	}
	switch {
	case c.state == breaker.Closed:
		return pass{epoch: c.epoch}, nil
	case c.state == breaker.HalfOpen && !c.following():
		if probe := c.local.Probe(now, &s.Breaker); probe != nil {
			return pass{probe: probe}, nil
		}
	}
	c.reject(now, s)
	return pass{}, c.refusal
}

// rejectLate counts a call that was admitted, and then turned away in the queue.
func (c *circuit) rejectLate(now time.Time, s *Settings) {
	c.mu.Lock()
	defer c.unlock()
	c.reject(now, s)
}

func (c *circuit) reject(now time.Time, s *Settings) {
	c.count(Rejects)
	c.refused++
	c.used = now
	c.history.reject(now)
	if !c.warned {
		c.warned = true
		c.publish(Event{Kind: Refused, Time: now, Until: c.reopens(), Message: s.Warning})
	}
}

func (c *circuit) settle(caller context.Context, now time.Time, took time.Duration, p pass, r *Result) {
	counted := r.Outcome
	if r.Unread {
		counted = breaker.Neither
	}
	c.count([...]Counter{breaker.Success: Successes, breaker.Failure: Failures, breaker.Neither: Ignored}[counted])
	if r.Outcome == breaker.Failure && r.Timeout {
		c.count(Timeouts)
	}
	rule := &c.guard.settings(now).Breaker

	c.mu.Lock()
	defer c.unlock()
	c.used = now
	c.history.record(now, took, counted)
	if c.forced != Released {
		return
	}
	if c.state != breaker.Closed {
		c.advance(now, rule)
	}
	if c.shared != nil {
		c.settleShared(caller, now, rule, p, r)
	} else {
		c.settleLocal(now, rule, p, r)
	}
}

// settleLocal gives a result to the local breaker. It reports whether the
// result has a bearing on the circuit as it is now.
func (c *circuit) settleLocal(now time.Time, rule *breaker.Rule, p pass, r *Result) (counts bool) {
	counts = true
	switch {
	case p.probe != nil:
		counts = c.local.Report(now, rule, p.probe, r.Outcome)
	case rule.Alert && r.Confirmed && c.state != breaker.Closed:
		c.local.Reset()
	case p.epoch == c.epoch || rule.Alert:
		c.local.Record(now, rule, r.Outcome)
	default:
		counts = false
	}
	switch {
	case r.Outcome == breaker.Failure:
		c.sync(now, rule, r.Cause())
	case c.state != breaker.Closed:
		c.sync(now, rule, causeSuccess)
	}
	return counts
}

// refusing returns the error that an ordinary call would get now, or nil.
func (c *circuit) refusing() error {
	if c.calm.Load() != 0 {
		return nil
	}
	now := time.Now()
	c.mu.Lock()
	defer c.unlock()
	if c.advance(now, &c.guard.settings(now).Breaker); c.state == breaker.Closed {
		return nil
	}
	return c.refusal
}

// advance applies what time alone has changed. No timer does it, so that a
// guard at rest costs nothing.
func (c *circuit) advance(now time.Time, rule *breaker.Rule) {
	switch {
	case c.forced == ForcedOpen:
		c.sync(now, rule, "forced open")
	case !rule.On():
		c.sync(now, rule, "breaker turned off")
	default:
		c.sync(now, rule, "open period ended")
	}
}

// sync is the one place where the visible state changes and is announced.
func (c *circuit) sync(now time.Time, rule *breaker.Rule, cause string) {
	state, until := c.local.State(now, rule)
	if c.forced == ForcedOpen {
		state = breaker.Open
	}
	if state == c.state && until.Equal(c.until) {
		if state == breaker.Closed {
			c.calm.Store(c.epoch)
		}
		return
	}
	if state == breaker.Open && c.state == breaker.Open && c.forced == Released && until.Before(c.until) {
		c.moveEnd(until)
		return
	}
	if state == breaker.Open && c.state == breaker.HalfOpen && c.forced == Released {
		cause = "probe failed: " + cause
	}
	c.history.transition(Transition{Time: now, From: c.state, To: state, Cause: cause})
	c.state, c.until = state, until
	event := Event{Time: now, Cause: cause, Until: c.reopens()}
	switch state {
	case breaker.Open:
		event.Kind, c.warned = Opened, false
		c.gate.Flush()
	case breaker.HalfOpen:
		event.Kind = HalfOpened
	case breaker.Closed:
		event.Kind, event.Refused = Closed, c.refused
		c.refused = 0
		c.epoch++
		c.budget.refill()
		c.scouting.end()
	}
	if state == breaker.Closed {
		c.calm.Store(c.epoch)
	} else {
		c.calm.Store(0)
		c.refusal = c.guard.owner.Refusal(c.key, c.reopens())
	}
	c.guard.transitions[state].Add(1)
	c.publish(event)
}

// moveEnd changes when the open period ends, which is no new opening.
func (c *circuit) moveEnd(until time.Time) {
	c.until = until
	c.refusal = c.guard.owner.Refusal(c.key, c.reopens())
}

// reopens returns when calls may next go through, or zero if that is unknown.
func (c *circuit) reopens() time.Time {
	if c.state != breaker.Open {
		return time.Time{}
	}
	return c.until
}

func (c *circuit) inFlight() int64 {
	n := c.counters.load()
	return n.UnderWay()
}
