package outage

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

// This file is what the Tracker makes of each result: a hold begins, goes on, opens or ends.

// succeed resumes the calls whose outage a success disproves, or lets one more of them go.
func (t *Tracker) succeed(now time.Time, ticket *Ticket, e Ending) {
	for _, o := range t.outages.Covering(e.Traits) {
		if ticket.number < o.first {
			// It began before the latest run of failures, so it shows only that the outage is no older.
			if !o.since.IsZero() {
				o.since = latest(o.since, ticket.began)
			}
			continue
		}
		if o.holding() {
			o.resume(now)
			t.bodies.Store(false)
		} else if ticket.number > o.halvedAt {
			o.width++
		}
		o.answerTime, o.since = e.Took, time.Time{}
		t.advance(now, o)
		if o.queue.Len() == 0 && o.width > float64(2*o.running+8) {
			t.remove(o)
		}
	}
}

// deny looks for a run of refusals of one credential. Waiting would not mend that.
func (t *Tracker) deny(at int, e Ending) Finding {
	s, rule := t.log.around(at), &e.Settings.Breaker
	r := s.run(onlyCredential)
	enough := rule.Fewest()
	if rule.FailureRate == 0 {
		enough = rule.Consecutive
	}
	return Finding{Group: e.Traits.group(onlyCredential, ""), Proven: r.length >= enough && s.beyondChance(r)}
}

// fail prolongs the outage that a failure belongs to, or looks for a new one.
func (t *Tracker) fail(now time.Time, ticket *Ticket, at int, e Ending) Finding {
	o := t.covering(now, e.Traits)
	t.log[at].state = failed // covering forgives the failures of an outage that has expired, but this one is new
	if o == nil || !o.holding() {
		o = t.notice(now, at, e)
	}
	if o == nil {
		return Finding{}
	}
	t.log[at].explained = true
	o.noteFailure(now, ticket.began)
	o.cause, o.throttled, o.harmless = e.Cause(), e.Fault == call.Throttled, e.NoEffect || e.Harmless
	if o.throttled {
		o.throttledAt = now
	}
	hold := e.Settings.Retry.Hold
	// A vendor that is failing does not know when it will be back, so only a throttle's distant time is believed.
	if e.After > 0 && (o.throttled || e.After <= hold) {
		o.notBefore, o.notBeforeCalls = now.Add(e.After), t.log.toldToWait(at, o)
	}
	probe, waiting := ticket.Probe, o.queue.Len()
	if e.Settings.Observe {
		probe, waiting = hold > 0, o.imagined // no call really waits, and any could have been the probe
	}
	proven := probe && !o.throttled && now.Sub(latest(o.since, o.throttledAt)) >= hold && waiting+1 >= e.Settings.Breaker.Fewest()
	if !proven && (ticket.Probe || e.After > 0 && o.queue.Len() < probeCandidates) {
		t.dismissHopeless(now, o, ticket.began)
	}
	o.wakeHead()
	return Finding{Group: o.Group, Proven: proven, Since: o.since}
}

// notice begins to hold the widest run around a failure that chance cannot explain. It returns nil
// if there is none.
func (t *Tracker) notice(now time.Time, at int, e Ending) *outage {
	s := t.log.around(at)
	for _, r := range slices.Backward(s.widen(e.mustKeep(), e.reach())) {
		if s.beyondChance(r) {
			return t.hold(now, s, r, e.Route)
		}
	}
	return nil
}

// mustKeep returns the traits that no widening may drop. However many tenants are throttled,
// the others have allowances of their own.
func (e Ending) mustKeep() mask {
	if e.Fault == call.Throttled && e.Settings.Limit.PerTenant {
		return onlyCredential
	}
	return 0
}

// reach returns the traits of the calls that a failure speaks of by itself.
func (e Ending) reach() mask {
	switch {
	case e.Fault == call.Unreachable:
		return 0
	case e.Fault == call.Account, e.AllRoutes:
		return onlyCredential
	default:
		return allTraits
	}
}

// hold begins to hold the calls of r. It returns nil if there is no room for another outage.
func (t *Tracker) hold(now time.Time, s search, r run, route string) *outage {
	o := t.outageOf(s.log[s.at].traits.group(r.shared, route))
	if o == nil {
		return nil
	}
	first := &s.log[r.first]
	if o.since.IsZero() { // or else it has resumed with no success, and is the same outage
		o.since = latest(first.began, now.Add(-evidenceLife))
	}
	o.first, o.tried = first.number, nil
	for i := r.first; i < len(s.log); i++ {
		if e := &s.log[i]; e.state == failed && s.like[i].has(r.shared) {
			e.explained = true
			o.noteFailure(now, e.began)
			o.noteTried(&e.traits)
		}
	}
	t.beginHolding(now, o)
	return o
}
