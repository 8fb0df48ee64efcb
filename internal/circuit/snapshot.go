package circuit

import (
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/trail"
)

// A Snapshot is a guard's state at one moment.
type Snapshot struct {
	State       breaker.State  // the worst
	Forced      Force          // what a new circuit would start with
	Sharing     Sharing        // Shared only if the store also has every manual setting
	ByFile      bool           // the policy file keeps every circuit open
	Settings    *call.Settings // what a new circuit would have
	Observing   bool
	Counts      Counts
	Transitions [breaker.Open + 1]int64 // by the state entered
	Circuits    []CircuitSnapshot       // by key
}

// A CircuitSnapshot is one circuit's state at one moment.
type CircuitSnapshot struct {
	Key      string
	State    breaker.State // the worst of Whole and its parts
	Whole    breaker.State // of the breaker of all its calls
	Forced   Force
	ByFile   bool // the policy file keeps it open
	Settings *call.Settings
	Until    time.Time // when an open circuit next lets a call through; zero if unknown
	Counts   Counts
	Sharing  Sharing
	Limits   gate.Status
	Held     int            // calls that wait for the vendor, or for their turn after it has come back
	Parts    []PartSnapshot // those that are held or not closed, by name
	Down     []PartSnapshot // those whose vendor looks down, under a policy that holds no calls

	Recent    trail.Point // its calls of the last RecentSpan, or else its latest, since it last closed
	LastCall  time.Time   // when one last ended
	LastFault call.Fault  // of the latest attempt that said anything of the vendor
	Overdue   Overdue
}

// A PartSnapshot is the state of some of a circuit's calls. State and Until of the part
// that has no name are the circuit's.
type PartSnapshot struct {
	Name      string
	State     breaker.State
	Until     time.Time
	HeldSince time.Time // when the outage began; zero unless calls are held
	Held      int
	Cause     string // of the outage, unless its breaker has opened
	Throttled bool   // that cause is a 429
}

// Holding reports whether any of the circuit's calls would be held.
func (c *CircuitSnapshot) Holding() bool {
	return slices.ContainsFunc(c.Parts, func(p PartSnapshot) bool { return !p.HeldSince.IsZero() })
}

// Snapshot returns the guard's state now.
func (g *Guard) Snapshot() Snapshot {
	g.syncer.Refresh()
	now := time.Now()
	settings := g.settings(now)
	circuits, forced := g.circuits.all()
	s := Snapshot{Forced: forced, Settings: settings, Observing: settings.Observe, Sharing: g.syncer.GuardSharing(), Circuits: make([]CircuitSnapshot, len(circuits))}
	var sweep breaker.Sweep
	for i, c := range circuits {
		s.Circuits[i] = c.snapshot(now, c.settings(now), &sweep)
		s.State = max(s.State, s.Circuits[i].State)
	}
	g.showFileForce(&s)
	if s.Forced == ForcedOpen {
		s.State = breaker.Open
	}
	slices.SortFunc(s.Circuits, func(a, b CircuitSnapshot) int { return strings.Compare(a.Key, b.Key) })
	s.Counts = g.totals.load()
	for state := range s.Transitions {
		s.Transitions[state] = g.transitions[state].Load()
	}
	return s
}

// snapshot gives a circuit the worst state of its parts.
func (c *Circuit) snapshot(now time.Time, s *call.Settings, sweep *breaker.Sweep) CircuitSnapshot {
	status := c.whole.status(now, &s.Breaker, sweep)
	snapshot := CircuitSnapshot{
		Key: c.key, State: status.State, Whole: status.State, Forced: status.Forced, Until: status.Until,
		Counts: c.counters.load(), Sharing: c.guard.syncer.CircuitSharing(), Limits: c.limitStatus(now, s),
		Settings: s, Recent: c.History.Lately(now), LastCall: time.Unix(0, c.used.Load()), Overdue: c.overdue(),
		LastFault: c.History.LastFault(),
	}
	c.followRestart()
	for _, b := range c.parts.all() {
		status := b.status(now, &s.Breaker, sweep)
		if status.State > snapshot.State {
			snapshot.State, snapshot.Until = status.State, status.Until
		}
		if status.State != breaker.Closed {
			snapshot.Parts = append(snapshot.Parts, PartSnapshot{Name: b.name, State: status.State, Until: status.Until})
		}
	}
	for _, o := range c.Outages.All(now) {
		snapshot.Held += o.Waiting
		p := PartSnapshot{Name: o.String(), Held: o.Waiting, Cause: o.Cause, Throttled: o.Throttled}
		switch {
		case !o.Down():
		case s.Retry.Hold == 0:
			snapshot.Down = append(snapshot.Down, p)
		default:
			p.HeldSince = o.Since
			snapshot.Parts = append(snapshot.Parts, p)
		}
	}
	byName := func(a, b PartSnapshot) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(snapshot.Parts, byName)
	slices.SortFunc(snapshot.Down, byName)
	return snapshot
}

// History returns that of the circuit with the given key, which is empty if there is none.
func (g *Guard) History(key string) *trail.History {
	if c := g.circuits.find(key); c != nil {
		return &c.History
	}
	return new(trail.History)
}
