package engine

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// cargo is what one request carries for a circuit.
type cargo struct {
	outcomes    Outcomes
	lastSuccess time.Time
	lastFailure string    // its cause
	proof       time.Time // as in Entry; zero if there is none
	recovered   bool
	openFor     time.Duration
	openCause   string
	claims      []*lease
	verdicts    []lease
	waits       []chan struct{}
}

// wait returns the channel that is closed when c has been dealt with.
func (c *cargo) wait() <-chan struct{} {
	if len(c.waits) == 0 {
		c.waits = append(c.waits, make(chan struct{}))
	}
	return c.waits[0]
}

func (c *cargo) release() {
	for _, wait := range c.waits {
		close(wait)
	}
	*c = cargo{}
}

// depart hands the circuit's cargo to a request.
func (c *circuit) depart(now time.Time, rule *breaker.Rule) Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.shared
	s.flying, s.next, s.overtaken, s.outdated = s.next, cargo{}, false, false
	s.flying.wait()
	f := &s.flying
	e := Entry{Key: c.key, Epoch: s.epoch, Outcomes: f.outcomes, Recovered: f.recovered, OpenFor: f.openFor, Cause: f.openCause}
	if e.Outcomes.Successes > 0 {
		if e.SuccessAge = max(now.Sub(f.lastSuccess), 0); e.SuccessAge >= rule.Window {
			e.Outcomes.Successes = 0 // they sat out a long outage
		}
	}
	if e.Proven = !f.proof.IsZero(); e.Proven {
		e.ProofAge = max(now.Sub(f.proof), 0)
	}
	for _, l := range f.verdicts {
		e.Verdicts = append(e.Verdicts, l.ProbeVerdict)
	}
	for _, l := range f.claims {
		e.Claims = append(e.Claims, l.Lease)
	}
	return e
}

// arrive takes in the reply to sent.
func (c *circuit) arrive(now time.Time, rule *breaker.Rule, sent *Entry, v *View) {
	c.mu.Lock()
	defer c.unlockNow()
	s := c.shared
	defer s.flying.release()
	defer func() { s.warm.Store(!s.overtaken && !s.outdated) }()
	if c.forced != Released {
		s.epoch = v.Epoch
		return
	}
	if !s.outdated {
		c.follow(now, rule, v)
	}
	for i, l := range s.flying.claims {
		if i < v.Granted {
			c.grant(l, v.Period)
		}
	}
	switch {
	case s.outdated || v.Period != 0:
	case sent.Outcomes.Failures > 0 && rule.TripsFleet(v.Tally):
		// Whoever waits for the failure waits for the opening too.
		s.next.openFor, s.next.openCause = rule.OpenFor(v.Tally.Tally), s.flying.lastFailure
		s.next.waits, s.flying.waits = append(s.next.waits, s.flying.waits...), nil
		c.guard.link.soon(c)
	case v.Tally.Run > 0 && rule.Consecutive > 0:
		if s.eager = true; s.next.outcomes.Successes > 0 {
			c.guard.link.soon(c)
		}
	}
}

// follow brings the local breaker into line with the fleet. A circuit of which
// the store has lost all record is left to run its course.
func (c *circuit) follow(now time.Time, rule *breaker.Rule, v *View) {
	s := c.shared
	c.advance(now, rule)
	if s.epoch != Unknown && v.Epoch > s.epoch {
		c.local.Reset()
		c.epoch++
		if s.next.openFor = 0; !rule.Alert {
			s.next.outcomes = Outcomes{}
		}
	}
	alone := s.period == 0
	if v.Period != s.period {
		s.since, s.spare = now.Add(v.Remaining-v.Length), nil
	}
	s.until = s.since.Add(v.Length)
	s.epoch, s.period, s.busyUntil = v.Epoch, v.Period, now.Add(v.Busy)
	if v.Period == 0 {
		c.sync(now, rule, causeSuccess)
		return
	}
	c.local.Follow(rule, s.since, s.until)
	// When the fleet opens just after this process has, that is one opening, not two.
	if state, until := c.local.State(now, rule); alone && state == c.state && state != breaker.Closed {
		c.moveEnd(until)
	}
	c.sync(now, rule, v.Cause)
}

// strand settles here what the request in flight failed to leave to the fleet,
// and keeps for a later one what the fleet must still be told.
func (c *circuit) strand(now time.Time, rule *breaker.Rule) {
	c.mu.Lock()
	defer c.unlockNow()
	s, f := c.shared, &c.shared.flying
	defer f.release()
	if c.forced != Released {
		return
	}
	c.advance(now, rule)
	for _, l := range f.claims {
		c.handBack(l.Lease) // it may have been granted
	}
	for _, l := range f.verdicts {
		c.handBack(l.Lease)
		if l.probe != nil && c.local.Report(now, rule, l.probe, l.Outcome) {
			c.sync(now, rule, cmp.Or(l.Cause, causeSuccess))
			f.proof = now
		}
	}
	if rule.Alert && s.period != 0 && c.state != breaker.Closed && f.proof.After(s.since) {
		c.local.Reset()
		c.sync(now, rule, causeSuccess)
	}
	if c.state == breaker.Closed && f.proof.After(s.next.proof) {
		s.next.proof = f.proof
	}
}
