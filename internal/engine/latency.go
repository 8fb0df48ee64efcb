package engine

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"
)

// latencyMemory is how long a circuit's latency is known after its last sample.
const latencyMemory = 5 * time.Minute

// latency is how long a circuit's good attempts take. An update may be lost to
// another, which these estimates can bear. Moments are in Unix nanoseconds.
type latency struct {
	mean    atomic.Int64 // a moving average, to the end of the body
	sampled atomic.Int64

	peak   atomic.Int64 // the longest recent wait for headers
	peakAt atomic.Int64
}

// usual returns the mean, or zero if it is not known.
func (l *latency) usual(now int64) time.Duration {
	if now-l.sampled.Load() > int64(latencyMemory) {
		return 0
	}
	return time.Duration(l.mean.Load())
}

func (l *latency) noteCompletion(now int64, took time.Duration) {
	mean := cmp.Or(l.usual(now), took)
	l.mean.Store(int64(max(mean+(took-mean)/8, 1)))
	l.sampled.Store(now)
}

// slowest returns the longest recent wait for headers, or zero if none is known.
func (l *latency) slowest() time.Duration { return time.Duration(l.peak.Load()) }

// noteAnswer keeps the peak until it is passed, and otherwise halves it each latencyMemory.
func (l *latency) noteAnswer(now int64, took time.Duration) {
	peak, old := l.slowest(), now-l.peakAt.Load() > int64(latencyMemory)
	if took > peak || old {
		l.peak.Store(int64(max(took, peak/2, 1)))
		l.peakAt.Store(now)
	}
}

// minTimeLeft returns how much of the time allowed an attempt needs, going by latency.
func (l *latency) minTimeLeft(now time.Time, allowed time.Duration) time.Duration {
	usual := l.usual(now.UnixNano())
	needed := min(2*usual, allowed/2)
	// A caller that allows less than is usual must be making a quicker kind of call.
	if least := usual + usual/5; least < allowed {
		return max(needed, least)
	}
	return needed
}

// lastStart returns the latest time at which an attempt that has had to wait still
// has time to finish. It is zero if the call has no deadline.
func (c *Call) lastStart() time.Time {
	deadline, ok := c.Deadline()
	if !ok {
		return time.Time{}
	}
	// The layers of one request may be apart, and only the outermost knows when it began.
	first := c
	for first.Continues {
		first = first.Enclosing.call
	}
	start := first.Start()
	allowed, needed := deadline.Sub(start), c.Settings.minTime()
	if advised := cmp.Or(c.Settings.Total.After, 2*needed); needed > 0 && allowed < advised {
		// The caller chose to allow less than the policy does.
		needed = time.Duration(float64(needed) * float64(allowed) / float64(advised))
	}
	return deadline.Add(-max(needed, allowed/10, c.circuit.latency.minTimeLeft(start, allowed)))
}

// minTime returns Retry.MinTime, cut to fit Total.
func (s *Settings) minTime() time.Duration {
	retry, total := &s.Retry, s.Total.After
	switch {
	case total > 0 && retry.MinTimeShare > 0:
		return min(retry.MinTime, time.Duration(math.Round(retry.MinTimeShare*float64(total))))
	case total > 0 && retry.MinTime >= total:
		return total / 2
	default:
		return retry.MinTime
	}
}

// VendorKnown reports whether the call's circuit has ever had a success.
func (c *Call) VendorKnown() bool { return c.circuit != nil && c.circuit.latency.slowest() > 0 }
