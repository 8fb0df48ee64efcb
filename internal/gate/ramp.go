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
	// ceilingGrowth is how much more each pause without a 429 lets a ramp try.
	ceilingGrowth = 1.05
	// rampTime is how long a ramp lasts if no one is waiting.
	rampTime = 5 * time.Second
)

// A ramp lets attempts go by degrees: one at a time at first, and one more for each
// success. A failure halves it, and from then on it grows by one for each round.
type ramp struct {
	since    time.Time // zero when there is no ramp
	width    float64
	inFlight int
	careful  bool // there has been a failure
	// If pause follows pause, the vendor has a quota, and what is under way as that runs out
	// is refused. So such a 429 caps the next ramps at half of the width that was reached.
	reached, ceiling float64 // zero is none
	spentRound       int32   // the first after the quota last ran out
	// Permits are numbered by round, and a new ramp or a failure begins a new one.
	firstRound, round int32
}

func (r *ramp) begin(at time.Time) {
	*r = ramp{since: at, width: 1, firstRound: r.round + 1, round: r.round + 1}
}

// beginAgain is begin for a pause.
func (r *ramp) beginAgain(at time.Time) {
	old := *r
	r.begin(at)
	if r.spentRound = old.spentRound; old.since.IsZero() {
		return
	}
	if r.reached, r.ceiling = old.reached, old.ceiling; old.width > 1 {
		r.reached, r.ceiling = old.width, old.ceiling*ceilingGrowth
	}
}

func (r *ramp) end() { r.begin(time.Time{}) }

func (r *ramp) active(now time.Time, queued int) bool {
	if !r.since.IsZero() && queued == 0 && now.Sub(r.since) >= rampTime {
		r.end()
	}
	return !r.since.IsZero()
}

// full reports whether an attempt must wait, and until when at most.
func (r *ramp) full(now time.Time, queued int) (until time.Time, full bool) {
	wanted := float64(r.inFlight + 1)
	if !r.active(now, queued) || (wanted <= r.width && (r.ceiling == 0 || wanted <= r.ceiling)) {
		return time.Time{}, false
	}
	until = r.since.Add(time.Duration(math.Log2(wanted) * float64(floorDoubling)))
	return until, until.After(now)
}

func (r *ramp) enter() (round int32) {
	r.inFlight++
	return r.round
}

func (r *ramp) leave(round int32, s Signal) {
	if round < r.firstRound {
		if s == Throttled && r.reached > 0 && round < r.spentRound {
			r.ceiling = max(min(r.reached, cmp.Or(r.ceiling, r.reached))/2, 1)
			r.reached = 0
		}
		return
	}
	switch {
	case s == Served && r.careful:
		r.width += 1 / r.width
	case s == Served:
		r.width++
	case s != Silent && round == r.round: // those that were under way with it count as one failure
		r.width, r.careful = max(float64(r.inFlight)/2, 1), true
		r.round++
	}
	r.inFlight--
}
