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
	ByFile      bool          // the policy file keeps every circuit open
	Settings    *Settings     // what a new circuit would have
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
	Settings *Settings
	Until    time.Time // when an open circuit next lets a call through; zero if unknown
	Counts   Counts
	Sharing  Sharing
	Limits   gate.Status
	Held     int            // calls that wait for the vendor, or for their turn after it has come back
	Parts    []PartSnapshot // those that are held or not closed, by name
	Down     []PartSnapshot // those whose vendor looks down, though their calls still go out

	Recent    Point     // its calls of the last RecentSpan, or else its latest, since it last closed
	LastCall  time.Time // when one last ended
	LastFault Fault     // of the latest attempt that said anything of the vendor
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

// snapshot gives a circuit the worst state of its parts.
func (c *circuit) snapshot(now time.Time, s *Settings, sweep *breaker.Sweep) CircuitSnapshot {
	status := c.breaker.status(now, &s.Breaker, sweep)
	snapshot := CircuitSnapshot{
		Key: c.key, State: status.State, Whole: status.State, Forced: status.Forced, Until: status.Until,
		Counts: c.counters.load(), Sharing: c.guard.syncer.CircuitSharing(), Limits: c.limitStatus(now, s),
		Settings: s, Recent: c.history.lately(now), LastCall: time.Unix(0, c.used.Load()), Overdue: c.overdue(now),
		LastFault: Fault(c.history.lastFault.Load()), //nolint:gosec // it was stored from a Fault
	}
	if !c.parts.inUse.Load() {
		return snapshot
	}
	c.followRestart()
	parts, breakers := c.snapshotParts(now)
	for i, p := range parts {
		if b := breakers[i]; b != nil {
			status := b.status(now, &s.Breaker, sweep)
			p.State, p.Until = status.State, status.Until
		}
		if p.State > snapshot.State {
			snapshot.State, snapshot.Until = p.State, p.Until
		}
		if snapshot.Held += p.Held; p.State != breaker.Closed || !p.HeldSince.IsZero() {
			snapshot.Parts = append(snapshot.Parts, p)
		} else if p.Cause != "" {
			snapshot.Down = append(snapshot.Down, p)
		}
	}
	byName := func(a, b PartSnapshot) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(snapshot.Parts, byName)
	slices.SortFunc(snapshot.Down, byName)
	return snapshot
}

// snapshotParts returns all that can be told of the parts in trouble without asking their breakers.
func (c *circuit) snapshotParts(now time.Time) (parts []PartSnapshot, breakers []*namedBreaker) {
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byLabel {
		c.expireEvidence(now, p)
		snapshot := PartSnapshot{Name: p.name, Held: p.waiting}
		switch o := p.outage; {
		case p.holding() && now.Before(o.until):
			snapshot.HeldSince, snapshot.Cause, snapshot.Throttled = o.since, o.cause, o.throttled
		case o != nil && !p.shut():
			snapshot.Cause, snapshot.Throttled = o.cause, o.throttled
		case p.waiting == 0 && !p.shut():
			continue
		}
		parts, breakers = append(parts, snapshot), append(breakers, p.breaker)
	}
	return parts, breakers
}

func (b *namedBreaker) status(now time.Time, rule *breaker.Rule, sweep *breaker.Sweep) breaker.Status {
	status := b.Status(now, rule)
	if sweep.Wait(b.Circuit); status.State != breaker.Open {
		status.Until = time.Time{}
	}
	return status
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

// Failures returns the latest few calls that failed or were throttled on the circuit with
// the given key, oldest first.
func (g *Guard) Failures(key string) (calls []Record) {
	c := g.circuits.find(key)
	if c == nil {
		return nil
	}
	c.history.mu.Lock()
	records := slices.Clone(c.history.failures)
	c.history.mu.Unlock()
	for _, r := range records {
		calls = append(calls, r.snapshot())
	}
	return calls
}
