package engine

import (
	"sync/atomic"
	"time"
)

// A Hop is a call that was answered with a redirect. If the client follows that, the next
// request is the same call, with the same admission and what is left of its time.
type Hop struct {
	call   *Call
	result Result
	ended  atomic.Bool
}

// Redirect takes the place of Settle for a call that the client may go on with. Unless a
// later Request names the Hop, its End must be called.
func (c *Call) Redirect(r Result) *Hop {
	raise(&c.settled)
	return &Hop{call: c, result: r}
}

// Used returns how much of the call's time has passed at now.
func (h *Hop) Used(now time.Time) time.Duration { return now.Sub(h.call.Start()) + h.call.Used }

// End counts the redirect as the call's result, unless the call has gone on.
func (h *Hop) End() {
	if !raise(&h.ended) {
		return
	}
	c := h.call
	if a := c.current.Load(); c.Judges() {
		a.noteSuccess(time.Now())
	}
	if c.counted {
		c.count(c.current.Load().began+c.answerTime(), &h.result)
	}
}

// resume hands the call's admission to a, if that is on the same circuit.
func (h *Hop) resume(a *Admission) bool {
	if h.call.circuit != a.circuit || !h.call.counted || !raise(&h.ended) {
		return false
	}
	a.pass, a.admitted, a.counted = h.call.pass, true, true
	return true
}

// leave ends the hop as the next request starts. One that led to another circuit has succeeded.
func (h *Hop) leave(next *Admission) {
	if h.call.circuit != next.circuit {
		h.End()
		next.Hop = nil
	}
	raise(&h.ended)
}
