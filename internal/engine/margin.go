package engine

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// latency is a moving average of how long a circuit's attempts take to be
// answered. Only attempts under a limit are timed.
type latency struct{ mean atomic.Int64 }

func (l *latency) usual() time.Duration { return time.Duration(l.mean.Load()) }

// observe may lose an update to another, which an average can bear.
func (l *latency) observe(took time.Duration) {
	mean := cmp.Or(l.usual(), took)
	l.mean.Store(int64(mean + (took-mean)/8))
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
	return deadline.Add(-max(needed, allowed/10, min(2*t.circuit.latency.usual(), allowed/2)))
}
