// Package outage notices that a vendor is down for some of a circuit's calls, holds those calls,
// probes, and lets them resume. docs/outages.md states the rules.
//
// A Tracker takes only its own lock, starts no timer and calls no one back. It answers questions.
package outage

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

// Memory is how long attempts are remembered after the last failure.
const Memory = time.Minute

// A Tracker follows the attempts of one circuit. While none has failed lately it only numbers
// them. The zero Tracker is ready for use.
type Tracker struct {
	started atomic.Uint64
	active  atomic.Bool // it has a log or an outage
	bodies  atomic.Bool // see BodiesFail

	mu          sync.Mutex
	log         log
	room        int // the most entries of the log, and half of the most outages
	lastFailure time.Time
	outages     Index[*outage]
	waiting     int
	byTenant    map[uint64]int // those waiting, by credential
}

// A Ticket is one attempt's place in the order of starting. Once that has started, the Tracker's
// lock guards it.
type Ticket struct {
	Call  uint64 // the same for all attempts of one call
	Probe bool   // it goes although the vendor looks down

	number uint64
	began  time.Time
	via    *outage // in which it has a place; nil if it has none
	state  state
}

// Started reports whether the attempt has been numbered.
func (t *Ticket) Started() bool { return t.number > 0 }

// Quiet reports whether no attempt has failed lately. Then none needs Traits, or has to wait.
func (t *Tracker) Quiet() bool { return !t.active.Load() }

// BodiesFail reports whether the latest failure came after good headers, and no hold has ended since.
func (t *Tracker) BodiesFail() bool { return t.bodies.Load() }

// Start numbers an attempt that does not wait. traits may be nil if the Tracker was Quiet.
func (t *Tracker) Start(now time.Time, ticket *Ticket, traits *Traits) {
	if traits != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
	}
	t.start(now, ticket, traits)
}

func (t *Tracker) start(now time.Time, ticket *Ticket, traits *Traits) {
	ticket.number, ticket.began = t.started.Add(1), now
	ticket.Probe, ticket.via, ticket.state = false, nil, underWay
	if traits != nil && t.active.Load() {
		t.record(ticket, traits)
	}
}

// record puts an attempt in the log, and returns its place there.
func (t *Tracker) record(ticket *Ticket, traits *Traits) int {
	if len(t.log) >= t.room && len(t.log) > 0 {
		t.log = slices.Delete(t.log, 0, len(t.log)-t.room*3/4)
	}
	return t.log.put(entry{number: ticket.number, call: ticket.Call, began: ticket.began, traits: *traits, state: ticket.state})
}

// end gives an attempt its state, and frees its place. It returns the attempt's place in the log.
func (t *Tracker) end(now time.Time, ticket *Ticket, traits *Traits, s state) int {
	if o := ticket.via; o != nil {
		ticket.via = nil
		o.running--
		if s == failed && !o.holding() && ticket.number > o.halvedAt { // those under way together count as one
			o.width, o.halvedAt = min(o.width, float64(o.running+1))/2, t.started.Load()
		}
		if s == neither && o.running == 0 {
			o.probeOut = time.Time{}
		}
		o.wakeHead()
	}
	if s == neither && ticket.state != underWay {
		s = ticket.state // an attempt that was silent for too long stays a failure
	}
	ticket.state = s
	if s != succeeded && s != neither {
		t.lastFailure = now
		t.active.Store(true)
	}
	if !t.active.Load() {
		return -1
	}
	return t.record(ticket, traits)
}

// An Ending is what the Tracker must know of an attempt that has ended, or has been silent for too long.
type Ending struct {
	*call.Result
	Settings *call.Settings
	Traits   *Traits
	Route    string // its method and masked path; needed only for a failure
	Room     int    // how many attempts may be remembered
}

// A Finding is what a failure shows.
type Finding struct {
	Group            // the widest that is failing with it
	Proven bool      // the group is to be opened
	Since  time.Time // when its outage began
}

// End takes the result of an attempt.
func (t *Tracker) End(now time.Time, ticket *Ticket, e Ending) Finding {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.room = e.Room
	if !ticket.Started() {
		t.start(now, ticket, nil) // the limits were to number it, and it did not get past them
	}
	s, was := stateOf(e.Result), ticket.state
	at := t.end(now, ticket, e.Traits, s)
	if s == failed {
		t.bodies.Store(e.InBody)
		t.log[at].named = e.After > 0
	}
	switch {
	case s == succeeded:
		t.succeed(now, ticket, e)
	case s == denied:
		return t.deny(at, e)
	case s == failed && was == underWay:
		return t.fail(now, ticket, at, e)
	}
	return Finding{}
}

func stateOf(r *call.Result) state {
	switch {
	case r.Unsent || r.Redirect || r.Fault == call.Ours:
		return neither
	case r.Succeeded():
		return succeeded
	case r.Fault == call.Account:
		return denied
	case r.Outage:
		return failed
	case r.Fault.Failed():
		return broken
	default:
		return neither
	}
}

// outageOf returns that of g, making it if need be. It returns nil if there is no room, even in
// place of one that no call is waiting in.
func (t *Tracker) outageOf(g Group) *outage {
	if o := t.outages.Get(g.Pattern); o != nil {
		return o
	}
	most := 2 * max(t.room, candidates)
	for old := range t.outages.All() {
		if t.outages.Len() < most {
			break
		}
		if old.queue.Len()+old.running == 0 {
			t.remove(old)
		}
	}
	if t.outages.Len() >= most {
		return nil
	}
	o := &outage{Group: g}
	t.outages.Add(g.Pattern, o)
	t.active.Store(true)
	return o
}

// beginHolding has o hold its calls. It takes the place of any narrower outage, and takes from the others
// the calls that they were about to resume.
func (t *Tracker) beginHolding(now time.Time, o *outage) {
	o.resumed, o.probeOut, o.probed, o.probedNew = time.Time{}, time.Time{}, now, now
	for other := range t.outages.All() {
		narrower := other.within(o.Pattern)
		if other == o || (other.holding() && !narrower) {
			continue
		}
		for _, w := range other.waiters() {
			if o.Covers(w.Traits) {
				t.dequeue(w)
				t.enqueue(o, w)
			}
		}
		if narrower {
			o.imagined += other.imagined
			t.remove(other)
		}
	}
}

// remove forgets o. Its waiters arrive again.
func (t *Tracker) remove(o *outage) {
	t.outages.Delete(o.Pattern)
	for _, w := range o.waiters() {
		t.dequeue(w)
		w.wake()
	}
}

// covering returns the outage that a request must pass: the widest that holds calls, or else the
// widest that is resuming, or nil.
func (t *Tracker) covering(now time.Time, traits *Traits) (resuming *outage) {
	for _, o := range t.outages.Covering(traits) {
		switch {
		case o.stale(now):
			t.expire(o)
		case o.holding():
			return o
		case resuming == nil:
			resuming = o
		}
	}
	return resuming
}

func (t *Tracker) expire(o *outage) {
	t.remove(o)
	if o.holding() {
		t.forgive(o.Pattern)
	}
}

// forgive keeps p's failures so far out of any later run.
func (t *Tracker) forgive(p Pattern) {
	for i := range t.log {
		if e := &t.log[i]; e.state != succeeded && e.state != underWay && p.Covers(&e.traits) {
			e.state = neither
		}
	}
}

// Forget drops the outages and the failures of p, whose breaker has opened or started again.
func (t *Tracker) Forget(p Pattern) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forgive(p)
	for o := range t.outages.All() {
		if o.within(p) {
			t.remove(o)
		}
	}
}

// Resume lets the calls of g go by degrees, as their breaker has closed.
func (t *Tracker) Resume(now time.Time, g Group) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.outageOf(g)
	if o != nil {
		o.resume(now)
	}
}

// Tidy drops what is out of date, and reports whether anything is left.
func (t *Tracker) Tidy(now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for o := range t.outages.All() {
		if o.stale(now) {
			t.expire(o)
		}
	}
	if t.outages.Len() == 0 && now.Sub(t.lastFailure) >= Memory {
		t.log, t.byTenant = nil, nil
		t.active.Store(false)
		t.bodies.Store(false)
	}
	return t.active.Load()
}
