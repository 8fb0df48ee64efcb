package breaker

import (
	"cmp"
	"slices"
	"time"
)

// A run counts failures in a row, in the order in which the calls started. Calls that hang end
// together, long after the ones between them have succeeded, and that is no run.
type run struct {
	lastGood uint64   // the number of the latest call that succeeded
	ended    []ending // later calls that did not, by number

	// The alert rule goes by the order of ending, within a window.
	length int
	since  time.Time
}

type ending struct {
	number uint64
	failed bool
}

// add notes how a call ended. For a failure, it returns the length of the run that this is in.
func (r *run) add(now time.Time, rule *Rule, number uint64, o Outcome) int {
	switch {
	case o == Success:
		r.lastGood, r.length = max(r.lastGood, number), 0
		r.ended = slices.DeleteFunc(r.ended, func(e ending) bool { return e.number < number })
		return 0
	case rule.Alert && o == Failure:
		if r.length == 0 || now.Sub(r.since) >= rule.Window {
			r.length, r.since = 0, now
		}
		r.length++
		return r.length
	case rule.Alert || number < r.lastGood:
		return 0
	}
	if limit := max(1024, 4*rule.Consecutive); len(r.ended) > limit {
		r.ended = slices.Delete(r.ended, 0, limit/2)
	}
	at, _ := slices.BinarySearchFunc(r.ended, number, func(e ending, n uint64) int { return cmp.Compare(e.number, n) })
	r.ended = slices.Insert(r.ended, at, ending{number, o == Failure})
	if o != Failure || rule.Consecutive == 0 {
		return 0
	}
	// A missing number is a call that is still under way.
	for at > 0 && r.ended[at-1].number+1 == r.ended[at].number {
		at--
	}
	length := 0
	for i := at; i < len(r.ended) && (i == at || r.ended[i-1].number+1 == r.ended[i].number); i++ {
		if r.ended[i].failed {
			length++
		}
	}
	return length
}
