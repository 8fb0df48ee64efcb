package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
)

// A Snapshot is a guard's state at one moment.
type Snapshot struct {
	State       breaker.State // the worst
	Forced      Force         // what a new circuit would start with
	Sharing     Sharing       // Shared only if the store also has every manual setting
	Counts      Counts
	Transitions [breaker.Open + 1]int64 // by the state entered
	Circuits    []CircuitSnapshot       // by key
}

// A CircuitSnapshot is one circuit's state at one moment.
type CircuitSnapshot struct {
	Key     string
	State   breaker.State
	Forced  Force
	Until   time.Time // when an open circuit next lets a call through; zero if unknown
	Counts  Counts
	Sharing Sharing
	Limits  gate.Status
}

// Snapshot returns the guard's state now.
func (g *Guard) Snapshot() Snapshot {
	g.syncer.Refresh()
	now := time.Now()
	settings := g.settings(now)
	circuits, forced := g.circuits.all()
	s := Snapshot{Forced: forced, Sharing: g.syncer.GuardSharing(), Circuits: make([]CircuitSnapshot, len(circuits))}
	var sweep breaker.Sweep
	for i, c := range circuits {
		s.Circuits[i] = c.snapshot(now, settings)
		sweep.Wait(c.breaker)
		s.State = max(s.State, s.Circuits[i].State)
	}
	if g.showFileForce(&s); s.Forced == ForcedOpen {
		s.State = breaker.Open
	}
	slices.SortFunc(s.Circuits, func(a, b CircuitSnapshot) int { return strings.Compare(a.Key, b.Key) })
	s.Counts = g.totals.load()
	for state := range s.Transitions {
		s.Transitions[state] = g.transitions[state].Load()
	}
	return s
}

func (c *circuit) snapshot(now time.Time, s *Settings) CircuitSnapshot {
	status := c.breaker.Status(now, &s.Breaker)
	if status.State != breaker.Open {
		status.Until = time.Time{}
	}
	return CircuitSnapshot{
		Key: c.key, State: status.State, Forced: status.Forced, Until: status.Until,
		Counts: c.counters.load(), Sharing: c.guard.syncer.CircuitSharing(), Limits: c.gate.Status(now, &s.Limit),
	}
}

// History returns the recent traffic and transitions of the circuit with the
// given key, oldest first.
func (g *Guard) History(key string) ([]Point, []Transition) {
	c := g.circuits.find(key)
	if c == nil {
		return nil, nil
	}
	return c.history.recent(time.Now())
}
