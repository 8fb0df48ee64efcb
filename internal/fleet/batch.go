package fleet

import (
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A batch is what one request tells and asks the store about a circuit.
type batch struct {
	outcomes    Outcomes
	lastSuccess time.Time
	lastCause   string    // of the last failure
	provenAt    time.Time // see Entry.Proven; zero if there is no proof
	recovered   bool
	openFor     time.Duration
	openCause   string
	claims      []*claim
	probes      []endedProbe
	waiters     []chan struct{}
}

// done returns a channel that is closed when b has been answered, or has failed.
func (b *batch) done() <-chan struct{} {
	if len(b.waiters) == 0 {
		b.waiters = append(b.waiters, make(chan struct{}))
	}
	return b.waiters[0]
}

// finish releases the waiters, and empties b.
func (b *batch) finish() {
	for _, w := range b.waiters {
		close(w)
	}
	*b = batch{}
}

// takeBatch puts the next batch in flight, and returns it as a request's entry.
func (c *Circuit) takeBatch(now time.Time, rule *breaker.Rule) Entry {
	defer c.local.Lock().UnlockNoWait()
	c.inFlight, c.next, c.staleView, c.ignoreView = c.next, batch{}, false, false
	b := &c.inFlight
	b.done() // so that calls can wait for this request instead of sending another
	e := Entry{Key: c.key, Epoch: c.epoch, Outcomes: b.outcomes, Recovered: b.recovered, OpenFor: b.openFor, Cause: b.openCause}
	if e.Outcomes.Successes > 0 {
		if e.SuccessAge = max(now.Sub(b.lastSuccess), 0); e.SuccessAge >= rule.Window {
			e.Outcomes.Successes = 0 // they left the window while the store was down
		}
	}
	if e.Proven = !b.provenAt.IsZero(); e.Proven {
		e.ProofAge = max(now.Sub(b.provenAt), 0)
	}
	for _, p := range b.probes {
		e.Verdicts = append(e.Verdicts, p.ProbeVerdict)
	}
	for _, claim := range b.claims {
		e.Claims = append(e.Claims, claim.name)
	}
	return e
}

// applyView takes in the store's answer to the batch in flight.
func (c *Circuit) applyView(now time.Time, rule *breaker.Rule, sent *Entry, v *View) {
	l := c.local.Lock()
	defer l.UnlockNoWait()
	defer c.inFlight.finish()
	defer func() { c.current.Store(!c.staleView && !c.ignoreView) }()
	if l.Status().Forced != breaker.Released {
		c.epoch = v.Epoch
		return
	}
	if !c.ignoreView {
		c.follow(l, now, rule, v)
	}
	for i, claim := range c.inFlight.claims {
		if i < v.Granted {
			c.grantLease(l, claim, v.Period)
		}
	}
	switch {
	case c.ignoreView || v.Period != 0:
	case sent.Outcomes.Failures > 0 && rule.TripsFleet(v.Tally):
		// Whoever waits for the failure to be stored waits for the opening too.
		c.next.openFor, c.next.openCause = rule.OpenFor(v.Tally.Tally), c.inFlight.lastCause
		c.next.waiters, c.inFlight.waiters = append(c.next.waiters, c.inFlight.waiters...), nil
		c.syncer.sendNow(c)
	case v.Tally.Run > 0 && rule.Consecutive > 0:
		if c.storeNextSuccess = true; c.next.outcomes.Successes > 0 {
			c.syncer.sendNow(c)
		}
	}
}

// follow brings the local breaker into line with the fleet. If the store has lost
// its record, an open breaker stays open until its own probe succeeds.
func (c *Circuit) follow(l breaker.Locked, now time.Time, rule *breaker.Rule, v *View) {
	l.Advance(now, rule)
	if closedSince := c.epoch != Unknown && v.Epoch > c.epoch; closedSince {
		l.Forget()
		if c.next.openFor = 0; !rule.Alert {
			c.next.outcomes = Outcomes{}
		}
	}
	fleetWasClosed := c.period == 0
	if v.Period != c.period {
		c.since, c.unusedLease = now.Add(v.Remaining-v.Length), nil
	}
	c.until = c.since.Add(v.Length)
	c.epoch, c.period, c.busyUntil = v.Epoch, v.Period, now.Add(v.Busy)
	if v.Period == 0 {
		l.Recover(now, rule)
		return
	}
	// When the fleet opens just after this process has, that is one opening, not two.
	l.Follow(now, rule, breaker.Period{Since: c.since, Until: c.until, Cause: v.Cause, Joins: fleetWasClosed})
}

// failBatch handles a batch that the store did not answer. The local breaker takes
// the results of its probes, and what the store must still learn goes in the next.
func (c *Circuit) failBatch(now time.Time, rule *breaker.Rule) {
	l := c.local.Lock()
	defer l.UnlockNoWait()
	b := &c.inFlight
	defer b.finish()
	if l.Status().Forced != breaker.Released {
		return
	}
	l.Advance(now, rule)
	for _, claim := range b.claims {
		c.returnLease(claim.name) // it may have been granted
	}
	for _, p := range b.probes {
		c.returnLease(p.Lease.Name)
		if p.admission.Probing() && l.Settle(now, rule, p.admission, breaker.Result{Outcome: p.Outcome, Cause: p.Cause}) {
			b.provenAt = now
		}
	}
	if rule.Alert && c.period != 0 && l.Status().State != breaker.Closed && b.provenAt.After(c.since) {
		l.Forget()
		l.Recover(now, rule)
	}
	if l.Status().State == breaker.Closed && b.provenAt.After(c.next.provenAt) {
		c.next.provenAt = b.provenAt
	}
}
