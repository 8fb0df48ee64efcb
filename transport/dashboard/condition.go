package dashboard

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

// A condition is how much a circuit needs attention. A lesser one needs more.
type condition uint8

const (
	open condition = iota
	holding
	hanging
	erring
	throttled
	queueing
	halfOpen
	resuming
	forcedClosed
	degraded
	closed
	unused // a guard with no circuit yet
	conditionCount
)

func (c condition) String() string {
	return [...]string{"open", "holding", "hanging", "errors", "throttled", "queueing", "half-open", "resuming", "forced-closed", "degraded", "closed", "unused"}[c]
}

func (c condition) trouble() bool { return c <= halfOpen }

// terms returns the words by which the filter finds c, with or without "is:".
func (c condition) terms() []string {
	if c.trouble() {
		return []string{c.String(), "trouble", "failing"}
	}
	return []string{c.String()}
}

// assess goes by the circuit's outages and its health, since a dependency can be in trouble
// below the breaker's threshold, or have no breaker.
func assess(c *circuit.CircuitSnapshot) condition {
	failed := func(o circuit.OutageSnapshot) bool { return !o.Throttled }
	held := func(o circuit.OutageSnapshot) bool { return failed(o) && !o.HeldSince.IsZero() }
	unwell := c.Health >= circuit.Impaired
	switch {
	case c.State == breaker.Open:
		return open
	case slices.ContainsFunc(c.Outages, held):
		return holding
	case c.Overdue.Attempts > 0:
		return hanging
	case c.State == breaker.HalfOpen:
		return halfOpen
	case slices.ContainsFunc(c.Outages, failed), unwell && len(c.Results.Causes) > 0 && !c.Results.Causes[0].Throttled:
		return erring
	case unwell, !c.Limits.PausedUntil.IsZero():
		return throttled
	case c.Held > 0:
		return resuming
	case c.Limits.Queued > 0:
		return queueing
	case c.Forced == circuit.ForcedClosed:
		return forcedClosed
	case c.Sharing == circuit.Degraded:
		return degraded
	default:
		return closed
	}
}

// idle reports whether no call is under way, and none has ended lately.
func idle(c *circuit.CircuitSnapshot, now time.Time) bool {
	return c.Counts.UnderWay() == 0 && (c.Counts[circuit.Fires] == 0 || now.Sub(c.LastCall) >= trail.RecentSpan)
}
