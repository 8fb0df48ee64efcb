package engine

import (
	"maps"
	"slices"
	"time"
)

// Force is a manual setting that overrides the breaker's rule.
type Force uint8

// The manual settings.
const (
	Released Force = iota
	ForcedOpen
	ForcedClosed
)

// Forces is a guard's manual settings, or a change to them.
type Forces struct {
	// Whole says that All is set, and that these replace all earlier settings.
	Whole    bool
	All      Force
	Circuits map[string]Force // the exceptions to All
}

// Empty reports whether f sets nothing.
func (f *Forces) Empty() bool { return !f.Whole && len(f.Circuits) == 0 }

// add lays later settings over f, which then shares no memory with them.
func (f *Forces) add(later Forces) {
	if later.Whole {
		*f = Forces{Whole: true, All: later.All}
	}
	if f.Circuits == nil {
		f.Circuits = map[string]Force{}
	}
	maps.Copy(f.Circuits, later.Circuits)
}

// Force sets the circuits with the given keys. With no key it sets them all,
// and those yet to be made. Each starts again with no record.
func (g *Guard) Force(f Force, keys []string) {
	change := Forces{Whole: len(keys) == 0, All: f, Circuits: map[string]Force{}}
	for _, key := range keys {
		change.Circuits[boundKey(key)] = f
	}
	var circuits []*circuit
	if g.link != nil {
		circuits = g.link.force(change)
	} else {
		circuits = g.impose(change, (*circuit).force)
	}
	var visit sweep
	for _, c := range circuits {
		c.mu.Lock()
		visit.unlock(c)
	}
}

// impose applies f in this process, with set under the lock of each circuit that
// it covers, and returns those. It does not wait for listeners.
func (g *Guard) impose(f Forces, set func(*circuit, time.Time, Force)) (circuits []*circuit) {
	now := time.Now()
	for _, key := range slices.Sorted(maps.Keys(f.Circuits)) {
		circuits = append(circuits, g.circuit(key, now))
	}
	if f.Whole {
		g.circuits.mu.Lock()
		g.circuits.forced = f.All
		g.circuits.mu.Unlock()
		circuits, _ = g.circuits.all()
	}
	for _, c := range circuits {
		force, excepted := f.Circuits[c.key]
		if !excepted {
			force = f.All
		}
		c.mu.Lock()
		set(c, now, force)
		c.unlockNow()
	}
	return circuits
}

func (c *circuit) force(now time.Time, f Force) {
	c.forced = f
	c.local.Reset()
	c.epoch++
	cause := [...]string{Released: "released", ForcedOpen: "forced open", ForcedClosed: "forced closed"}[f]
	c.sync(now, &c.guard.settings(now).Breaker, cause)
}
