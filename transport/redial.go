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
	deadline, ok := c.Deadline(a.Context)
	doublings := min(c.Resend(), 3)
	if !ok {
		return first << doublings
	}
	end := deadline.Add(-c.Settings.MinTime())
	limit := min(first, end.Sub(c.Began)/3) << doublings
	if limit < shortest || end.Sub(a.Start()) < 2*limit {
		return 0 // the next would have less time than this one has had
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
