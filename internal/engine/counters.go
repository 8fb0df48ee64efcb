package engine

import "sync/atomic"

// A Counter names one of a guard's counts.
type Counter uint8

// The counters, which policy.Counters describes.
const (
	Fires Counter = iota
	Successes
	Failures
	Ignored
	Rejects
	Timeouts
	Retries
	RetriesDenied
	RetriesHeld
	Hedges
	Limited
	Fallbacks
	counterCount
)

// Counts holds a value for each Counter.
type Counts [counterCount]int64

// UnderWay returns how many calls have begun and not ended.
func (n *Counts) UnderWay() int64 {
	return n[Fires] - n[Successes] - n[Failures] - n[Ignored] - n[Rejects]
}

type counters [counterCount]atomic.Int64

// load reads backwards. Each counter rises after those listed before it, so a
// reader never sees more outcomes than calls, or more timeouts than failures.
func (c *counters) load() (counts Counts) {
	for i := len(c) - 1; i >= 0; i-- {
		counts[i] = c[i].Load()
	}
	return counts
}

func (c *circuit) count(which Counter) {
	c.counters[which].Add(1)
	c.guard.totals[which].Add(1)
}
