package circuit

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/outage"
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

// A Silent is an attempt whose answer has not all come.
type Silent interface {
	// Overdue returns how long it has been waiting for the vendor since the last sign of life.
	Overdue() time.Duration
}

// unanswered has a circuit's slow attempts, each with how many calls had succeeded when it was added.
type unanswered struct {
	mu       sync.Mutex
	attempts map[Silent]int64
}

// NoteSlow lets a show as overdue until NoteAnswered.
func (c *Circuit) NoteSlow(a Silent) {
	u := &c.unanswered
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.attempts == nil {
		u.attempts = map[Silent]int64{}
	}
	u.attempts[a] = c.counters[Successes].Load()
}

// NoteAnswered undoes NoteSlow.
func (c *Circuit) NoteAnswered(a Silent) {
	u := &c.unanswered
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.attempts, a)
	if len(u.attempts) == 0 {
		u.attempts = nil // a map never shrinks
	}
}

// overdue returns the zero value unless such attempts are at least a tenth as many as the
// calls that have succeeded meanwhile. A stray one says nothing of the vendor, and nor does one
// that has been stuck since before it recovered.
func (c *Circuit) overdue() Overdue {
	c.unanswered.mu.Lock()
	attempts := maps.Clone(c.unanswered.attempts)
	c.unanswered.mu.Unlock()

	o, patience := Overdue{Slowest: c.Latency.Slowest()}, longSilence
	if o.Slowest > 0 {
		patience = max(min(10*o.Slowest, longSilence), 2*o.Slowest, 2*c.Latency.Usual(time.Now()), outage.MinSilence)
	}
	var longest time.Duration
	var successes []int64
	for a, before := range attempts {
		silence, meanwhile := a.Overdue(), c.counters[Successes].Load()-before
		if silence >= patience && (meanwhile == 0 || silence < patience+longSilence) {
			longest, successes = max(longest, silence), append(successes, meanwhile)
		}
	}
	slices.Sort(successes)
	for i, meanwhile := range successes {
		if int64(10*(i+1)) >= meanwhile {
			o.Attempts, o.Since = len(successes), time.Now().Add(-longest)
			return o
		}
	}
	return Overdue{}
}
