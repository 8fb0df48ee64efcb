package fleet

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// maxLag is how much later than the store an instance may end an open period.
const maxLag = time.Second

// A batch is what one request tells and asks the store about a circuit.
type batch struct {
	outcomes    Outcomes
	lastSuccess time.Time
	failure     breaker.Result // the last
	provenAt    time.Time      // see Entry.Proven; zero if there is no proof
	recovered   bool
	judge       bool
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
	e := Entry{
		Key: c.key, Epoch: c.epoch, Outcomes: b.outcomes, Cause: b.failure.Cause, Recovered: b.recovered,
		Answered: c.answered, Judge: b.judge, LastFailure: c.lastFailure,
	}
	if b.failure.Hold > 0 {
		e.Hold, e.FailingFor = b.failure.Hold, max(now.Sub(b.failure.Since), 0)
	}
	c.sentSuccesses += b.outcomes.Successes
	if e.Outcomes.Successes > 0 {
		e.SuccessAge = max(now.Sub(b.lastSuccess), 0)
		if e.SuccessAge >= rule.Window {
			e.Outcomes.Successes = 0 // they left the window while the store was down
		}
	}
	e.Proven = !b.provenAt.IsZero()
	if e.Proven {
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
		c.announce(true, func() { l.Advance(now, rule) }) // it may have been made forced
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
	c.answered = RecountAnswer{v.Recount, sent.UnderWay}
	switch {
	case c.ignoreView:
	case v.Period != 0:
		c.noteProbes(sent.Verdicts, v.Period)
	default:
		if v.VerdictIn > 0 && sent.Outcomes.Failures > 0 {
			c.awaitVerdict(v.VerdictIn)
		}
		if v.InRun && rule.Consecutive > 0 {
			c.storeNextSuccess = true
			if c.next.outcomes.Successes > 0 {
				c.syncer.sendNow(c)
			}
		}
	}
}

// noteProbes remembers a failure among the probes that the store has just taken.
func (c *Circuit) noteProbes(verdicts []ProbeVerdict, period int64) {
	if slices.ContainsFunc(verdicts, func(v ProbeVerdict) bool { return v.Outcome == breaker.Failure }) {
		c.lastFailure = period
	}
}

// awaitVerdict asks for the verdict of a recount when its time is up. The calls that
// wait for the batch in flight wait for that too, since their process may end next.
func (c *Circuit) awaitVerdict(after time.Duration) {
	waiters := c.inFlight.waiters
	c.inFlight.waiters = nil
	time.AfterFunc(after, func() {
		defer c.local.Lock().UnlockNoWait()
		c.next.judge, c.next.waiters = true, append(c.next.waiters, waiters...)
		c.syncer.sendNow(c)
	})
}

// follow brings the local breaker into line with the fleet. If the store has lost
// its record, an open breaker stays open until its own probe succeeds.
func (c *Circuit) follow(l breaker.Locked, now time.Time, rule *breaker.Rule, v *View) {
	l.Advance(now, rule)
	if closedSince := c.epoch != Unknown && v.Epoch > c.epoch; closedSince {
		l.Forget()
		c.sentSuccesses = 0
		if !rule.Alert {
			c.next.outcomes = Outcomes{}
		}
	}
	fleetWasClosed := c.period == 0
	// A period is timed once, unless this process's clock has fallen behind, as it may
	// while the machine sleeps.
	if since := now.Add(v.Remaining - v.Length); v.Period != c.period || c.since.Sub(since) > maxLag {
		c.since, c.unusedLease = since, nil
	}
	c.until = c.since.Add(v.Length)
	c.epoch, c.period, c.busyUntil = v.Epoch, v.Period, now.Add(v.Busy)
	if v.Period == 0 {
		l.Recover(now, rule)
		return
	}
	// When the fleet opens just after this process has, that is one opening, not two.
	period := breaker.Period{Since: c.since, Until: c.until, Cause: v.Cause, Joins: fleetWasClosed}
	c.announce(!v.Own, func() { l.Follow(now, rule, period) })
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
		counted := p.admission.Probing() && l.Settle(now, rule, p.admission, breaker.Result{Outcome: p.Outcome, Cause: p.Cause})
		if counted {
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
