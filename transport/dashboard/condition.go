package dashboard

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

// strayIgnored is how many calls a minute may be ignored, say cancelled, on a
// quiet circuit before it counts as throttled.
const strayIgnored = 4

// A condition is how much a circuit needs attention. A lesser one needs more.
type condition uint8

const (
	open condition = iota
	holding
	hanging
	erring
	throttled
	halfOpen
	forcedClosed
	degraded
	closed
	unused // a guard with no circuit yet
	conditionCount
)

func (c condition) String() string {
	return [...]string{"open", "holding", "hanging", "errors", "throttled", "half-open", "forced-closed", "degraded", "closed", "unused"}[c]
}

func (c condition) trouble() bool { return c <= halfOpen }

// terms returns the words by which the filter finds c, with or without "is:".
func (c condition) terms() []string {
	if c.trouble() {
		return []string{c.String(), "trouble", "failing"}
	}
	return []string{c.String()}
}

// assess looks past the breaker's state, since a dependency can be in trouble
// below the breaker's threshold, or have no breaker.
func assess(c *circuit.CircuitSnapshot, now time.Time) condition {
	recent, last := c.Recent, c.LastFault
	if recent.Successes >= 10 || idle(c, now) {
		last = call.NoFault // one attempt tells only where there is little else to go by
	}
	judged := recent.Successes + recent.Failures
	switch {
	case c.State == breaker.Open:
		return open
	case slices.ContainsFunc(c.Parts, func(p circuit.PartSnapshot) bool { return !p.HeldSince.IsZero() && !p.Throttled }):
		return holding
	case c.Overdue.Attempts > 0:
		return hanging
	case c.State == breaker.HalfOpen:
		return halfOpen
	case recent.Failures > 0 && 10*recent.Failures >= judged, last.Failed() && c.Counts.UnderWay() > 0,
		slices.ContainsFunc(c.Down, func(p circuit.PartSnapshot) bool { return !p.Throttled }):
		return erring
	case c.Holding(), len(c.Down) > 0, c.Held+c.Limits.Queued > 0, !c.Limits.PausedUntil.IsZero(),
		last == call.Throttled, recent.Ignored > max(judged, strayIgnored):
		return throttled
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
