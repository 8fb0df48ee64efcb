package engine

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// shared is a circuit's dealings with its fleet. The circuit's lock guards it.
//
// The local breaker stays in charge of the visible state. It counts this
// process's calls as ever, and follows the fleet's open periods besides, so it is
// ready to carry on alone at any moment.
type shared struct {
	warm      atomic.Bool // the last View is the latest, as far as is known
	overtaken bool        // a change was heard of after the request in flight left
	// eager says that the next success must be stored before its call returns: it
	// ends a run of failures, or the process may end or be suspended next.
	eager bool

	epoch, period int64     // of the last View
	until         time.Time // the end of period, by this process's clock
	busyUntil     time.Time
	claiming      int

	next, flying cargo
}

// cargo is what one request carries for a circuit.
type cargo struct {
	outcomes    Outcomes
	lastSuccess time.Time
	lastFailure string // its cause
	recovered   bool
	openFor     time.Duration
	openCause   string
	claims      []*lease
	verdicts    []*lease
	waits       []chan struct{}
}

// A lease is the fleet's permission for one probe, or a claim to it.
type lease struct {
	ProbeVerdict
	answered bool
	probe    *breaker.Probe // nil unless granted
}

func newShared() *shared { return &shared{epoch: Unknown, eager: true} }

func (s *shared) distrust() {
	s.warm.Store(false)
	s.overtaken = true
}

// startOver forgets the fleet's past, as manual control does.
func (s *shared) startOver() {
	s.period, s.next.outcomes, s.next.openFor = 0, Outcomes{}, 0
	s.distrust()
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

// catchUp reads the fleet's state if the circuit is not sure of it, and returns
// the time after that.
func (c *circuit) catchUp(ctx context.Context, now time.Time) time.Time {
	s, l := c.shared, c.guard.link
	fresh := l.fresh(now)
	if fresh && s.warm.Load() {
		return now
	}
	if !l.usable() {
		if !fresh {
			l.rouse(now)
		}
		return now
	}
	c.mu.Lock()
	defer c.unlock()
	if s.warm.Load() {
		if l.fresh(now) {
			return now
		}
		s.distrust()
	}
	s.eager = s.eager || !fresh
	c.await(ctx, len(s.flying.waits) > 0 && !s.overtaken)
	return time.Now()
}

// await waits for the circuit's next request, or the one in flight. It lets go
// of the lock meanwhile.
func (c *circuit) await(ctx context.Context, inFlight bool) {
	cargo := &c.shared.flying
	if !inFlight {
		cargo = &c.shared.next
		c.guard.link.soon(c)
	}
	done := cargo.wait()
	c.mu.Unlock()
	defer c.mu.Lock()
	c.guard.link.await(ctx, done)
}

// following reports whether it is for the fleet to say when the circuit closes.
func (c *circuit) following() bool {
	return c.shared != nil && c.shared.period != 0 && c.state != breaker.Closed && c.guard.link.usable()
}

func (c *circuit) mayClaim(now time.Time, rule *breaker.Rule) bool {
	return c.shared.claiming < rule.Probes && !now.Before(c.shared.busyUntil)
}

// claim asks the fleet for a probe lease.
func (c *circuit) claim() *lease {
	s, l := c.shared, &lease{ProbeVerdict: ProbeVerdict{Lease: newID(), Outcome: breaker.Neither}}
	s.next.claims = append(s.next.claims, l)
	s.claiming++
	c.await(context.Background(), false)
	s.claiming--
	if !l.answered {
		// Should the lease still be granted, this hands it back.
		s.next.verdicts = append(s.next.verdicts, l)
		c.guard.link.soon(c)
	}
	return l
}

// settleShared is settleLocal for a circuit with a fleet.
func (c *circuit) settleShared(now time.Time, rule *breaker.Rule, p pass, r *Result) {
	s := c.shared
	var wait bool
	switch following := c.following(); {
	case following && p.lease != nil:
		p.lease.Outcome = r.Outcome
		if r.Outcome == breaker.Failure {
			p.lease.Cause = r.Cause()
		}
		s.next.verdicts, wait = append(s.next.verdicts, p.lease), true
	case following && rule.Alert && r.Confirmed:
		c.note(now, r)
		wait = true
	default:
		if !c.settleLocal(now, rule, p, r) || following || r.Outcome == breaker.Neither || !rule.On() || !c.guard.link.usable() {
			return
		}
		recovered := p.probe != nil && c.state == breaker.Closed
		s.next.recovered = s.next.recovered || recovered
		wait = c.note(now, r) || recovered
	}
	if wait {
		c.await(context.Background(), false)
	}
}

// note adds a result to the next request, and reports whether that must leave now.
func (c *circuit) note(now time.Time, r *Result) bool {
	s, sum := c.shared, &c.shared.next.outcomes
	if r.Outcome == breaker.Failure {
		sum.Failures++
		sum.Run++
		s.next.lastFailure = r.Cause()
		return true
	}
	sum.Successes++
	sum.Run, sum.Confirmed, s.next.lastSuccess = 0, sum.Confirmed || r.Confirmed, now
	if s.eager {
		s.eager = false
		return true
	}
	if sum.Successes == 1 {
		c.guard.link.sometime(c)
	}
	return false
}

// depart hands the circuit's cargo to a request.
func (c *circuit) depart(now time.Time, rule *breaker.Rule) Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.shared
	s.flying, s.next, s.overtaken = s.next, cargo{}, false
	s.flying.wait()
	f := &s.flying
	e := Entry{Key: c.key, Epoch: s.epoch, Outcomes: f.outcomes, Recovered: f.recovered, OpenFor: f.openFor, Cause: f.openCause}
	if e.Outcomes.Successes > 0 {
		if e.SuccessAge = max(now.Sub(f.lastSuccess), 0); e.SuccessAge >= rule.Window {
			e.Outcomes.Successes = 0 // they sat out a long outage
		}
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
	defer func() { s.warm.Store(!s.overtaken) }()
	if c.forced != Released {
		s.epoch = v.Epoch
		return
	}
	c.follow(now, rule, v)
	for i, l := range s.flying.claims {
		if l.Period, l.answered = v.Period, true; i < v.Granted && c.state == breaker.HalfOpen {
			l.probe = c.local.Leased()
		}
	}
	switch {
	case v.Period != 0:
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
		s.until = now.Add(v.Remaining)
	}
	s.epoch, s.period, s.busyUntil = v.Epoch, v.Period, now.Add(v.Busy)
	if v.Period == 0 {
		c.sync(now, rule, causeSuccess)
		return
	}
	c.local.Follow(rule, s.until)
	// When the fleet opens just after this process has, that is one opening, not two.
	if state, until := c.local.State(now, rule); alone && state == c.state && state != breaker.Closed {
		c.until = until
		c.refusal = c.guard.owner.Refusal(c.key, c.reopens())
	}
	c.sync(now, rule, v.Cause)
}

// strand settles here what the request in flight failed to leave to the fleet.
func (c *circuit) strand(now time.Time, rule *breaker.Rule) {
	c.mu.Lock()
	defer c.unlockNow()
	f := &c.shared.flying
	defer f.release()
	if c.forced != Released {
		return
	}
	c.advance(now, rule)
	for _, l := range f.verdicts {
		if l.probe != nil && c.local.Report(now, rule, l.probe, l.Outcome) {
			c.sync(now, rule, cmp.Or(l.Cause, causeSuccess))
		}
	}
	if rule.Alert && f.outcomes.Confirmed && c.shared.period != 0 && c.state != breaker.Closed {
		c.local.Reset()
		c.sync(now, rule, causeSuccess)
	}
}
