package outage

import "time"

// quietHold is how long a hold can last without being reported.
const quietHold = time.Second

// A Status is an outage at one moment. The zero Status is none.
type Status struct {
	Group
	Since     time.Time // when it began; zero if calls are resuming
	Waiting   int
	Cause     string
	Throttled bool      // the latest failure was a 429
	NotBefore time.Time // the vendor asked for no request before this
}

func (o *outage) status() Status {
	if !o.holding() {
		return Status{Group: o.Group, Waiting: o.queue.Len()}
	}
	return Status{o.Group, o.since, o.queue.Len(), o.cause, o.throttled, o.notBefore}
}

// Down reports whether the vendor looks down.
func (s Status) Down() bool { return !s.Since.IsZero() }

// Status describes the outage that a request would meet now.
func (t *Tracker) Status(now time.Time, traits *Traits) Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	if o := t.covering(now, traits); o != nil {
		return o.status()
	}
	return Status{}
}

// All describes every outage.
func (t *Tracker) All(now time.Time) (all []Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for o := range t.outages.All() {
		if !o.stale(now) {
			all = append(all, o.status())
		}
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
	for i := len(t.log) - 1; i >= 0; i-- {
		if s := t.log[i].state; s == failed || s == succeeded {
			return s == failed && now.Sub(t.lastFailure) < evidenceLife
		}
	}
	return false
}

// Imagine counts a call that would have been held, had its guard not been observing.
func (t *Tracker) Imagine(now time.Time, traits *Traits) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if o := t.covering(now, traits); o != nil && o.holding() {
		o.held++
		t.announce(now, o)
	}
}

// News is the start or the end of a hold. A circuit reports one hold at a time.
type News struct {
	Time  time.Time
	Part  string
	Cause string
	Since time.Time // when the outage began; zero if the hold has ended
	Held  int64     // how many calls waited, if it has
}

// TakeNews returns what has happened since it was last called.
func (t *Tracker) TakeNews() []News {
	t.mu.Lock()
	defer t.mu.Unlock()
	news := t.news
	t.news = nil
	return news
}

// announce reports o if it has lasted long enough. Otherwise it returns when it will have, or zero.
func (t *Tracker) announce(now time.Time, o *outage) time.Time {
	if t.announced != nil {
		return time.Time{}
	}
	if due := o.since.Add(quietHold); now.Before(due) {
		return due
	}
	t.announced = o
	t.news = append(t.news, News{Time: now, Part: o.String(), Cause: o.cause, Since: o.since})
	return time.Time{}
}

func (t *Tracker) announceEnd(now time.Time, o *outage, why string) {
	if t.announced == o {
		t.announced = nil
		t.news = append(t.news, News{Time: now, Part: o.String(), Cause: why, Held: o.held})
	}
	o.held = 0
}
