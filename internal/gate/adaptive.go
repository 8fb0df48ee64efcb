package gate

import "cmp"

// A Signal is what an attempt showed of the vendor's capacity.
type Signal uint8

// The signals.
const (
	Silent    Signal = iota // nothing
	Served                  // it had room
	Throttled               // it said that it had none
	TimedOut                // it may have had none
)

const (
	// startLimit is small enough for the smallest plans.
	startLimit = 5
	// restRounds is how long a limit that was just found is kept before a higher
	// one is tried. Each failed try costs a 429, so this sets how rare they are.
	restRounds = 4
)

// adaptive searches for the vendor's capacity. A round is as many successes as
// the limit. Each round raises the limit by twice as much as the last, until the
// vendor objects; then it rests at what the vendor did accept.
type adaptive struct {
	current int // zero until the first signal
	stated  int // by the vendor; zero if it has not said
	step    int // the next raise; zero doubles the limit
	credit  int // successes towards the next raise
}

func (a *adaptive) limit(ceiling int) int {
	return min(cmp.Or(a.current, startLimit), cmp.Or(a.stated, ceiling), ceiling)
}

func (a *adaptive) state(limit int) {
	// A plan may be shared, so what 429s have taught stands until the plan changes.
	if limit > a.stated && (a.step == 0 || a.stated != 0) {
		a.current = limit
	}
	a.stated = limit
}

// learn takes the signal of one of inFlight attempts.
func (a *adaptive) learn(s Signal, ceiling, inFlight, queued int) {
	a.current = a.limit(ceiling)
	switch s {
	case Throttled:
		a.lower(min(a.current, inFlight-1)) // the others are what it accepted
	case TimedOut:
		a.lower(a.current - 1)
	case Served:
		// Success proves nothing about a limit that is not being used.
		if 2*(inFlight+queued) < a.current {
			return
		}
		if a.step == 0 {
			a.current++
		} else if a.credit++; a.credit >= a.current {
			a.current += a.step
			a.step, a.credit = min(2*a.step, ceiling), 0
		}
	case Silent:
	}
}

func (a *adaptive) lower(limit int) {
	a.current = max(limit, 1)
	a.step, a.credit = 1, -restRounds*a.current
}
