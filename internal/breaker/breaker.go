package breaker

import (
	"errors"
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"
)

var (
	errFailure = errors.New("failure")
	errNeither = errors.New("neither")
	// asError turns an Outcome into what gobreaker takes.
	asError = [...]error{Success: nil, Failure: errFailure, Neither: errNeither}
)

// A Breaker is one process's view of one circuit. The zero Breaker is closed.
// Its owner serialises all calls.
//
// gobreaker moves it between the states. The window and the end of the open
// period are kept outside, so that a rule can change without losing them.
type Breaker struct {
	window  window
	machine *gobreaker.TwoStepCircuitBreaker[struct{}] // nil until a call fails
	width   int                                        // the machine's number of probes
	trips   bool                                       // the answer for the machine's ReadyToTrip
	since   time.Time                                  // when the latest open period began
	until   time.Time                                  // when it ends; zero while closed
	probes  []*Probe
}

// A Probe is permission for one call to test a half-open circuit.
type Probe struct {
	period  time.Time // the end of the open period that it follows
	expires time.Time
	done    func(error)
}

// State returns the state at now, and when the latest open period ends. A rule
// with a shorter Reset cuts short a period that is running.
func (b *Breaker) State(now time.Time, r *Rule) (State, time.Time) {
	if !r.Alert && now.Before(b.until) && b.until.Sub(b.since) > r.Reset {
		b.until = b.since.Add(r.Reset)
	}
	switch {
	case b.until.IsZero():
		return Closed, time.Time{}
	case r.On() && now.Before(b.until):
		return Open, b.until
	case !r.On() || r.Alert:
		b.Reset()
		return Closed, time.Time{}
	default:
		return HalfOpen, b.until
	}
}

// Reset closes the circuit and forgets every outcome.
func (b *Breaker) Reset() { *b = Breaker{} }

// Record counts a call that a closed circuit admitted.
func (b *Breaker) Record(now time.Time, r *Rule, o Outcome) {
	if o == Neither || !r.On() || !b.until.IsZero() {
		return
	}
	b.window.add(now, r, o == Failure)
	if o == Success {
		return // only a failure can move a closed machine
	}
	tally := b.window.tally(now, r)
	b.fail(r, r.Trips(tally), now, now.Add(r.OpenFor(tally)))
}

// Follow takes over an open period that was decided elsewhere, and may be over.
func (b *Breaker) Follow(r *Rule, since, until time.Time) {
	if r.On() && !b.until.Equal(until) {
		b.Reset()
		b.fail(r, true, since, until)
	}
}

// fail tells a closed machine of a failure.
func (b *Breaker) fail(r *Rule, trips bool, since, until time.Time) {
	if b.machine == nil || b.width != r.Probes {
		b.build(r)
	}
	b.trips = trips
	if done, err := b.machine.Allow(); err == nil {
		done(errFailure)
	}
	if b.machine.State() != gobreaker.StateClosed {
		b.since, b.until = since, until
	}
}

func (b *Breaker) build(r *Rule) {
	b.width = r.Probes
	b.machine = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(r.Probes), //nolint:gosec // validated to be small
		Timeout:     time.Nanosecond,  // b.until is checked before Allow
		ReadyToTrip: func(gobreaker.Counts) bool { return b.trips },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNeither) },
	})
}

// Probe asks a half-open circuit to let one call through. It returns nil if all
// places are taken.
func (b *Breaker) Probe(now time.Time, r *Rule) *Probe {
	b.withdraw(func(p *Probe) bool { return !now.Before(p.expires) })
	done, err := b.machine.Allow()
	if err != nil {
		return nil
	}
	p := &Probe{period: b.until, expires: now.Add(r.Lease), done: done}
	b.probes = append(b.probes, p)
	return p
}

// Leased returns a probe that was permitted elsewhere. It holds no place here,
// and Report takes it as it does a late one.
func (b *Breaker) Leased() *Probe { return &Probe{period: b.until} }

// withdraw frees the places of the probes that match.
func (b *Breaker) withdraw(match func(*Probe) bool) {
	b.probes = slices.DeleteFunc(b.probes, func(p *Probe) bool {
		if !match(p) {
			return false
		}
		p.done(errNeither)
		return true
	})
}

// Report counts a probe's outcome, or returns false if it came too late to matter.
func (b *Breaker) Report(now time.Time, r *Rule, p *Probe, o Outcome) bool {
	if !p.period.Equal(b.until) {
		return false
	}
	if !slices.Contains(b.probes, p) {
		if o == Neither {
			return false
		}
		// A late answer still counts, or a vendor slower than the lease could never recover.
		b.withdraw(func(*Probe) bool { return true })
		if p = b.Probe(now, r); p == nil {
			return false
		}
	}
	b.probes = slices.DeleteFunc(b.probes, func(other *Probe) bool { return other == p })
	p.done(asError[o])
	switch {
	case b.machine.State() == gobreaker.StateClosed:
		b.Reset()
	case o == Failure:
		b.since, b.until, b.probes = now, now.Add(r.Reset), nil
	}
	return true
}
