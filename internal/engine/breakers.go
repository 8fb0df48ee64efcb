package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
)

// A namedBreaker is the breaker of a circuit or of one of its parts, with what callers and
// listeners are told of it.
type namedBreaker struct {
	*breaker.Circuit
	// admitter is the breaker itself, or with a store the fleet's wrapper around it.
	admitter breaker.Admitter
	shared   *fleet.Circuit // that wrapper; nil without a store
	circuit  *circuit
	label    Label
	name     string // of the part; empty for the whole circuit

	// mu is taken inside the breaker's lock, and never by a healthy call.
	mu      sync.Mutex
	refusal error     // made once for each state, so that a refusal allocates nothing
	reopens time.Time // when calls may next go through; zero if that is unknown
	refused int64     // calls since it was last closed
	warned  bool      // a refusal in this open period has been reported
}

func (b *namedBreaker) init(c *circuit, forced Force) {
	b.circuit, b.Circuit = c, breaker.NewCircuit(forced, b.changed)
	b.admitter = b.Circuit
}

// reject counts a refused call, and returns its error.
func (b *namedBreaker) reject(now time.Time, s *Settings) error {
	c := b.circuit
	c.count(Rejects)
	c.used.Store(now.UnixNano())
	c.history.reject(now)

	b.mu.Lock()
	b.refused++
	refusal, wait := b.refusal, func() {}
	if !b.warned {
		b.warned = true
		wait = c.publish(Event{Kind: Refused, Part: b.name, Time: now, Until: b.reopens, Message: s.Warning})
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

// changed acts on a change of the breaker's state, under the breaker's lock.
func (b *namedBreaker) changed(change breaker.Change) (wait func()) {
	c := b.circuit
	b.mu.Lock()
	defer b.mu.Unlock()
	periodEnd := b.reopens
	if b.reopens = change.Until; change.To != breaker.Closed {
		b.refusal = c.guard.owner.Refusal(c.key, b.name, change.Until)
	}
	if change.EndMoved {
		return nil
	}
	event := Event{Part: b.name, Time: change.Time, Cause: change.Cause, Until: change.Until}
	switch change.To {
	case breaker.Open:
		event.Kind, b.warned = Opened, false
		event.Old = b.shared.OldNews()
		c.opened(change.Time, b.label)
	case breaker.HalfOpen:
		event.Kind = HalfOpened
	case breaker.Closed:
		event.Kind, event.Refused = Closed, b.refused
		b.refused = 0
		c.closed(change.Time, b.label)
	}
	c.noteTransition(b.name, change, periodEnd)
	c.guard.transitions[change.To].Add(1)
	return c.publish(event)
}

// recheck turns away the waiting calls that are now refused.
func (c *circuit) recheck(now time.Time) {
	if c.queued.Load() > 0 {
		c.limits(c.settings(now)).eachGate((*gate.Gate).Recheck)
	}
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byLabel {
		if p.waiting > 0 {
			p.gate.Recheck()
		}
	}
}

// opened ends the waits that the opening of the breaker for l has made pointless.
func (c *circuit) opened(now time.Time, l Label) {
	if s := c.guard.settings(now); len(s.Routes) > 0 && c.route.Load() == nil {
		go c.recheckRoutes(s) // the table's lock cannot be taken under a breaker's
	}
	c.recheck(now)
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byLabel {
		if groups := p.label.groups(); p.holding() && slices.Contains(groups[:], l) {
			p.outage.over = true
			c.announceEnd(now, p, "the circuit opened")
			p.gate.Resume(now)
		}
	}
}

// closed gives the calls of l a fresh start, by degrees.
func (c *circuit) closed(now time.Time, l Label) {
	c.budget.refill()
	t := &c.parts
	closing := t.closings.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byLabel {
		if groups := p.label.groups(); slices.Contains(groups[:], l) {
			p.streak, p.spread, p.callSpread, p.failedCalls, p.closedAt = streak{}, spread{}, spread{}, 0, closing
			if p.outage != nil {
				c.endOutage(now, p, "the circuit closed")
			}
		}
	}
	if c.settings(now).Retry.Hold == 0 {
		return
	}
	if p := t.add(now, l, ""); p != nil {
		if p.gate == nil {
			p.gate = new(gate.Gate)
		}
		p.gate.Resume(now)
	}
}

// open opens the breaker of p, which for the part of all calls is the circuit's own.
func (c *circuit) open(now time.Time, rule *breaker.Rule, p *part, cause string) {
	if status := c.breaker.LastStatus(); !rule.On() || rule.Alert || status.Forced != Released || status.State != breaker.Closed {
		return
	}
	c.followRestart() // or an old restart would close it again
	b, outlasted := &c.breaker, breaker.Blame{Part: breaker.Part(p.label), Route: p.route}
	c.parts.mu.Lock()
	if o := p.outage; o != nil && !now.Before(o.until) {
		outlasted.Since, outlasted.Hold = o.since, c.settings(now).Retry.Hold
	}
	if p.label != (Label{}) {
		b, c.parts.failures = c.breakerOf(p), nil
	}
	c.parts.mu.Unlock()
	if b != &c.breaker {
		c.breaker.Forgive() // or its failures would count against the other parts
	}
	if b.Open(now, rule, cause) && b.shared != nil && outlasted.Hold > 0 {
		c.shareGivingUp(now, rule, b, outlasted, cause)
	}
}

// breakerOf returns p's breaker, making it if need be. The caller holds the table's lock.
func (c *circuit) breakerOf(p *part) *namedBreaker {
	if p.breaker == nil {
		b := &namedBreaker{label: p.label, name: p.name}
		if b.init(c, Released); c.breaker.shared != nil && c.parts.byLabel[p.label] == p {
			b.shareAs(c.breaker.shared.SharePart(breaker.Part(p.label), p.route, b.Circuit))
		}
		p.breaker = b
	}
	return p.breaker
}

// partBreakers returns the breakers of the parts that cover l, if they are not closed or
// a store could open them.
func (c *circuit) partBreakers(l Label) (found [groupsOfLabel]*namedBreaker) {
	c.followRestart()
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, p := range t.find(l) {
		if p != nil && (p.shut() || p.listed) {
			found[i] = p.breaker
		}
	}
	return found
}

// followRestart closes the parts once the circuit has been started again: by hand, here or
// elsewhere in the fleet.
func (c *circuit) followRestart() {
	t, restarts := &c.parts, c.breaker.Restarts()
	if t.restarts.Load() == restarts || t.restarts.Swap(restarts) == restarts {
		return
	}
	now := time.Now()
	var shut []*namedBreaker
	t.mu.Lock()
	t.failures = nil
	for _, p := range t.byLabel {
		if p.failedCalls = 0; p.shut() {
			shut = append(shut, p.breaker)
		}
	}
	t.mu.Unlock()
	var sweep breaker.Sweep
	for _, b := range shut {
		if b.shared != nil {
			b.shared.Restart(now, c.rule(now))
		} else {
			b.Force(now, c.rule(now), Released)
		}
		sweep.Wait(b.Circuit)
	}
}
