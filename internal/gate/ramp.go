package gate

import (
	"cmp"
	"math"
	"time"
)

const (
	// floorDoubling is how often the least width of a ramp doubles, so that neither slow
	// answers nor random failures can keep it narrow.
	floorDoubling = 1500 * time.Millisecond
	// rampTime is how long a ramp lasts if no one is waiting.
	rampTime = 5 * time.Second
)

// A ramp lets attempts go by degrees: one at a time at first, and one more for each
// success. A failure halves it, and from then on it grows by one for each round.
type ramp struct {
	since     time.Time // zero when there is no ramp
	width     float64
	inFlight  int
	remaining int  // the least that the vendor has said it would still take; zero if it has not
	careful   bool // there has been a failure
	// Permits are numbered by round, and a new ramp or a failure begins a new one.
	firstRound, round int32
}

func (r *ramp) begin(at time.Time) {
	*r = ramp{since: at, width: 1, firstRound: r.round + 1, round: r.round + 1}
}

func (r *ramp) end() { r.begin(time.Time{}) }

func (r *ramp) active() bool { return !r.since.IsZero() }

// expire ends a ramp that is old, unless attempts are waiting.
func (r *ramp) expire(now time.Time, queued int) {
	if r.active() && queued == 0 && now.Sub(r.since) >= rampTime {
		r.end()
	}
}

// full reports whether an attempt must wait, and until when at most.
func (r *ramp) full(now time.Time) (until time.Time, full bool) {
	wanted := float64(r.inFlight + 1)
	if wanted <= r.width && (r.remaining == 0 || r.inFlight < r.remaining) {
		return time.Time{}, false
	}
	until = r.since.Add(time.Duration(math.Log2(wanted) * float64(floorDoubling)))
	return until, until.After(now)
}

func (r *ramp) enter() (round int32) {
	r.inFlight++
	return r.round
}

func (r *ramp) leave(p Permit, s Signal) {
	if p.round < r.firstRound {
		return
	}
	switch {
	case s == Served && r.careful:
		r.width += 1 / r.width
	case s == Served:
		r.width++
	case s != Silent && p.round == r.round: // those that were under way with it count as one failure
		r.width, r.careful = max(float64(r.inFlight)/2, 1), true
		r.round++
	}
	if p.Remaining > 0 {
		r.remaining = min(p.Remaining, cmp.Or(r.remaining, p.Remaining)) // answers come in any order
	}
	r.inFlight--
}
