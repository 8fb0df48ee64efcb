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
	Failed                  // it failed, which tells a ramp to slow down
	Unsent                  // it never left, so a quota gets its cost back
)

const (
	// startLimit is small enough for the smallest plans.
	startLimit = 5
	// restRounds is how long a limit that was just found is kept before a higher
	// one is tried. Each failed try costs a 429, so this sets how rare they are.
	restRounds = 4
	// A vendor is strained when attempts take over strainedLoad of their timeout,
	// and strainedRatio times as long as the slowest did when there were few at once.
	strainedLoad, strainedRatio = 1.0 / 3, 1.2
	strainsPerStep              = 4
	// smoothing is the weight of one attempt in the load.
	smoothing = 0.2
	// fading shrinks calmLoad at each new sample, so that one slow answer is forgotten.
	fading = 0.95
)

// adaptive searches for the vendor's capacity. A round is as many successes as
// the limit. Each round raises the limit by twice as much as the last, until the
// vendor objects; then it rests at what the vendor did accept.
type adaptive struct {
	current  int     // zero until the first signal
	load     float64 // the smoothed share of its timeout that an attempt takes
	calmLoad float64 // the most that one has taken lately, of those that started with few others
	stated   int     // by the vendor; zero if it has not said
	step     int     // the next raise; zero doubles the limit
	credit   int     // successes towards the next raise
	objected bool    // the vendor has answered 429, or slowed down
	strains  int     // answers from a strained vendor
}

func (a *adaptive) limit(ceiling int) int {
	return min(cmp.Or(a.current, startLimit), cmp.Or(a.stated, ceiling), ceiling)
}

// proven is limit, if that rests on the vendor's word or on its slowing down. A limit
// that has met neither is only a guess, and then the ceiling is all that is known.
func (a *adaptive) proven(ceiling int) int {
	if a.objected {
		return a.limit(ceiling)
	}
	return min(cmp.Or(a.stated, ceiling), ceiling)
}

func (a *adaptive) setStated(limit int) {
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
		a.objected = true
		a.lower(min(a.current, inFlight-1)) // the others are what it accepted
	case TimedOut:
		a.lower(a.current - 1)
	case Served:
		if a.strained() {
			// Answers lag the limit by a round, so a faster fall would overshoot.
			a.strains++
			if a.strains%strainsPerStep == 0 {
				a.current--
			}
			a.step, a.credit, a.objected = 1, 0, true
			return
		}
		// Success proves nothing about a limit that is not being used.
		if 2*(inFlight+queued) < a.current {
			return
		}
		if a.step == 0 {
			a.current++
			return
		}
		a.credit++
		if a.credit >= a.current {
			a.current += a.step
			a.step, a.credit = min(2*a.step, ceiling), 0
		}
	case Silent, Failed, Unsent:
	}
}

func (a *adaptive) lower(limit int) {
	a.current = max(limit, 1)
	a.step, a.credit = 1, -restRounds*a.current
}

// observe takes the share of its timeout that a served attempt took. If few others ran beside it,
// that is how slow the work is, and not our doing.
func (a *adaptive) observe(load float64, crowded bool) {
	a.load = cmp.Or(a.load, load)
	a.load += smoothing * (load - a.load)
	if !crowded {
		a.calmLoad = max(load, fading*a.calmLoad)
	}
}

// strained reports whether the vendor is queueing what it cannot do. Waiting for
// the timeouts would be too late: it goes on working for callers that have left.
func (a *adaptive) strained() bool {
	return a.current > startLimit && a.load > strainedLoad && a.load > strainedRatio*a.calmLoad
}
