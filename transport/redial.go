package transport

import (
	"time"

	"github.com/holdfast/holdfast/internal/stage"
)

// After implements stage.Watcher. It returns how long a may spend on a dial before another attempt
// has the better chance, or zero if none could follow.
func (a *attempt) After() time.Duration {
	const (
		first    = 3 * time.Second // the system has repeated a lost SYN by then
		shortest = 250 * time.Millisecond
	)
	c := &a.Call
	if !c.MayRetry() {
		return 0
	}
	limit := first << min(c.Resend(), 3)
	if deadline, ok := c.Deadline(a.Context); ok {
		limit = min(limit, (deadline.Sub(a.Start())-c.Settings.MinTime())/3)
	}
	if limit < shortest {
		return 0
	}
	return limit
}

// Watch implements stage.Watcher. It stops an attempt whose dial has gone unanswered for too long,
// so that the next dials again.
func (a *attempt) Watch(*stage.Attempt) {
	limit := a.After()
	for watching := limit > 0; watching; {
		again := a.trace.StopConnecting(limit)
		watching = again > 0 && a.Sleep(again)
	}
}
