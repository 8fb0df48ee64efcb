package otelx

import (
	"runtime"
	"sync"
	"weak"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
)

// A roster holds one provider's guards by name, without keeping them alive.
type roster struct {
	mu     sync.Mutex
	groups map[string]*group
}

// A group is the guards of one name, which share their series.
type group struct {
	guards   map[weak.Pointer[circuit.Guard]]*totals // as last read
	totals   totals                                  // with those of dropped guards, so that none falls
	circuits labels
}

// totals are counted for a whole guard, because it forgets circuits.
type totals struct {
	counts      circuit.Counts
	transitions [breaker.Open + 1]int64
}

// A reading is a group's state at one moment.
type reading struct {
	totals
	active    int64
	observing bool
	circuits  map[string]*tally // by label
}

// A tally adds up the circuits that share a label.
type tally struct {
	states                                [breaker.Open + 1]int64
	shared, degraded                      int64
	limited, holds                        bool
	holding, waiting                      int64
	concurrency, inFlight, queued, paused int64
}

func (r *roster) add(name string, g *circuit.Guard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.groups == nil {
		r.groups = map[string]*group{}
	}
	if r.groups[name] == nil {
		r.groups[name] = &group{guards: map[weak.Pointer[circuit.Guard]]*totals{}}
	}
	member := weak.Make(g)
	r.groups[name].guards[member] = new(totals)
	runtime.AddCleanup(g, func(name string) { r.remove(name, member) }, name)
}

func (r *roster) remove(name string, member weak.Pointer[circuit.Guard]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	guards := r.groups[name].guards
	if delete(guards, member); len(guards) == 0 {
		delete(r.groups, name)
	}
}

// read returns the state of each group, by name.
func (r *roster) read() map[string]*reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	readings := make(map[string]*reading, len(r.groups))
	for name, group := range r.groups {
		readings[name] = group.read()
	}
	return readings
}

func (gr *group) read() *reading {
	r := &reading{circuits: map[string]*tally{}}
	for member, last := range gr.guards {
		g := member.Value()
		if g == nil {
			continue
		}
		s := g.Snapshot()
		advance(gr.totals.counts[:], last.counts[:], s.Counts[:])
		advance(gr.totals.transitions[:], last.transitions[:], s.Transitions[:])
		r.active, r.observing = r.active+s.Counts.UnderWay(), r.observing || s.Observing
		if len(s.Circuits) == 0 {
			s.Circuits = []circuit.CircuitSnapshot{{State: s.State}} // it may be forced open before its first call
		}
		settings := g.Settings()
		for i := range s.Circuits {
			label := gr.label(&s.Circuits[i])
			if r.circuits[label] == nil {
				r.circuits[label] = new(tally)
			}
			r.circuits[label].add(&s.Circuits[i], settings)
		}
	}
	r.totals = gr.totals
	return r
}

// advance adds to sum what has been counted since last, and brings last up to now.
func advance(sum, last, now []int64) {
	for i := range sum {
		sum[i] += now[i] - last[i]
	}
	copy(last, now)
}

// label returns the value of holdfast.circuit for c. As many places again are kept
// for circuits in trouble, so that an alert can name them.
func (gr *group) label(c *circuit.CircuitSnapshot) string {
	limit := maxLabels
	if c.State != breaker.Closed || c.Holding() {
		limit *= 2
	}
	if label := clean(c.Key); label == "" || gr.circuits.admit(label, limit) {
		return label
	}
	return other
}

func (t *tally) add(c *circuit.CircuitSnapshot, s *call.Settings) {
	t.states[c.State]++
	switch c.Sharing {
	case circuit.Shared:
		t.shared++
	case circuit.Degraded:
		t.degraded++
	}
	t.limited, t.holds = t.limited || s.Limit.On(), t.holds || s.Retry.Hold > 0
	if t.waiting += int64(c.Held); c.Holding() {
		t.holding++
	}
	t.concurrency += int64(c.Limits.Concurrency)
	t.inFlight += int64(c.Limits.InFlight)
	t.queued += int64(c.Limits.Queued)
	if !c.Limits.PausedUntil.IsZero() {
		t.paused++
	}
}
