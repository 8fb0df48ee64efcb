package outage

import (
	"container/list"
	"time"
)

const (
	// maxOfTenants bounds the held calls of all tenants together, unless one's Room is higher.
	maxOfTenants = 100_000
	// afterNamedTime is how long a call waits beyond a time that the vendor named, for its turn.
	afterNamedTime = 5 * time.Second
)

// A Waiter is an attempt's wish to start.
type Waiter struct {
	*Ticket
	Traits   *Traits
	Safe     bool      // it can be repeated, so nothing is lost if it probes
	Failures int       // of its call so far
	Ready    time.Time // it would rather not probe before this

	Began     time.Time // of its call
	Deadline  time.Time // zero if there is none
	LastStart time.Time // the latest that is of use; zero is any
	GiveUp    time.Time // by Retry.Hold; a time that the vendor names can put it off

	Room      int  // how many calls may wait
	PerTenant bool // Room is for each credential

	// Woken gets a value when it is worth calling Poll again. If it is nil, w does not queue.
	Woken chan struct{}

	outage *outage // in whose queue it is, or was last
	place  *list.Element
	late   bool // the outage was older than its call could wait, when that began
	answer Answer
}

// An Answer is what a Waiter is told.
type Answer uint8

// The answers.
const (
	Wait Answer = iota
	Go
	Down // the vendor looks down, and waiting would be in vain
	Full // too many are waiting
)

// Poll says what w is to do now, and describes the outage that it has met, if any. After Wait,
// call it again at alarm, or when w is woken, or else call Leave.
func (t *Tracker) Poll(now time.Time, w *Waiter) (_ Answer, met Status, alarm time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.answer == Wait && w.place == nil {
		t.arrive(now, w)
	}
	o := w.outage
	if w.place != nil {
		alarm = t.advance(now, o)
	}
	if w.place != nil && !now.Before(w.GiveUp) {
		t.dismiss(now, w)
	}
	if o != nil {
		met = o.status(w.Traits)
	}
	if w.place == nil || w.place != o.queue.Front() {
		alarm = time.Time{} // the head of the queue keeps time for all
	}
	return w.answer, met, earliest(alarm, w.GiveUp)
}

// Leave takes w out of any queue, and gives back any place that it has been given.
func (t *Tracker) Leave(now time.Time, w *Waiter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dequeue(w)
	if w.answer == Go {
		t.end(now, w.Ticket, w.Traits, neither)
	}
}

// arrive lets w go, turns it away, or queues it.
func (t *Tracker) arrive(now time.Time, w *Waiter) {
	o := t.covering(now, w.Traits)
	w.outage = o
	if o == nil {
		t.release(now, w)
		return
	}
	notBefore := o.notBeforeFor(w.Traits)
	if notBefore.After(now) {
		w.GiveUp = latest(w.GiveUp, notBefore.Add(afterNamedTime))
	}
	w.GiveUp = earliest(w.GiveUp, w.LastStart)
	w.late = o.holding() && w.Began.Sub(o.since) > w.GiveUp.Sub(w.Began)
	switch {
	case notBefore.After(latest(now, w.GiveUp)), o.holding() && o.queue.Len() >= fewWaiting && w.farTooLate(o):
		w.answer = Down
		defies := o.claimEarlyProbe(now, w)
		if defies {
			t.release(now, w)
		}
	case o.holding() && o.queue.Len() == 0 && !now.Before(o.probeTime(w)):
		t.probe(now, w)
	case !o.holding() && o.queue.Len() == 0 && !now.Before(o.resumeTime(now, w)):
		t.release(now, w)
	case w.Woken == nil:
	case t.hasRoom(w), w.Failures > 0 && w.Room > 0 && o.holding() && !o.probeOut.IsZero(): // a retry may see the probe out
		t.enqueue(o, w)
	case o.holding():
		w.answer = Full
	default:
		t.release(now, w) // the vendor is back, so going too soon is better than not at all
	}
}

// farTooLate reports whether o has lasted so many of w's deadlines that it is unlikely to end in this one.
func (w *Waiter) farTooLate(o *outage) bool {
	const deadlines = 5
	return !w.Deadline.IsZero() && w.Began.Sub(o.since)/deadlines > w.Deadline.Sub(w.Began)
}

// advance lets go the waiters of o whose turn it is. It returns when time alone could change
// that, or zero.
func (t *Tracker) advance(now time.Time, o *outage) (alarm time.Time) {
	if trust := o.trustTime(); o.holding() && !trust.IsZero() && !now.Before(trust) {
		o.resume(now)
	}
	for o.queue.Len() > 0 && !o.holding() {
		w := waiterAt(o.queue.Front())
		if at := o.resumeTime(now, w); now.Before(at) {
			return at
		}
		t.release(now, w)
	}
	for o.queue.Len() > 0 {
		w, at := o.nextProbe(now)
		if now.Before(at) {
			return earliest(at, o.trustTime())
		}
		t.probe(now, w)
	}
	return time.Time{}
}

func (t *Tracker) probe(now time.Time, w *Waiter) {
	o := w.outage
	o.probed, o.late = now, 0
	o.probeOut = earliest(o.probeOut, now)
	t.release(now, w)
}

// release numbers w's attempt, and lets it start.
func (t *Tracker) release(now time.Time, w *Waiter) {
	t.dequeue(w)
	t.start(now, w.Ticket, w.Traits)
	if o := w.outage; o != nil {
		o.running++
		w.via, w.Probe = o, o.holding()
	}
	if w.Probe {
		w.outage.noteTried(w.Traits)
	}
	w.answer = Go
	w.wake()
}

// dismiss ends w's wait. Once the vendor is back, it is sent whatever the width.
func (t *Tracker) dismiss(now time.Time, w *Waiter) {
	if !w.outage.holding() {
		t.release(now, w)
		return
	}
	t.dequeue(w)
	w.answer = Down
	w.wake()
}

// dismissHopeless ends the waits that the failure of a probe has made pointless: those of calls
// that cannot wait for a time that the vendor named, and of late calls that came before it.
func (t *Tracker) dismissHopeless(now time.Time, o *outage, probed time.Time) {
	crowded := o.queue.Len() >= fewWaiting
	for _, w := range o.waiters() {
		if o.notBeforeFor(w.Traits).After(w.GiveUp) || (crowded && w.late && !w.Began.After(probed)) {
			t.dismiss(now, w)
		}
	}
}

// hasRoom sees to it that one tenant's backlog leaves room for the others.
func (t *Tracker) hasRoom(w *Waiter) bool {
	if w.PerTenant {
		return t.byTenant[w.Traits[credential]] < w.Room && t.waiting < max(w.Room, maxOfTenants)
	}
	return t.waiting < w.Room
}

func (t *Tracker) enqueue(o *outage, w *Waiter) {
	w.outage, w.place = o, o.queue.PushBack(w)
	if t.byTenant == nil {
		t.byTenant = map[uint64]int{}
	}
	t.byTenant[w.Traits[credential]]++
	t.waiting++
	if !o.holding() {
		return
	}
	if w.late {
		o.late++
	}
	o.consider(w)
	o.wakeHead() // the next probe may be due at another time
}

func (t *Tracker) dequeue(w *Waiter) {
	if w.place == nil {
		return
	}
	o, tenant := w.outage, w.Traits[credential]
	o.queue.Remove(w.place)
	w.place = nil
	if o.next == w {
		o.next = nil
	}
	t.waiting--
	t.byTenant[tenant]--
	if t.byTenant[tenant] == 0 {
		delete(t.byTenant, tenant)
	}
	o.wakeHead()
}

// Recheck wakes every waiter, since its circuit may now refuse it.
func (t *Tracker) Recheck() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for o := range t.outages.All() {
		for _, w := range o.waiters() {
			w.wake()
		}
	}
}

func (o *outage) waiters() (all []*Waiter) {
	for place := o.queue.Front(); place != nil; place = place.Next() {
		all = append(all, waiterAt(place))
	}
	return all
}

func (o *outage) wakeHead() {
	if head := o.queue.Front(); head != nil {
		waiterAt(head).wake()
	}
}

func (w *Waiter) wake() {
	select {
	case w.Woken <- struct{}{}:
	default:
	}
}
