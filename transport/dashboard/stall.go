package dashboard

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
)

// A circuit is stalled when at least minPile calls are under way, and none has
// been answered for minSilence and for slownessFactor times its worst latency.
const (
	minPile        = 5
	minSilence     = 30 * time.Second
	slownessFactor = 4
)

// piles knows, for each circuit of a guard that has calls piled up, the last time
// that it was seen without. Else a burst after a lull would look like a stall.
type piles struct {
	mu     sync.Mutex
	looked time.Time
	since  map[string]time.Time // zero if the pile was there at the first look
}

// look returns a map that the caller must not change.
func (p *piles) look(circuits []engine.CircuitSnapshot, now time.Time) map[string]time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	since := map[string]time.Time{}
	for i := range circuits {
		if c := &circuits[i]; underWay(c) >= minPile {
			earlier, known := p.since[c.Key]
			if !known {
				earlier = p.looked
			}
			since[c.Key] = earlier
		}
	}
	p.looked, p.since = now, since
	return since
}

func underWay(c *engine.CircuitSnapshot) int64 {
	return c.Counts.UnderWay() - int64(c.Limits.Queued)
}

// isStalled reports whether calls that piled up after since have waited too long.
// A guard counts a call only when it ends, so the policy and the past must tell a
// hang from work that is slow by nature.
func isStalled(s *engine.Settings, points []engine.Point, since, now time.Time) bool {
	var slowest time.Duration
	for _, p := range points {
		if p.Successes+p.Failures > 0 {
			slowest = max(slowest, p.P99)
			if end := p.Start.Add(engine.PointSpan); end.After(since) {
				since = end
			}
		}
	}
	silence, total := now.Sub(since), s.Total.After
	switch {
	case slowest == 0: // there is nothing to compare with
		return false
	case s.Stream.After > 0, total > 0 && silence > total: // only streams outlive the total timeout
		return false
	default:
		return silence >= max(minSilence, slownessFactor*slowest, 2*s.Retry.MinTime)
	}
}
