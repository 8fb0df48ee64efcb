package engine

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// A streak shows an outage if chance would give it less often than this.
	streakOdds = 1e-5
	minStreak  = 4
	maxStreak  = 64
	// rateWeight is the weight of one attempt in the rate of random failures.
	rateWeight = 1.0 / 32
)

// A streak tells an outage from bad luck. Attempts are numbered in the order of their
// starting, because failures come back sooner than successes: a failure says little
// while the attempts on each side of it are still under way.
type streak struct {
	lastGood uint64  // the number of the latest attempt that succeeded
	ended    []ended // later attempts that did not, by number
	rate     float64 // of failures amid successes
	unrated  int     // recent failures, which are added to rate at the next success
}

// ended is an attempt that did not succeed.
type ended struct {
	number uint64
	call   uint64 // the same for all attempts of one call
	began  time.Time
	fault  Fault // Ours for one that shows nothing
}

// succeeded ends the streak of the attempts before number.
func (s *streak) succeeded(number uint64) {
	s.rate = (1 - (1-s.rate)*math.Pow(1-rateWeight, float64(s.unrated))) * (1 - rateWeight)
	s.unrated, s.lastGood = 0, max(s.lastGood, number)
	s.ended = slices.DeleteFunc(s.ended, func(e ended) bool { return e.number <= number })
}

// add notes e. If that completes a streak that shows an outage, it returns the streak's
// first failure.
func (s *streak) add(e ended) (first ended, outage bool) {
	i, known := slices.BinarySearchFunc(s.ended, e.number, func(e ended, n uint64) int { return cmp.Compare(e.number, n) })
	if known {
		return first, false
	}
	if e.fault != Ours {
		s.unrated++
	}
	if e.number <= s.lastGood {
		return first, false
	}
	s.ended = slices.Insert(s.ended, i, e)
	from, to := i, i+1
	for from > 0 && s.ended[from-1].number+1 == s.ended[from].number {
		from--
	}
	for to < len(s.ended) && s.ended[to-1].number+1 == s.ended[to].number {
		to++
	}
	failures, general := 0, false
	for _, other := range s.ended[from:to] {
		if other.fault == Ours {
			continue
		}
		if failures++; failures == 1 {
			first = other
		}
		// One request that keeps getting a 500 may be all that is wrong.
		general = general || other.fault != Vendor || other.call != first.call
	}
	if len(s.ended) > 4*maxStreak {
		s.ended = slices.Delete(s.ended, 0, len(s.ended)/2)
	}
	return first, e.fault != Ours && general && failures >= s.needed()
}

func (s *streak) needed() int {
	if s.rate == 0 {
		return minStreak
	}
	return int(min(max(math.Ceil(math.Log(streakOdds)/math.Log(s.rate)), minStreak), maxStreak))
}

// quiet reports whether there is nothing left to remember.
func (s *streak) quiet() bool { return len(s.ended) == 0 && s.unrated == 0 && s.rate < 0.01 }
