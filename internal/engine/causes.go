package engine

import (
	"slices"
	"time"
)

const maxCauses = 4

// A Cause is one way in which a circuit's attempts have failed, or been throttled.
type Cause struct {
	Text   string
	Last   time.Time
	Routes []string // the latest few on which it was met
}

// noteAttempt keeps what the dashboard needs to know of a verdict before its call has ended.
func (c *Call) noteAttempt(v *Verdict) {
	if v.Fault == Ours || v.Unstarted || v.Redirect || !c.tellsAttempts() {
		return
	}
	if last := &c.circuit.history.lastFault; last.Load() != uint32(v.Fault) {
		last.Store(uint32(v.Fault))
	}
	if !v.Succeeded() {
		c.noteCause(c.now(), v.Cause())
	}
}

func (c *Call) noteCause(now time.Time, text string) {
	h, route := &c.circuit.history, c.Work.RouteName()
	h.mu.Lock()
	defer h.mu.Unlock()
	cause := Cause{Text: text, Last: now}
	if i := slices.IndexFunc(h.causes, func(old Cause) bool { return old.Text == text }); i >= 0 {
		if now.Sub(h.causes[i].Last) < RecentSpan {
			cause.Routes = h.causes[i].Routes
		}
		h.causes = slices.Delete(h.causes, i, i+1)
	}
	if route != "" && !slices.Contains(cause.Routes, route) {
		cause.Routes = appendBounded(slices.Clone(cause.Routes), route, widespread) // a reader may have the old list
	}
	h.causes = appendBounded(h.causes, cause, maxCauses)
}

// Causes returns the latest few causes on the circuit with the given key, oldest first.
func (g *Guard) Causes(key string) []Cause {
	c := g.circuits.find(key)
	if c == nil {
		return nil
	}
	c.history.mu.Lock()
	defer c.history.mu.Unlock()
	return slices.Clone(c.history.causes)
}
