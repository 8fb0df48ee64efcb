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
// and those yet to be made.
func (g *Guard) Force(f Force, keys []string) {
	change := Forces{Whole: len(keys) == 0, All: f, Circuits: map[string]Force{}}
	for _, key := range keys {
		change.Circuits[boundKey(key)] = f
	}
	impose := g.impose
	if g.link != nil {
		impose = g.link.force
	}
	var visit sweep
	for _, c := range impose(change) {
		c.mu.Lock()
		visit.unlock(c)
	}
}

// impose applies f in this process, and returns the circuits that it covers. It
// does not wait for listeners.
func (g *Guard) impose(f Forces) (circuits []*circuit) {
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
		if exception, ok := f.Circuits[c.key]; ok {
			c.force(now, exception)
		} else {
			c.force(now, f.All)
		}
	}
	return circuits
}

func (c *circuit) force(now time.Time, f Force) {
	c.mu.Lock()
	defer c.unlockNow()
	if c.forced == f {
		return
	}
	c.forced = f
	c.local.Reset()
	c.epoch++
	if c.shared != nil {
		c.shared.startOver()
	}
	cause := [...]string{Released: "released", ForcedOpen: "forced open", ForcedClosed: "forced closed"}[f]
	c.sync(now, &c.guard.settings(now).Breaker, cause)
}
