package engine

import "time"

// Force is a manual setting that overrides the breaker's rule.
type Force uint8

// The manual settings.
const (
	Released Force = iota
	ForcedOpen
	ForcedClosed
)

// Force sets the circuits with the given keys. With no key it sets them all,
// and those yet to be made.
func (g *Guard) Force(f Force, keys []string) {
	now := time.Now()
	var circuits []*circuit
	if len(keys) == 0 {
		g.circuits.mu.Lock()
		g.circuits.forced = f
		g.circuits.mu.Unlock()
		circuits, _ = g.circuits.all()
	}
	for _, key := range keys {
		circuits = append(circuits, g.circuit(key, now))
	}
	for _, c := range circuits {
		c.force(now, f)
	}
}

func (c *circuit) force(now time.Time, f Force) {
	c.mu.Lock()
	defer c.unlock()
	if c.forced == f {
		return
	}
	c.forced = f
	c.local.Reset()
	c.epoch++
	cause := [...]string{Released: "released", ForcedOpen: "forced open", ForcedClosed: "forced closed"}[f]
	c.sync(now, &c.guard.settings(now).Breaker, cause)
}
