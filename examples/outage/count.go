package main

import (
	"bytes"
	"sync/atomic"
	"time"
)

// counters are what a lane has seen in the current cycle.
type counters struct {
	calls, failed atomic.Int64
	whileDown     atomic.Int64 // requests that reached the dead vendor
	waited        atomic.Int64 // nanoseconds, over all calls
	longest       atomic.Int64 // nanoseconds, of one call
	logLines      lineCounter
}

type lineCounter struct{ atomic.Int64 }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.Add(int64(bytes.Count(p, []byte("\n"))))
	return len(p), nil
}

func (c *counters) noteWait(d time.Duration) {
	c.waited.Add(int64(d))
	for longest := c.longest.Load(); int64(d) > longest && !c.longest.CompareAndSwap(longest, int64(d)); {
		longest = c.longest.Load()
	}
}

// reset begins a new count. No call may be under way.
func (l *lane) reset() {
	for _, n := range []*atomic.Int64{&l.calls, &l.failed, &l.whileDown, &l.waited, &l.longest, &l.logLines.Int64} {
		n.Store(0)
	}
	l.server.Forget()
}

// duplicates is how often the vendor acted again on an order that it had acted on.
func (l *lane) duplicates() int {
	effects := l.server.Effects()
	orders := map[string]bool{}
	for _, request := range effects {
		orders[request.Body] = true
	}
	return len(effects) - len(orders)
}
