package engine

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// latencyMemory is how long a circuit's latency is known after its last sample.
const latencyMemory = 5 * time.Minute

// latency is a moving average of how long a circuit's good attempts take. Only
// attempts under a limit are timed.
type latency struct {
	mean    atomic.Int64
	sampled atomic.Int64 // Unix nanoseconds
}

// usual returns zero if it is not known.
func (l *latency) usual(now time.Time) time.Duration {
	if now.UnixNano()-l.sampled.Load() > int64(latencyMemory) {
		return 0
	}
	return time.Duration(l.mean.Load())
}

// observe may lose an update to another, which an average can bear.
func (l *latency) observe(now time.Time, took time.Duration) {
	mean := cmp.Or(l.usual(now), took)
	l.mean.Store(int64(mean + (took-mean)/8))
	l.sampled.Store(now.UnixNano())
}

// margin returns how much of the time allowed an attempt needs, going by latency.
func (l *latency) margin(now time.Time, allowed time.Duration) time.Duration {
	usual := l.usual(now)
	margin := min(2*usual, allowed/2)
	// A caller that allows less than is usual must be making a quicker kind of call.
	if least := usual + usual/5; least < allowed {
		return max(margin, least)
	}
	return margin
}

// startedBlind reports whether the call spent most of its time held back, with no
// latency to set its margin by, and no other sign that the vendor is in trouble.
func (c *Call) startedBlind() bool {
	held := time.Duration(c.heldBack.Load())
	return held > time.Since(c.Start())/2 && c.circuit != nil &&
		c.circuit.latency.usual(time.Now()) == 0 && c.circuit.scouting.run.Load() == 0
}

// lastStart returns the latest time at which an attempt that has had to wait is
// still worth starting, in a call that began at start. It is zero if any is. The
// margin is wide enough that a timeout after it can be held against the vendor.
func (t *Ticket) lastStart(ctx context.Context, start time.Time) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	allowed, needed := deadline.Sub(start), t.Settings.Retry.MinTime
	advised := cmp.Or(t.Settings.Total.After, 2*needed)
	if needed >= advised {
		needed = advised / 2 // Total was cut and MinTime left as it was
	}
	if needed > 0 && allowed < advised {
		// The caller chose to allow less than the policy does.
		needed = time.Duration(float64(needed) * float64(allowed) / float64(advised))
	}
	return deadline.Add(-max(needed, allowed/10, t.circuit.latency.margin(start, allowed)))
}
