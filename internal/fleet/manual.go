package fleet

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A ManualChange sets some or all of a guard's circuits by hand.
type ManualChange struct {
	// Whole says that All is set, and that this replaces all earlier settings.
	Whole    bool
	All      breaker.Force
	Circuits map[string]breaker.Force // the exceptions to All
}

// Empty reports whether m sets nothing.
func (m *ManualChange) Empty() bool { return !m.Whole && len(m.Circuits) == 0 }

// add applies a later change to m, which then shares no memory with it.
func (m *ManualChange) add(later ManualChange) {
	if later.Whole {
		*m = ManualChange{Whole: true, All: later.All}
	}
	if m.Circuits == nil {
		m.Circuits = map[string]breaker.Force{}
	}
	maps.Copy(m.Circuits, later.Circuits)
}

// A ManualLog is a guard's manual settings as the store has them. Each has a stamp
// of its own, so that copies can be merged after the store loses data.
type ManualLog struct {
	Stamp    int64 // of the latest change; zero if there is none on record
	All      ManualEntry
	Circuits map[string]ManualEntry // those made after All
}

// A ManualEntry is one setting, with the stamp of when it was made.
type ManualEntry struct {
	Force breaker.Force
	Stamp int64
}

// lacks reports whether other has a setting that l neither has nor has replaced.
func (l *ManualLog) lacks(other *ManualLog) bool {
	for key, e := range other.Circuits {
		if e.Stamp > max(l.All.Stamp, l.Circuits[key].Stamp) {
			return true
		}
	}
	return other.All.Stamp > l.All.Stamp
}

func (l *ManualLog) asChange() ManualChange {
	m := ManualChange{Whole: true, All: l.All.Force, Circuits: map[string]breaker.Force{}}
	for key, e := range l.Circuits {
		if e.Force != m.All {
			m.Circuits[key] = e.Force
		}
	}
	return m
}

// manual is a Syncer's manual settings.
type manual struct {
	mu       sync.Mutex
	unsent   ManualChange
	unstored atomic.Bool // a change is unsent, or on its way

	// Only the Syncer's goroutine uses these.
	log     *ManualLog // as last read
	restore bool       // the store has lost some of it
}

// putBack returns a change that did not reach the store to the unsent ones.
func (m *manual) putBack(change ManualChange) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var unsent ManualChange
	unsent.add(change)
	unsent.add(m.unsent)
	m.unsent = unsent
}

// Force makes a manual change for the fleet. It holds here at once, and is kept
// until the store has it. The wait for listeners is left to the caller.
func (s *Syncer) Force(change ManualChange) {
	s.otherUses.Add(1)
	s.manual.mu.Lock()
	s.forceHere(change, true)
	if !s.client.closed.Load() {
		s.manual.unsent.add(change)
		s.manual.unstored.Store(true)
	}
	s.manual.mu.Unlock()
	s.roundTrip()
}

// forceHere applies change to this process's circuits. One that was just made here
// also restarts the circuits whose setting stays the same.
func (s *Syncer) forceHere(change ManualChange, justMade bool) {
	s.guard.Prepare(change)
	var circuits []*Circuit
	if change.Whole {
		circuits = s.all()
	} else {
		for _, key := range slices.Sorted(maps.Keys(change.Circuits)) {
			if c := s.find(key); c != nil {
				circuits = append(circuits, c)
			}
		}
	}
	now := time.Now()
	for _, c := range circuits {
		force, named := change.Circuits[c.key]
		if !named {
			force = change.All
		}
		l := c.local.Lock()
		if justMade || l.Status().Forced != force {
			c.forgetFleet()
			c.ignoreView = c.ignoreView || justMade
			l.Force(now, s.guard.Rule(now), force)
		}
		l.UnlockNoWait()
	}
}

// applyManualLog takes in the log from the reply to out, which is nil if it has not
// changed. It reports whether a guard-wide setting is new, which restarts circuits
// without listing them as changed.
func (s *Syncer) applyManualLog(out *outgoing, log *ManualLog) (wiped bool) {
	m := &s.manual
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unstored.Store(!m.unsent.Empty())
	// A loss of data must not undo what someone did by hand.
	if m.restore = log != nil && out.Restore == nil && log.lacks(m.log); m.restore {
		s.wakeUp()
	}
	if log == nil || m.restore {
		return false
	}
	wiped = m.log.Stamp != Unknown && log.All.Stamp != m.log.All.Stamp
	m.log = log
	inForce := log.asChange()
	inForce.add(m.unsent)
	s.forceHere(inForce, false)
	return wiped
}
