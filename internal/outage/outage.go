package outage

import (
	"container/list"
	"time"
)

const (
	// The gap between probes is a quarter of the outage so far, within these bounds.
	minProbeGap = 200 * time.Millisecond
	maxProbeGap = 2 * time.Second
	// A probe that is not safe to repeat may be lost, so those go half as often.
	minRiskyGap = time.Second
	// lateCrowd late calls bring the next probe forward, since each waits for only one.
	lateCrowd = 20
	// fewWaiting calls may go on waiting however old the outage is.
	fewWaiting = 8

	// evidenceLife is how long failures show an outage if no attempt follows them.
	evidenceLife = 10 * time.Second
	// triedKept is how many of an outage's latest attempts are remembered.
	triedKept = 16
	// triedLately is how many of those a probe should be unlike. If it were more, good calls that once
	// failed would wait long for another turn.
	triedLately = 2
	// probeCandidates bounds the search for a probe, so that it costs the same in any queue.
	probeCandidates = 2048
	// widthPerSecond is how fast resuming widens, whatever happens.
	widthPerSecond = 2
)

// An outage is the calls of one Group, from when the vendor looks down for them until they have
// all resumed. The Tracker's lock guards it.
type outage struct {
	Group
	queue         list.List // of *Waiter, oldest first
	imagined      int       // calls that would have waited, under Observe
	imaginedUntil time.Time // when the latest of them would give up

	// While calls are held.
	first          uint64    // the number of the first attempt that failed
	since          time.Time // when that began
	tried          []Traits  // the latest attempts, none of which ended it
	lastFailure    time.Time
	failTime       time.Duration // how long that attempt took to fail
	cause          string
	throttled      bool      // it was a 429, which never opens a circuit
	throttledAt    time.Time // when the latest 429 came
	harmless       bool      // it had no effect, so any request makes a safe probe
	notBefore      time.Time // by the vendor's word
	notBeforeCalls Pattern   // those that notBefore is for

	probed    time.Time // when the last probe left, or the outage was noticed
	probedNew time.Time // when the last did that claimEarlyProbe paced apart
	probeOut  time.Time // when the first probe since the latest failure left; zero if none has
	next      *Waiter   // the best probe; nil if that must be worked out again
	late      int       // late calls that have come since the last probe

	// While calls resume.
	resumed    time.Time // zero while they are held
	width      float64   // how many may be under way
	halvedAt   uint64    // the number of the latest attempt when it last was
	running    int
	answerTime time.Duration // of the latest success
}

func (o *outage) holding() bool { return o.resumed.IsZero() }

func (o *outage) resume(now time.Time) {
	o.resumed, o.width, o.notBefore = now, 1, time.Time{}
	o.imagined, o.imaginedUntil = 0, time.Time{}
}

// notBeforeFor returns the time that the vendor has named for such a request, or zero. t may be nil for any.
func (o *outage) notBeforeFor(t *Traits) time.Time {
	if t != nil && !o.notBeforeCalls.Covers(t) {
		return time.Time{}
	}
	return o.notBefore
}

// within reports whether all of o's calls are p's.
func (o *outage) within(p Pattern) bool {
	var sample *Traits
	if len(o.tried) > 0 {
		sample = &o.tried[0]
	}
	return p.Includes(o.Pattern, sample)
}

// stale reports whether nothing has borne the outage out for a while.
func (o *outage) stale(now time.Time) bool {
	return o.queue.Len()+o.running == 0 && now.After(o.imaginedUntil) && now.Sub(latest(o.lastFailure, o.notBefore, o.resumed)) > evidenceLife
}

// noteFailure takes the failure of an attempt that began then.
func (o *outage) noteFailure(now, began time.Time) {
	o.lastFailure, o.failTime, o.next = now, now.Sub(began), nil
	if o.probeOut.After(began) {
		return
	}
	o.probeOut = time.Time{}
	if o.probed.After(began) && !o.probed.Equal(now) && o.running > 0 { // a later probe is still out
		o.probeOut = o.probed
	}
}

// noteTried gives other kinds of call their turn to probe. A probe counts as it starts, since it may
// hang, be cancelled or never leave.
func (o *outage) noteTried(traits *Traits) {
	o.tried, o.next = append(o.tried[max(len(o.tried)+1-triedKept, 0):], *traits), nil
}

// distance returns in how many traits a request differs from the one that it is most like, of the
// latest n attempts.
func (o *outage) distance(t *Traits, n int) int {
	least := traitCount
	for i := max(len(o.tried)-n, 0); i < len(o.tried); i++ {
		least = min(least, traitCount-t.agreement(&o.tried[i]).size())
	}
	return least
}

// merit ranks w as a probe. The best is least like the latest, so that one bad item cannot
// keep good ones out. Being safe is worth a little more than one difference.
func (o *outage) merit(w *Waiter) int {
	n := triedLately
	if w.Failures > 0 {
		n = triedKept // it may itself be the bad item
	}
	merit := 32*o.distance(w.Traits, n) - min(w.Failures, 15)
	if w.Safe || o.harmless {
		merit += 48
	}
	if !o.notBeforeFor(w.Traits).After(o.probed) {
		merit += 32 * traitCount // more than all the rest, since the others must wait
	}
	return merit
}

// consider makes w the next probe, if it is better. Among equals the newest has the most time left.
func (o *outage) consider(w *Waiter) {
	if o.next != nil && o.merit(w) >= o.merit(o.next) {
		o.next = w
	}
}

// nextProbe returns the waiter that is to probe, and when. The queue must not be empty.
func (o *outage) nextProbe(now time.Time) (*Waiter, time.Time) {
	if earliest := o.probed.Add(minProbeGap); now.Before(earliest) {
		return nil, earliest
	}
	if o.next == nil {
		best, place := 0, o.queue.Back()
		for n := 0; place != nil && n < probeCandidates; n, place = n+1, place.Prev() {
			w := waiterAt(place)
			if merit := o.merit(w); o.next == nil || merit > best {
				o.next, best = w, merit
			}
		}
	}
	return o.next, o.probeTime(o.next)
}

// probeTime returns the earliest that w may go as a probe.
func (o *outage) probeTime(w *Waiter) time.Time {
	gap := min(max(o.probed.Sub(o.since)/4, minProbeGap), maxProbeGap)
	switch {
	case o.late >= lateCrowd:
		gap = minProbeGap
	case !w.Safe && !o.harmless:
		gap = max(2*gap, minRiskyGap)
	}
	ready := latest(w.Ready, o.probed)
	if o.queue.Len() > 1 {
		ready = earliest(ready, o.probed.Add(maxProbeGap)) // its backoff must not keep the others waiting
	}
	return latest(o.probed.Add(gap), ready, o.notBeforeFor(w.Traits))
}

// claimEarlyProbe reports whether a call that cannot wait may see if the vendor is back after all. It has
// a pace apart from the other probes if it is unlike all of those, or if a queue would always be first.
func (o *outage) claimEarlyProbe(now time.Time, w *Waiter) bool {
	last := &o.probed
	if o.queue.Len() > 0 || o.distance(w.Traits, triedKept) > 0 {
		last = &o.probedNew
	}
	if now.Sub(*last) < min(max(last.Sub(o.since)/4, time.Second), time.Minute) {
		return false
	}
	*last = now
	return true
}

// trustTime returns when a probe will have lasted so much longer than a failure that it is
// probably being served. A slow vendor would otherwise keep everyone waiting for its answer.
func (o *outage) trustTime() time.Time {
	if o.probeOut.IsZero() {
		return time.Time{}
	}
	return o.probeOut.Add(o.failTime*3/2 + time.Second)
}

// resumeTime returns when w may go, while calls resume.
func (o *outage) resumeTime(now time.Time, w *Waiter) time.Time {
	if o.running == 0 || float64(o.running+1) <= o.width {
		return now
	}
	at := o.resumed.Add(time.Duration(o.running) * time.Second / widthPerSecond)
	if !w.Deadline.IsZero() {
		at = earliest(at, w.Deadline.Add(-o.answerTime*3/2)) // any later and it could not finish
	}
	return at
}

func waiterAt(place *list.Element) *Waiter {
	w, _ := place.Value.(*Waiter)
	return w
}

func latest(t time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(t) {
			t = other
		}
	}
	return t
}

// earliest returns the sooner of two times, of which zero is never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
