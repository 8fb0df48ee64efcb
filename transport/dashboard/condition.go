package dashboard

import (
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/engine"
)

// strayIgnored is how many calls a minute may be ignored, say cancelled, on a
// quiet circuit before it counts as throttled.
const strayIgnored = 4

// A condition is how much a circuit needs attention. A lesser one needs more.
type condition uint8

const (
	open condition = iota
	halfOpen
	failing
	stalled
	forcedClosed
	throttled
	degraded
	closed
	unused // a guard with no circuit yet
	conditionCount
)

func (c condition) String() string {
	return [...]string{"open", "half-open", "failing", "stalled", "forced-closed", "throttled", "degraded", "closed", "unused"}[c]
}

// A tally sums the calls of several points.
type tally struct {
	Successes int64 `json:"successes"`
	Failures  int64 `json:"failures"`
	Ignored   int64 `json:"ignored"`
	Rejects   int64 `json:"rejects"`
}

func tallySince(start time.Time, points []engine.Point) (t tally) {
	for _, p := range points {
		if !p.Start.Before(start) {
			t.Successes += p.Successes
			t.Failures += p.Failures
			t.Ignored += p.Ignored
			t.Rejects += p.Rejects
		}
	}
	return t
}

// assess looks past the breaker's state, since a dependency can be in trouble
// below the breaker's threshold, or have no breaker. piled is from piles.look.
func assess(g *engine.Guard, c *engine.CircuitSnapshot, piled map[string]time.Time, now time.Time) condition {
	switch c.State {
	case breaker.Open:
		return open
	case breaker.HalfOpen:
		return halfOpen
	case breaker.Closed:
	}
	var recent tally
	if c.Counts[engine.Failures]+c.Counts[engine.Ignored] > 0 {
		points, transitions := g.History(c.Key)
		start := now.Add(-time.Minute)
		// A quiet circuit goes by its latest calls.
		if n := len(points); n > 0 && points[n-1].Start.Before(start) {
			start = points[n-1].Start
		}
		// The failures that a circuit has recovered from are not held against it.
		if n := len(transitions); n > 0 && transitions[n-1].Time.After(start) {
			start = transitions[n-1].Time
		}
		recent = tallySince(start, points)
	}
	hung := false
	if since, ok := piled[c.Key]; ok && c.Limits.PausedUntil.IsZero() {
		points, _ := g.History(c.Key)
		hung = isStalled(g.Settings(), points, since, now)
	}
	judged := recent.Successes + recent.Failures
	switch {
	case recent.Failures > 0 && 10*recent.Failures >= judged:
		return failing
	case hung:
		return stalled
	case c.Forced == engine.ForcedClosed:
		return forcedClosed
	case c.Limits.Queued > 0 || !c.Limits.PausedUntil.IsZero() || recent.Ignored > max(judged, strayIgnored):
		return throttled
	case c.Sharing == engine.Degraded:
		return degraded
	default:
		return closed
	}
}
