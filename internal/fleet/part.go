package fleet

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

const (
	// maxBlamed is how many of one instance's failures the store keeps the blame for.
	maxBlamed = 3
	// maxPauses is how many pauses the store keeps for a circuit.
	maxPauses = 64
)

// SharePart ties local to the fleet's circuit for one of c's parts. Its calls must be admitted
// through the result, and its probes settled there. Other results go to Count.
func (c *Circuit) SharePart(p breaker.Part, route string, local *breaker.Circuit) *Circuit {
	s := c.syncer
	part := &Circuit{syncer: s, Subject: Subject{c.Key, p}, route: route, local: local, rule: c.rule, epoch: Unknown, storeNextSuccess: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.parts == nil {
		c.parts = map[breaker.Part]*Circuit{}
	}
	c.parts[p] = part
	return part
}

func (c *Circuit) isPart() bool { return c.Part != breaker.Part{} }

// Drop forgets a part.
func (c *Circuit) Drop() {
	s := c.syncer
	s.mu.Lock()
	defer s.mu.Unlock()
	if whole := s.circuits[c.Key]; whole != nil && whole.parts[c.Part] == c {
		delete(whole.parts, c.Part)
	}
	s.unqueue(c)
}

// Restart closes a part, with no record, because its circuit has been started again.
func (c *Circuit) Restart(now time.Time, rule *breaker.Rule) {
	l := c.local.Lock()
	defer l.UnlockNoWait()
	c.forgetFleet()
	c.ignoreView = true
	l.Force(now, rule, breaker.Released)
}

// Watch has the whole fleet count a part's calls, so that it is known in time whether
// the trouble is only this instance's.
func (c *Circuit) Watch() {
	defer c.local.Lock().UnlockNoWait()
	if c.syncer.usable() {
		c.next.watch = true
		c.syncer.sendNow(c)
	}
}

// Count adds calls with result r to the fleet's tally, and not to the local breaker's.
// If they are sent at once, it returns a function that waits for the reply.
func (c *Circuit) Count(now time.Time, rule *breaker.Rule, r breaker.Result, calls int) (wait func()) {
	defer c.local.Lock().UnlockNoWait()
	if r.Outcome == breaker.Success {
		c.lastFailure = NoFailure
	}
	if r.Outcome == breaker.Neither || c.period != 0 || !c.syncer.usable() {
		return nil
	}
	urgent := false
	for range calls {
		urgent = c.addOutcome(now, rule, r) || urgent
	}
	if !urgent {
		return nil
	}
	c.syncer.sendNow(c)
	done := c.next.done()
	return func() { c.syncer.await(context.Background(), done) }
}

// A pause is a wait that the vendor has asked of one part.
type pause struct {
	route string
	until time.Time
}

// Pause tells the fleet that the vendor wants no calls of p before until. It waits for
// the store, since the process may end next.
func (c *Circuit) Pause(caller context.Context, p breaker.Part, route string, until time.Time) {
	l := c.local.Lock()
	defer l.UnlockNoWait()
	if !c.syncer.usable() || len(c.next.pauses) == maxPauses {
		return
	}
	if c.next.pauses == nil {
		c.next.pauses = map[breaker.Part]pause{}
	}
	if until.After(c.next.pauses[p].until) {
		c.next.pauses[p] = pause{route, until}
	}
	c.sendAndWait(caller, l)
}

// describeTrouble adds to e the batch's pauses, and the blame for its failures.
func (b *batch) describeTrouble(now time.Time, e *Entry) {
	for part, p := range b.pauses {
		if p.until.After(now) {
			e.Pauses = append(e.Pauses, Listing{Part: part, Route: p.route, Left: p.until.Sub(now)})
		}
	}
	if b.outcomes.Failures == 0 {
		return
	}
	if last := b.blamed[len(b.blamed)-1]; last.Hold > 0 {
		e.Hold, e.FailingFor = last.Hold, max(now.Sub(last.Since), 0)
	}
	if e.Part == (breaker.Part{}) {
		e.Blamed = b.blamed
	}
}

// followListings passes on a circuit's parts and pauses, and has the parts that are
// newly listed read.
func (c *Circuit) followListings(v *View) {
	if len(v.Parts)+len(v.Pauses)+len(c.listed) == 0 {
		return
	}
	c.syncer.guard.Follow(c.Key, v.Parts, v.Pauses)
	known := c.listed
	c.listed = make(map[breaker.Part]int64, len(v.Parts))
	for _, l := range v.Parts {
		if c.listed[l.Part] = l.Since; known[l.Part] != l.Since {
			c.syncer.reread(Subject{c.Key, l.Part})
		}
		delete(known, l.Part)
	}
	for part := range known {
		c.syncer.reread(Subject{c.Key, part}) // it is no longer listed
	}
}
