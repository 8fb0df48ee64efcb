package gate

import "time"

const (
	// rampStep is how often the ramp widens by itself, so that one slow attempt
	// cannot hold up the rest.
	rampStep = 500 * time.Millisecond
	rampTime = 5 * time.Second
)

// pause holds everyone back until a time, and then lets them go by degrees: one
// at once at first, and one more for every two that the vendor serves.
type pause struct {
	until    time.Time // zero when there is neither a pause nor a ramp
	ramp     int       // tells this ramp's permits from earlier ones
	inFlight int
	served   int
}

func (p *pause) begin(until time.Time) {
	if until.After(p.until) {
		*p = pause{until: until, ramp: p.ramp + 1}
	}
}

func (p *pause) clear() { *p = pause{ramp: p.ramp + 1} }

// holds reports whether an attempt must wait, and until when at most.
func (p *pause) holds(now time.Time, queued int) (time.Time, bool) {
	if p.until.IsZero() {
		return time.Time{}, false
	}
	since := now.Sub(p.until)
	if since < 0 {
		return p.until, true
	}
	if queued == 0 && since >= rampTime {
		p.clear()
		return time.Time{}, false
	}
	steps := since / rampStep
	return p.until.Add((steps + 1) * rampStep), p.inFlight > p.served/2+int(steps)
}

func (p *pause) enter() (ramp int) {
	p.inFlight++
	return p.ramp
}

func (p *pause) leave(ramp int, s Signal) {
	if ramp != p.ramp {
		return
	}
	p.inFlight--
	if s == Served {
		p.served++
	}
}
