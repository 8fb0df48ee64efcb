package engine

import (
	"sync"
	"time"
)

// longSilence is how long a vendor may say nothing before that is worth showing, unless
// its answers have been taking nearly as long.
const longSilence = 5 * time.Second

// Overdue is the attempts of a circuit whose answers are long overdue.
type Overdue struct {
	Attempts int
	Since    time.Time     // when the oldest last showed a sign of life
	Slowest  time.Duration // the slowest recent answer; zero if there has been none
}

// unanswered lists a circuit's attempts that await their headers. The links are in the
// attempts, so that it allocates nothing, which container/list would.
type unanswered struct {
	mu     sync.Mutex
	newest *Attempt
}

// unansweredLink is an attempt's place in that list.
type unansweredLink struct {
	older, newer *Attempt
}

// NoteUnanswered lets a show as overdue until it is Answered. That takes a lock which all of
// a circuit's calls share, and can wait until a is MinStuckTime old.
func (a *Attempt) NoteUnanswered() {
	if a.call.circuit == nil {
		return
	}
	u := &a.call.circuit.unanswered
	a.listed = true
	u.mu.Lock()
	if u.newest != nil {
		a.link.older, u.newest.link.newer = u.newest, a
	}
	u.newest = a
	u.mu.Unlock()
}

// Answered notes that a has its response headers, or an error.
func (a *Attempt) Answered() {
	if a.listed {
		a.unlist()
	}
}

func (a *Attempt) unlist() {
	u := &a.call.circuit.unanswered
	u.mu.Lock()
	older, newer := a.link.older, a.link.newer
	if older != nil {
		older.link.newer = newer
	}
	if newer != nil {
		newer.link.older = older
	} else {
		u.newest = older
	}
	a.listed, a.link = false, unansweredLink{}
	u.mu.Unlock()
}

// overdue returns the zero value unless such attempts are at least a tenth as many as the
// calls that have succeeded meanwhile. A stray one says nothing of the vendor.
func (c *circuit) overdue(now time.Time) Overdue {
	u := &c.unanswered
	u.mu.Lock()
	defer u.mu.Unlock()
	o, many := Overdue{Since: now, Slowest: c.latency.slowest()}, false
	successes := c.counters[Successes].Load()
	for a := u.newest; a != nil; a = a.link.older {
		if inner := a.Inner(); inner != nil && (a.call.Function || inner.circuit == c) {
			continue // the calls inside it speak for it
		}
		if silence := a.silence(now); silence >= a.call.overdueAfter(o.Slowest) {
			o.Attempts++
			many = many || int64(10*o.Attempts) >= successes-a.atStart.successes
			if since := now.Add(-silence); since.Before(o.Since) {
				o.Since = since
			}
		}
	}
	if !many {
		return Overdue{}
	}
	return o
}

// overdueAfter may be sooner than StuckTime, since nothing is done about it but to show it.
func (c *Call) overdueAfter(slowest time.Duration) time.Duration {
	switch {
	case c.Overrides.Total > c.Settings.Total.After && c.Settings.Total.After > 0: // the caller knows this call to be slow
		return max(c.Overrides.Total/3, longSilence)
	case slowest == 0:
		return longSilence
	default:
		return max(min(10*slowest, longSilence), 2*slowest, MinStuckTime)
	}
}
