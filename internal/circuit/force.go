package circuit

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
)

// Force is a manual setting that overrides the breaker's rule.
type Force = breaker.Force

// The manual settings.
const (
	Released     = breaker.Released
	ForcedOpen   = breaker.ForcedOpen
	ForcedClosed = breaker.ForcedClosed
)

// Force sets the circuits with the given keys. With no key it sets them all,
// and those yet to be made. Each starts again with no record.
func (g *Guard) Force(f Force, keys []string) {
	change := fleet.ManualChange{Whole: len(keys) == 0, All: f, Circuits: map[string]Force{}}
	if f != ForcedOpen { // which reaches the routes by itself, even those added later
		keys = g.withRoutes(keys)
	}
	for _, key := range keys {
		change.Circuits[boundKey(key)] = f
	}
	now := time.Now()
	var circuits []*Circuit
	if g.syncer != nil {
		g.syncer.Force(change)
		circuits = g.covered(change, now)
	} else {
		g.circuits.setDefault(change)
		circuits = g.covered(change, now)
		for _, c := range circuits {
			c.whole.Force(now, c.rule(now), f)
		}
	}
	var sweep breaker.Sweep
	for _, c := range circuits {
		sweep.Wait(c.whole.Circuit)
		c.followRestart()
	}
}

// covered returns the circuits that change applies to, making those that it names.
func (g *Guard) covered(change fleet.ManualChange, now time.Time) (circuits []*Circuit) {
	for _, key := range slices.Sorted(maps.Keys(change.Circuits)) {
		circuits = append(circuits, g.circuit(key, now))
	}
	if change.Whole {
		circuits, _ = g.circuits.all()
	}
	return circuits
}

// setDefault has new circuits start with the change's guard-wide setting, if it has one.
func (t *table) setDefault(change fleet.ManualChange) {
	if change.Whole {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.forced = change.All
	}
}
