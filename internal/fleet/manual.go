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

// A Setting is one part of a ManualChange, on its way to the store.
type Setting struct {
	Whole bool // it is for the whole guard, not for Key
	Key   string
	Force breaker.Force
	Made  time.Time
}

func (m *ManualChange) settings(made time.Time) (list []Setting) {
	if m.Whole {
		list = append(list, Setting{Whole: true, Force: m.All, Made: made})
	}
	for key, force := range m.Circuits {
		list = append(list, Setting{Key: key, Force: force, Made: made})
	}
	return list
}

func (m *ManualChange) apply(s Setting) {
	if s.Whole {
		*m = ManualChange{Whole: true, All: s.Force, Circuits: map[string]breaker.Force{}}
	} else {
		m.Circuits[s.Key] = s.Force
	}
}

// combine returns the settings of both lists, without those that a later one replaces.
func combine(earlier, later []Setting) []Setting {
	keys := map[string]bool{}
	for _, s := range later {
		if s.Whole {
			return later
		}
		keys[s.Key] = true
	}
	return append(slices.DeleteFunc(slices.Clone(earlier), func(s Setting) bool { return !s.Whole && keys[s.Key] }), later...)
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

// stampFor returns the stamp of the setting that applies to key.
func (l *ManualLog) stampFor(key string) int64 { return max(l.All.Stamp, l.Circuits[key].Stamp) }

// merge adds the settings of other that are later than l's, and reports whether there were any.
func (l *ManualLog) merge(other *ManualLog) (added bool) {
	if other.All.Stamp > l.All.Stamp {
		l.All, added = other.All, true
		maps.DeleteFunc(l.Circuits, func(_ string, e ManualEntry) bool { return e.Stamp <= l.All.Stamp })
	}
	for key, e := range other.Circuits {
		if e.Stamp > l.stampFor(key) {
			l.Circuits[key], added = e, true
		}
	}
	return added
}

// forces reports whether l holds any circuit open or closed.
func (l *ManualLog) forces() bool {
	for _, e := range l.Circuits {
		if e.Force != breaker.Released {
			return true
		}
	}
	return l.All.Force != breaker.Released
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
	unsent   []Setting   // oldest first
	unstored atomic.Bool // a change is unsent, or on its way

	// Only the Syncer's goroutine uses these.
	log     *ManualLog // as last read, with whatever the store had lost
	restore bool       // the store has lost some of it
}

// putBack returns settings that did not reach the store to the unsent ones.
func (m *manual) putBack(settings []Setting) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsent = combine(settings, m.unsent)
}

// Force makes a manual change for the fleet. It holds here at once, and is kept
// until the store has it. The wait for listeners is left to the caller.
func (s *Syncer) Force(change ManualChange) {
	s.otherUses.Add(1)
	s.manual.mu.Lock()
	s.forceHere(change, true)
	if !s.client.closed.Load() {
		s.manual.unsent = combine(s.manual.unsent, change.settings(time.Now()))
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
		switch {
		case justMade:
			c.forgetFleet()
			c.ignoreView = true
			l.Force(now, c.rule(now), force)
		case l.Status().Forced != force:
			c.forgetFleet()
			c.announce(true, func() { l.Force(now, c.rule(now), force) })
		}
		l.UnlockNoWait()
	}
}

// applyManualLog takes in a reply's log, which is nil if it has not changed. restored
// says that the store has just been offered this Syncer's own. It reports whether a
// guard-wide setting is new, which restarts circuits without listing them as changed.
func (s *Syncer) applyManualLog(log *ManualLog, restored bool) (wiped bool) {
	m := &s.manual
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() { m.unstored.Store(len(m.unsent) > 0) }()
	if log == nil {
		return false
	}
	// A loss of data must not undo what someone did by hand.
	m.restore = !restored && log.merge(m.log)
	if m.restore {
		s.wakeUp()
	}
	wiped = m.log.Stamp != Unknown && log.All.Stamp != m.log.All.Stamp
	m.log = log

	// An unsent setting holds here, except where the store has a later one.
	inForce := log.asChange()
	m.unsent = slices.DeleteFunc(m.unsent, func(unsent Setting) bool {
		if unsent.Whole {
			return s.madeAfter(log.All.Stamp, unsent)
		}
		return s.madeAfter(log.stampFor(unsent.Key), unsent)
	})
	for _, unsent := range m.unsent {
		inForce.apply(unsent)
		if !unsent.Whole {
			continue
		}
		for key, e := range log.Circuits {
			if s.madeAfter(e.Stamp, unsent) {
				inForce.Circuits[key] = e.Force
			}
		}
	}
	s.forceHere(inForce, false)
	return wiped
}

// madeAfter reports whether stamp is surely later than unsent. A stamp in the future
// is not: it dates from before the store's clock was set back.
func (s *Syncer) madeAfter(stamp int64, unsent Setting) bool {
	return s.clock.latest(unsent.Made) < stamp && stamp <= s.clock.stamp
}
