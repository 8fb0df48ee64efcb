package outage

import (
	"fmt"
	"slices"
	"time"
)

// A Status is an outage at one moment. The zero Status is none.
type Status struct {
	Group
	Since     time.Time // when it began; zero if calls are resuming
	Waiting   int
	Cause     string
	Throttled bool      // the latest failure was a 429
	NotBefore time.Time // the vendor asked for no request before this

	// Only All gives these, and only while calls are held.
	NextTry time.Time // when a probe may next go
	GiveUp  time.Time // when the call that has waited longest stops; zero if none waits
	Sample  *Traits   // of one that was tried
}

// status describes o for a request with those traits, or with nil for all its calls.
func (o *outage) status(traits *Traits) Status {
	if !o.holding() {
		return Status{Group: o.Group, Waiting: o.queue.Len()}
	}
	return Status{Group: o.Group, Since: o.since, Waiting: o.queue.Len(), Cause: o.cause, Throttled: o.throttled, NotBefore: o.notBeforeFor(traits)}
}

// Down reports whether the vendor looks down.
func (s Status) Down() bool { return !s.Since.IsZero() }

// Status describes the outage that a request would meet now.
func (t *Tracker) Status(now time.Time, traits *Traits) Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	if o := t.covering(now, traits); o != nil {
		return o.status(traits)
	}
	return Status{}
}

// All describes every outage.
func (t *Tracker) All(now time.Time) (all []Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for o := range t.outages.All() {
		if o.stale(now) {
			continue
		}
		s := o.status(nil)
		s.NextTry = s.NotBefore
		if s.Down() && s.Waiting > 0 {
			_, s.NextTry = o.nextProbe(now)
			s.GiveUp = waiterAt(o.queue.Front()).GiveUp
		}
		if s.Down() {
			s.Sample = new(o.tried[0])
		}
		all = append(all, s)
	}
	return all
}

// Waiting returns how many calls are waiting.
func (t *Tracker) Waiting() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting
}

// Failing reports whether the latest attempt to end was a failure that waiting could mend.
func (t *Tracker) Failing(now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range slices.Backward(t.log) {
		if s := e.state; s == failed || s == succeeded {
			return s == failed && now.Sub(t.lastFailure) < evidenceLife
		}
	}
	return false
}

// Imagine counts a call that would have been held until then, had its guard not been observing.
func (t *Tracker) Imagine(now time.Time, traits *Traits, until time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if o := t.covering(now, traits); o != nil && o.holding() {
		o.imagined++
		o.imaginedUntil = until
	}
}

// Shared returns the calls that are like all of these. route is that of the last.
func Shared(route string, all []*Traits) Group {
	last, shared := all[len(all)-1], allTraits
	for _, t := range all {
		shared &= last.agreement(t)
	}
	return last.group(shared, route)
}

// Includes reports whether all of other's calls are p's. sample is one of them, or nil.
func (p Pattern) Includes(other Pattern, sample *Traits) bool {
	return p == other || p == Pattern{} || (sample != nil && other.mask.has(p.mask) && p.Covers(sample))
}

// Fingerprint returns what stands for a tenant or a subject in the name of a Group.
func Fingerprint(name string) string { return fmt.Sprintf("%06x", Conceal(Hash(0, name))>>40) }
