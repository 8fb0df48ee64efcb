package engine

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

const (
	// PointSpan is the time that one Point covers.
	PointSpan = 5 * time.Second
	// MaxPoints is how many Points a circuit keeps.
	MaxPoints      = 60
	maxTransitions = 10

	// Latencies are counted in steps of a quarter octave, from latencyUnit up to
	// about half an hour, so a percentile is off by an eighth at most.
	latencyUnit  = 64 * time.Microsecond
	latencySteps = 96
)

// A Point sums up the calls that ended in one PointSpan.
type Point struct {
	Start                                 time.Time
	Successes, Failures, Ignored, Rejects int64
	P50, P99                              time.Duration // of successes and failures
}

// A Transition is one change of a circuit's state.
type Transition struct {
	Time     time.Time
	From, To breaker.State
	Cause    string
}

// history is a circuit's recent past. Spans with no calls have no Point.
type history struct {
	current     Point
	ends        time.Time // when current is complete
	latencies   [latencySteps]uint32
	points      []Point
	transitions []Transition
}

func (h *history) record(now time.Time, took time.Duration, o breaker.Outcome) {
	h.roll(now)
	switch o {
	case breaker.Success:
		h.current.Successes++
	case breaker.Failure:
		h.current.Failures++
	case breaker.Neither:
		h.current.Ignored++
		return
	}
	h.latencies[latencyStep(took)]++
}

func (h *history) reject(now time.Time) {
	h.roll(now)
	h.current.Rejects++
}

func (h *history) transition(t Transition) {
	h.transitions = appendBounded(h.transitions, t, maxTransitions)
}

func (h *history) roll(now time.Time) {
	if now.Before(h.ends) {
		return
	}
	if !h.ends.IsZero() {
		h.points = appendBounded(h.points, h.summary(), MaxPoints-1)
	}
	start := now.Truncate(PointSpan)
	h.current, h.ends = Point{Start: start}, now.Add(PointSpan-now.Sub(start))
	clear(h.latencies[:])
}

func (h *history) summary() Point {
	p := h.current
	p.P50, p.P99 = h.percentile(0.50), h.percentile(0.99)
	return p
}

// recent returns the points of the last MaxPoints spans, oldest first.
func (h *history) recent(now time.Time) []Point {
	if h.ends.IsZero() {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(h.points, []Point{h.summary()}), func(p Point) bool {
		return now.Sub(p.Start) >= MaxPoints*PointSpan
	})
}

func (h *history) percentile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(h.current.Successes+h.current.Failures)))
	if rank == 0 {
		return 0
	}
	step := 0
	for ; step < latencySteps-1; step++ {
		if rank -= int64(h.latencies[step]); rank <= 0 {
			break
		}
	}
	return (stepStart(step) + stepStart(step+1)) / 2
}

func latencyStep(d time.Duration) int {
	units := max(int(d/latencyUnit), 0)
	shift := max(bits.Len(uint(units))-3, 0)
	return min(4*shift+units>>shift, latencySteps-1)
}

func stepStart(step int) time.Duration {
	shift := max(step/4-1, 0)
	return time.Duration(step-4*shift) << shift * latencyUnit
}

func appendBounded[T any](list []T, v T, limit int) []T {
	if len(list) >= limit {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, v)
}
