// Package breaker decides when one circuit opens, probes and closes.
package breaker

import (
	"cmp"
	"time"
)

// State is a circuit's state. A greater one is worse.
type State uint8

// The states of a circuit.
const (
	Closed State = iota
	HalfOpen
	Open
)

func (s State) String() string {
	switch s {
	case Open:
		return "OPEN"
	case HalfOpen:
		return "HALF_OPEN"
	default:
		return "CLOSED"
	}
}

// Outcome is what a call says about the vendor's health.
type Outcome uint8

// The outcomes of a call.
const (
	Success Outcome = iota
	Failure
	Neither
)

// A Rule is policy.Breaker with its defaults filled in. The zero Rule is off.
type Rule struct {
	FailureRate float64
	MinCalls    int
	Consecutive int
	Probes      int
	Window      time.Duration
	Reset       time.Duration
	FirstReset  time.Duration // zero is Reset
	Slow        time.Duration // for the owner to apply
	Lease       time.Duration // how long a probe may stay silent
	Alert       bool
}

// A Tally is what a Rule judges, whether one process or a fleet counted it.
type Tally struct {
	Calls, Failures int           // ended within the window
	Run             int           // failures in a row
	RunAge          time.Duration // since the first of them
	Facts
}

// Facts are what a circuit's owner knows and the circuit does not. Zero says nothing.
type Facts struct {
	// UnderWay calls have not ended. The rate rule takes them for successes, so that
	// fast failures cannot outvote slow successes.
	UnderWay int
	// InHold says that the vendor looks down, and may yet come back in time. A run of
	// failures opens nothing then.
	InHold bool
	// CallsWait says that calls are waiting for it, which an opening would lose. Nothing
	// opens then, and the rate rule does not count the failure.
	CallsWait bool
	// OnTrip, if set, is called under the circuit's lock in place of opening it.
	OnTrip func()
}

// On reports whether the rule can open a circuit.
func (r *Rule) On() bool { return r.FailureRate > 0 || r.Consecutive > 0 }

// Trips reports whether a failure that brought the count to t opens the circuit.
func (r *Rule) Trips(t Tally) bool {
	if r.Consecutive > 0 && t.Run >= r.Consecutive && !t.InHold {
		return true
	}
	return r.FailureRate > 0 && t.Calls >= r.MinCalls &&
		float64(t.Failures)/float64(t.Calls+t.UnderWay) >= r.FailureRate
}

// OpenFor returns how long a circuit that tripped at t stays open.
func (r *Rule) OpenFor(t Tally) time.Duration {
	if r.Alert {
		return r.Window - t.RunAge
	}
	return r.First()
}

// First returns the length of the first open period, except under the alert rule.
func (r *Rule) First() time.Duration { return min(cmp.Or(r.FirstReset, r.Reset), r.Reset) }

// Fewest returns the fewest failed calls on which the rule could open a circuit.
func (r *Rule) Fewest() int { return min(r.MinCalls, cmp.Or(r.Consecutive, r.MinCalls)) }

// Reopen returns how long a circuit stays open when the probe after such a period fails.
func (r *Rule) Reopen(period time.Duration) time.Duration {
	if r.FirstReset == 0 {
		return r.Reset
	}
	return min(max(2*period, r.FirstReset), r.Reset)
}
