package trail

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/outage"
)

const (
	// Blip is how long an outage can last without being reported.
	Blip = time.Second
	// outagesKept is how many a Ledger keeps once they are over.
	outagesKept = 5
)

// Totals count what became of the calls that met an outage. policy.Outage describes them.
type Totals struct{ Held, Saved, Lost, Refused, RefusedSucceeded int64 }

func (t *Totals) add(n Totals) {
	*t = Totals{t.Held + n.Held, t.Saved + n.Saved, t.Lost + n.Lost, t.Refused + n.Refused, t.RefusedSucceeded + n.RefusedSucceeded}
}

// An Outage lasts from when some of a circuit's calls are found to be failing until one like them
// succeeds, or if their breaker has opened, until that closes.
type Outage struct {
	outage.Group // zero for all calls
	Cause        string
	Throttled    bool
	Observed     bool
	State        breaker.State
	Began, Ended time.Time
	EndedBy      string
	// Spread is when all of its calls began to fail. Began is earlier if it grew out of a narrower outage.
	Spread time.Time
	Totals

	sample  *outage.Traits // of one of its calls; nil if none is known
	last    time.Time      // when it was last borne out
	waiting int            // its held calls that have not ended
	wider   *Outage        // that has taken its place; nil if none has
}

func (o *Outage) current() *Outage {
	for o.wider != nil {
		o = o.wider
	}
	return o
}

func (o *Outage) holdOver() bool { return !o.Ended.IsZero() || o.State != breaker.Closed }

// A Ledger is the record of a circuit's outages. The zero Ledger is empty.
type Ledger struct {
	busy atomic.Bool // an outage is going on

	mu      sync.Mutex
	ongoing outage.Index[*Outage]
	past    []*Outage // oldest first
	losses  []loss    // in no outage so far
	told    *Outage   // the one hold whose start has been reported, and not its end
}

// A loss is a call that may turn out to have been among the first of an outage.
type loss struct {
	began, ended time.Time
	traits       *outage.Traits
}

// Quiet reports whether no outage is going on.
func (l *Ledger) Quiet() bool { return !l.busy.Load() }

// Down notes that the calls of o are failing, and returns their outage, or nil if room others are
// going on. o.Began is zero if it is not known. sample is one of the calls, or nil.
func (l *Ledger) Down(now time.Time, o Outage, sample *outage.Traits, room int) *Outage {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.ongoing.Get(o.Pattern)
	if known == nil && sample != nil {
		known = l.find(now, sample)
	}
	if known == nil || !known.Includes(o.Pattern, sample) {
		if l.ongoing.Len() >= room {
			return nil
		}
		known = l.begin(now, o, sample)
	}
	if known.Throttled != o.Throttled {
		known.Cause, known.Throttled = o.Cause, o.Throttled
	}
	known.last = now
	return known
}

// begin adds an outage, which takes the place of narrower ones that have not opened.
func (l *Ledger) begin(now time.Time, o Outage, sample *outage.Traits) *Outage {
	earliest := cmp.Or(o.Began, now.Add(-RecentSpan))
	o.Began, o.sample = cmp.Or(o.Began, now), sample
	l.losses = slices.DeleteFunc(l.losses, func(lost loss) bool {
		own := !lost.ended.Before(earliest) && o.Covers(lost.traits)
		if own {
			o.Lost++
			o.Began = slices.MinFunc([]time.Time{o.Began, lost.began}, time.Time.Compare)
		}
		return own
	})
	o.Spread = o.Began
	for other := range l.ongoing.All() {
		if other.State == breaker.Closed && o.Includes(other.Pattern, other.sample) {
			o.add(other.Totals)
			o.waiting += other.waiting
			o.Began = slices.MinFunc([]time.Time{o.Began, other.Began}, time.Time.Compare)
			other.wider = &o
			l.ongoing.Delete(other.Pattern)
		}
	}
	l.ongoing.Add(o.Pattern, &o)
	l.busy.Store(true)
	return &o
}

// find returns the widest outage that a call has met since then, or nil.
func (l *Ledger) find(since time.Time, traits *outage.Traits) *Outage {
	if found := l.ongoing.Covering(traits); len(found) > 0 {
		return found[0]
	}
	for _, o := range slices.Backward(l.past) {
		if o.Ended.After(since) && o.Covers(traits) {
			return o
		}
	}
	return nil
}

func (l *Ledger) end(at time.Time, o *Outage, why string) {
	o.Ended, o.EndedBy, o.State = at, why, breaker.Closed
	l.ongoing.Delete(o.Pattern)
	l.busy.Store(l.ongoing.Len() > 0)
	if len(l.past) == outagesKept {
		// Blips must not push out the outage that someone will ask about.
		i := max(slices.IndexFunc(l.past, func(old *Outage) bool { return old.Ended.Sub(old.Began) <= Blip }), 0)
		l.past = slices.Delete(l.past, i, i+1)
	}
	l.past = append(l.past, o)
}

// Up ends the outages that the success of an attempt disproves, and reports whether there were any.
func (l *Ledger) Up(now, began time.Time, traits *outage.Traits) (ended bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, o := range l.ongoing.Covering(traits) {
		if o.State == breaker.Closed && !began.Before(o.Spread) {
			l.end(now, o, "a call succeeded")
			ended = true
		}
	}
	return ended
}

// Changed notes that the breaker of to's calls is now in to.State, and returns their outage.
func (l *Ledger) Changed(now time.Time, to Outage) Outage {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.ongoing.Get(to.Pattern)
	switch {
	case to.State != breaker.Closed:
		if o == nil {
			o = l.begin(now, to, nil)
		}
		o.State, o.Throttled = to.State, false
	case o == nil:
		return Outage{}
	default:
		l.end(now, o, to.Cause)
	}
	return *o
}

// Refused counts a call that the breaker of p refused.
func (l *Ledger) Refused(p outage.Pattern) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o := l.ongoing.Get(p); o != nil {
		o.Refused++
	}
}

// Count adds a call that has ended to the outage that it met, and returns that outage's calls. It
// remembers room lost calls that met none.
func (l *Ledger) Count(now, began time.Time, traits *outage.Traits, n Totals, room int) outage.Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o := l.find(began, traits); o != nil {
		o.add(n)
		o.last = now
		return o.Group
	}
	if n.Lost > 0 {
		l.losses = append(l.losses[max(len(l.losses)+1-room, 0):], loss{began, now, traits})
	}
	return outage.Group{}
}

// LostSince returns the lost calls that began after then, and are in no outage.
func (l *Ledger) LostSince(then time.Time) (lost []*outage.Traits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, call := range l.losses {
		if call.began.After(then) {
			lost = append(lost, call.traits)
		}
	}
	return lost
}

// Hold counts a call that o holds, which Release must follow. It returns how long until o is worth
// reporting, if it is the first.
func (l *Ledger) Hold(now time.Time, o *Outage) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	o = o.current()
	o.Held++
	o.waiting++
	if o.Held > 1 {
		return 0
	}
	return o.Began.Add(Blip).Sub(now)
}

// Release notes that a call which o held has ended.
func (l *Ledger) Release(o *Outage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o.current().waiting--
}

// HoldBegun returns o, and true if its hold is now to be reported. Only one is at a time.
func (l *Ledger) HoldBegun(now time.Time, o *Outage) (Outage, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o = o.current()
	due := l.told == nil && !o.holdOver() && now.Sub(o.Began) >= Blip
	if due {
		l.told = o
	}
	return *o, due
}

// HoldEnded returns the outage whose hold was reported, once that is over and its calls have ended.
func (l *Ledger) HoldEnded() (Outage, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.told == nil {
		return Outage{}, false
	}
	o := l.told.current()
	due := o.holdOver() && o.waiting == 0
	if due {
		l.told = nil
	}
	return *o, due
}

// Tidy ends the outages that nothing has borne out lately, and reports whether a later Tidy has anything to do.
func (l *Ledger) Tidy(now time.Time) (left bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for o := range l.ongoing.All() {
		switch {
		case o.State != breaker.Closed:
		case now.Sub(o.last) >= RecentSpan:
			l.end(o.last, o, "no more calls came")
		default:
			left = true
		}
	}
	if len(l.losses) > 0 && now.Sub(l.losses[len(l.losses)-1].ended) >= RecentSpan {
		l.losses = nil
	}
	return left || l.losses != nil
}

// Read returns the outages that are going on, oldest first, and the last few others, latest first.
func (l *Ledger) Read() (ongoing, past []Outage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for o := range l.ongoing.All() {
		ongoing = append(ongoing, *o)
	}
	slices.SortFunc(ongoing, func(a, b Outage) int {
		return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Route, b.Route), cmp.Compare(a.Credential, b.Credential))
	})
	for _, o := range slices.Backward(l.past) {
		past = append(past, *o)
	}
	return ongoing, past
}
