package engine

import "time"

// A Ledger is a guard's manual settings as its store has them. Each has a stamp
// of its own, so that copies can be merged after the store loses data.
type Ledger struct {
	Stamp    int64 // of the latest change; zero if there is none on record
	All      Setting
	Circuits map[string]Setting // those later than All, which some may agree with
}

// A Setting is a Force, with the stamp of when it was set.
type Setting struct {
	Force Force
	Stamp int64
}

// lacks reports whether other has a setting that l neither has nor has replaced.
func (l *Ledger) lacks(other *Ledger) bool {
	for key, s := range other.Circuits {
		if s.Stamp > max(l.All.Stamp, l.Circuits[key].Stamp) {
			return true
		}
	}
	return other.All.Stamp > l.All.Stamp
}

func (l *Ledger) forces() Forces {
	f := Forces{Whole: true, All: l.All.Force, Circuits: map[string]Force{}}
	for key, s := range l.Circuits {
		if s.Force != f.All {
			f.Circuits[key] = s.Force
		}
	}
	return f
}

// force makes a manual change for the fleet. It holds here at once, and is kept
// until the store has it.
func (l *link) force(change Forces) []*circuit {
	l.looks.Add(1)
	l.forcing.Lock()
	circuits := l.guard.impose(change, func(c *circuit, now time.Time, f Force) {
		c.shared.startOver()
		c.shared.outdated = true
		c.force(now, f)
	})
	if !l.fleet.closed.Load() {
		l.unsent.add(change)
		l.unstored.Store(true)
	}
	l.forcing.Unlock()
	l.roundTrip()
	return circuits
}

// adopt takes in what the reply to r says of manual settings. It reports whether
// one for the whole guard is new, which wipes circuits without naming them.
func (w *worker) adopt(r *round, ledger *Ledger) (wiped bool) {
	w.forcing.Lock()
	defer w.forcing.Unlock()
	w.unstored.Store(!w.unsent.Empty())
	// A loss of data must not undo what someone did by hand.
	if w.restore = ledger != nil && r.Restore == nil && ledger.lacks(w.ledger); w.restore {
		w.nudge()
	}
	if ledger == nil || w.restore {
		return false
	}
	wiped = w.ledger.Stamp != Unknown && ledger.All.Stamp != w.ledger.All.Stamp
	w.ledger = ledger
	inForce := ledger.forces()
	inForce.add(w.unsent)
	w.guard.impose(inForce, func(c *circuit, now time.Time, f Force) {
		if c.forced != f {
			c.shared.startOver()
			c.force(now, f)
		}
	})
	return wiped
}

// unsend takes back a change that did not reach the store.
func (w *worker) unsend(change Forces) {
	w.forcing.Lock()
	defer w.forcing.Unlock()
	var unsent Forces
	unsent.add(change)
	unsent.add(w.unsent)
	w.unsent = unsent
}
