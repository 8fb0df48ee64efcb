package trail

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

const (
	// PointSpan is the time that one Point covers.
	PointSpan = 5 * time.Second
	// MaxPoints is how many Points a circuit keeps.
	MaxPoints = 60
	// RecentSpan is how far back the calls go that tell how a circuit is doing.
	RecentSpan  = time.Minute
	maxFailures = 3

	// Latencies are counted in steps from latencyUnit up to about half an hour, so a
	// percentile is off by a tenth at most.
	latencyUnit    = 64 * time.Microsecond
	latencySteps   = 100
	stepsPerOctave = 4
)

// A Point sums up the calls that ended in one PointSpan.
type Point struct {
	Start                                 time.Time
	Successes, Failures, Ignored, Rejects int64
	P50, P99                              time.Duration // of successes and failures
}

// A History is a circuit's recent past. Spans with no calls have no Point. A call
// takes the lock only to begin a span, so one that ends just then may count in either.
type History struct {
	born                 time.Time
	ends                 atomic.Int64 // how long after born the current span ends
	outcomes             [breaker.Neither + 1]atomic.Int64
	rejects              atomic.Int64
	goodBegan, goodEnded atomic.Int64 // see Results; how long after born, plus one
	failed               atomic.Uint32
	latencies            [latencySteps]atomic.Uint32

	mu       sync.Mutex
	start    time.Time // of the current span; zero before the first
	points   []Point
	causes   []Cause
	failures []*Story
}

// Begin must come before any other use of h.
func (h *History) Begin(now time.Time) { h.born = now }

// Ended counts a call.
func (h *History) Ended(now time.Time, took time.Duration, o breaker.Outcome) {
	h.roll(now)
	h.outcomes[o].Add(1)
	if o != breaker.Neither {
		h.latencies[latencyStep(took)].Add(1)
	}
}

// Rejected counts a call that the circuit refused.
func (h *History) Rejected(now time.Time) {
	h.roll(now)
	h.rejects.Add(1)
}

// Failed keeps the story of a call that failed or was throttled.
func (h *History) Failed(r *Story) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Contains(h.failures, r) {
		h.failures = appendBounded(h.failures, r, maxFailures)
	}
}

// Failures returns the latest few of those calls, oldest first.
func (h *History) Failures() (calls []Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, story := range h.failures {
		calls = append(calls, story.Record())
	}
	return calls
}

// roll begins a new span if the current one is over.
func (h *History) roll(now time.Time) {
	age := int64(now.Sub(h.born))
	if ends := h.ends.Load(); ends != 0 && age < ends {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.start.IsZero() {
		if age < h.ends.Load() {
			return
		}
		p, latencies := h.current()
		h.points = appendBounded(h.points, p, MaxPoints-1)
		// Subtracting, unlike clearing, keeps what has been counted meanwhile.
		h.outcomes[breaker.Success].Add(-p.Successes)
		h.outcomes[breaker.Failure].Add(-p.Failures)
		h.outcomes[breaker.Neither].Add(-p.Ignored)
		h.rejects.Add(-p.Rejects)
		for step, n := range latencies {
			h.latencies[step].Add(-n)
		}
	}
	h.start = now.Truncate(PointSpan)
	h.ends.Store(age + int64(PointSpan-now.Sub(h.start)))
}

// current sums up the current span. The caller holds mu.
func (h *History) current() (p Point, latencies latencyCounts) {
	for step := range latencies {
		latencies[step] = h.latencies[step].Load()
	}
	return Point{
		Start: h.start, Successes: h.outcomes[breaker.Success].Load(), Failures: h.outcomes[breaker.Failure].Load(),
		Ignored: h.outcomes[breaker.Neither].Load(), Rejects: h.rejects.Load(),
		P50: latencies.percentile(0.50), P99: latencies.percentile(0.99),
	}, latencies
}

// Points returns those of the last MaxPoints spans, oldest first.
func (h *History) Points(now time.Time) []Point {
	h.mu.Lock()
	defer h.mu.Unlock()
	current, _ := h.current()
	return slices.DeleteFunc(slices.Concat(h.points, []Point{current}), func(p Point) bool {
		return now.Sub(p.Start) >= MaxPoints*PointSpan
	})
}

// latencyCounts holds how many calls took each step of time.
type latencyCounts [latencySteps]uint32

func (l *latencyCounts) percentile(q float64) time.Duration {
	var total, seen float64
	for _, n := range l {
		total += float64(n)
	}
	for step, n := range l {
		seen += float64(n)
		if n > 0 && seen >= q*total {
			return time.Duration(float64(latencyUnit) * math.Exp2(float64(step)/stepsPerOctave))
		}
	}
	return 0
}

func latencyStep(d time.Duration) int {
	octaves := math.Log2(float64(max(d, latencyUnit)) / float64(latencyUnit))
	return min(int(math.Round(stepsPerOctave*octaves)), latencySteps-1)
}

func appendBounded[T any](list []T, v T, limit int) []T {
	if len(list) >= limit {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, v)
}
