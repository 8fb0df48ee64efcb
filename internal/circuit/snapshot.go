package circuit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/trail"
)

// A Snapshot is a guard's state at one moment.
type Snapshot struct {
	State       breaker.State // the worst
	Health      Health
	Forced      Force          // what a new circuit would start with
	Sharing     Sharing        // Shared only if the store also has every manual setting
	ByFile      bool           // the policy file keeps every circuit open
	Settings    *call.Settings // what a new circuit would have
	Counts      Counts
	Transitions [breaker.Open + 1]int64 // by the state entered
	Circuits    []CircuitSnapshot       // by key
}

// A CircuitSnapshot is one circuit's state at one moment.
type CircuitSnapshot struct { //nolint:revive // a Snapshot is a guard's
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
	Held     int // calls that wait for the vendor, or for their turn after it has come back

	Health   Health
	Outages  []OutageSnapshot // those going on, oldest first
	Past     []trail.Outage   // the last few others, latest first
	Results  trail.Results
	LastCall time.Time // when one last ended
	Overdue  Overdue
}

// An OutageSnapshot is an outage that is going on, and what comes next.
type OutageSnapshot struct {
	trail.Outage
	HeldSince time.Time // zero unless its calls would be held now
	Waiting   int
	NextTry   time.Time // when a call may next probe; zero if that is unknown
	GiveUp    time.Time // when the call that has waited longest stops; zero if none waits
}

// Holding reports whether any of the circuit's calls would be held.
func (c *CircuitSnapshot) Holding() bool {
	return slices.ContainsFunc(c.Outages, func(o OutageSnapshot) bool { return !o.HeldSince.IsZero() })
}

// Snapshot returns the guard's state now.
func (g *Guard) Snapshot() Snapshot {
	g.syncer.Refresh()
	now := time.Now()
	settings := g.settings(now)
	circuits, forced := g.circuits.all()
	s := Snapshot{Forced: forced, Settings: settings, Sharing: g.syncer.GuardSharing(), Circuits: make([]CircuitSnapshot, len(circuits))}
	var sweep breaker.Sweep
	for i, c := range circuits {
		s.Circuits[i] = c.snapshot(now, c.settings(now), &sweep)
		s.State, s.Health = max(s.State, s.Circuits[i].State), s.Health.and(s.Circuits[i].Health)
	}
	g.showFileForce(&s)
	if s.Forced == ForcedOpen {
		s.State = breaker.Open
	}
	if s.State == breaker.Open && len(circuits) == 0 && !settings.Observe {
		s.Health = Failing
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
		Settings: s, Results: c.History.Results(), LastCall: time.Unix(0, c.used.Load()), Overdue: c.overdue(),
	}
	c.followRestart()
	reopens := map[outage.Pattern]time.Time{{}: status.Until}
	for _, b := range c.parts.all() {
		status := b.status(now, &s.Breaker, sweep)
		reopens[b.group.Pattern] = status.Until
		if status.State > snapshot.State {
			snapshot.State, snapshot.Until = status.State, status.Until
		}
	}
	all, _ := c.followOutages(now)
	holds := map[outage.Pattern]outage.Status{}
	for _, hold := range all {
		snapshot.Held += hold.Waiting
		if hold.Down() && s.Retry.Hold > 0 {
			holds[c.widen(hold.Group).Pattern] = hold
		}
	}
	var ongoing []trail.Outage
	ongoing, snapshot.Past = c.Ledger.Read()
	for _, o := range ongoing {
		hold := holds[o.Pattern]
		snapshot.Outages = append(snapshot.Outages, OutageSnapshot{o, hold.Since, hold.Waiting, cmp.Or(reopens[o.Pattern], hold.NextTry), hold.GiveUp})
	}
	snapshot.Health = snapshot.health(now)
	return snapshot
}

// History returns that of the circuit with the given key, which is empty if there is none.
func (g *Guard) History(key string) *trail.History {
	if c := g.circuits.find(key); c != nil {
		return &c.History
	}
	return new(trail.History)
}
