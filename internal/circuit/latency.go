package circuit

import (
	"cmp"
	"sync/atomic"
	"time"
)

// latencyMemory is how long a circuit's latency is known after its last sample.
const latencyMemory = 5 * time.Minute

// Latency is how long a circuit's good attempts take. An update may be lost to
// another, which these estimates can bear. Moments are in Unix nanoseconds.
type Latency struct {
	mean    atomic.Int64 // a moving average, to the end of the body
	sampled atomic.Int64
	peak    atomic.Int64 // the longest recent wait for headers
	peakAt  atomic.Int64
}

// Usual returns the mean, or zero if it is not known.
func (l *Latency) Usual(now time.Time) time.Duration {
	if now.UnixNano()-l.sampled.Load() > int64(latencyMemory) {
		return 0
	}
	return time.Duration(l.mean.Load())
}

// Completed notes an attempt that has had all that the total timeout covers.
func (l *Latency) Completed(now time.Time, took time.Duration) {
	mean := cmp.Or(l.Usual(now), took)
	l.mean.Store(int64(max(mean+(took-mean)/8, 1)))
	l.sampled.Store(now.UnixNano())
}

// Slowest returns the longest recent wait for headers, or zero if none is known.
func (l *Latency) Slowest() time.Duration { return time.Duration(l.peak.Load()) }

// Answered keeps the peak until it is passed, and otherwise halves it each latencyMemory.
func (l *Latency) Answered(now time.Time, took time.Duration) {
	peak, old := l.Slowest(), now.UnixNano()-l.peakAt.Load() > int64(latencyMemory)
	if took > peak || old {
		l.peak.Store(int64(max(took, peak/2, 1)))
		l.peakAt.Store(now.UnixNano())
	}
}

// Needed returns how much of the time allowed an attempt needs.
func (l *Latency) Needed(now time.Time, allowed time.Duration) time.Duration {
	usual := l.Usual(now)
	needed := min(2*usual, allowed/2)
	// A caller that allows less than is usual must be making a quicker kind of call.
	if least := usual + usual/5; least < allowed {
		return max(needed, least)
	}
	return needed
}

// Fair returns the least time that the vendor must have had for a timeout to be its failure:
// several times its usual latency. total is zero if the policy has none.
func (l *Latency) Fair(now time.Time, total time.Duration, wasHeld bool) time.Duration {
	const (
		timesUsual = 4
		noTotal    = 3 * time.Second
	)
	usual, allowed := l.Usual(now), cmp.Or(total, noTotal)
	fair := allowed / 3
	if usual > 0 && total == 0 {
		fair = timesUsual * usual
	} else if usual > 0 {
		// A slow vendor that hangs must still be found out within Total.
		fair = min(max(min(timesUsual*usual, total/2), usual), total*9/10)
	}
	if wasHeld {
		// The hold took time that a vendor which has just slowed down may have needed.
		fair = max(fair, min(l.Slowest(), allowed*9/10))
	}
	return fair - fair/100 // a deadline of exactly that long was set just before the call
}

// VendorKnown reports whether the circuit has ever had a success.
func (c *Circuit) VendorKnown() bool { return c.Latency.Slowest() > 0 }
