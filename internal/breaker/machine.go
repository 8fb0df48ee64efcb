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

// A machine applies a Rule to outcomes. The zero machine is closed. The lock of
// its Circuit guards it.
//
// The trial that follows an open period is a gobreaker, which counts the probes and trips if one
// fails. The window and the end of the period are kept here, since gobreaker can neither take a
// new rule without losing them, nor follow a fleet.
type machine struct {
	window window
	run    run
	trial  *gobreaker.TwoStepCircuitBreaker[struct{}] // nil while closed
	since  time.Time                                  // when the latest open period began
	until  time.Time                                  // when it ends; zero while closed
	over   bool                                       // that has been seen, so a caller with an earlier time cannot undo it
	probes []*probe                                   // those that hold a place
}

// A probe is permission for one call to test a half-open circuit.
type probe struct {
	period  time.Time // the end of the open period that it follows
	expires time.Time
	done    func(error)
	lease   Lease // zero unless it was permitted elsewhere
}

// state returns the state at now, and when the latest open period ends. A rule
// with a shorter Reset cuts short a period that is running.
func (m *machine) state(now time.Time, r *Rule) (State, time.Time) {
	if !r.Alert && now.Before(m.until) && m.until.Sub(m.since) > r.Reset {
		m.until = m.since.Add(r.Reset)
	}
	switch {
	case m.until.IsZero():
		return Closed, time.Time{}
	case r.On() && now.Before(m.until) && !m.over:
		return Open, m.until
	case !r.On() || r.Alert:
		m.reset()
		return Closed, time.Time{}
	default:
		m.over = true
		return HalfOpen, m.until
	}
}

// reset closes the machine and forgets every outcome.
func (m *machine) reset() { *m = machine{} }

// record counts the call with that number, which was admitted while closed.
func (m *machine) record(now time.Time, r *Rule, number uint64, result Result) {
	if !r.On() || !m.until.IsZero() {
		return
	}
	outcome := result.Outcome
	if result.Facts.CallsWait {
		outcome = Neither
	}
	run := m.run.add(now, r, number, outcome)
	if outcome == Neither {
		return
	}
	m.window.add(now, r, outcome == Failure)
	if outcome == Success {
		return
	}
	tally := m.window.tally(now, r)
	tally.Run, tally.RunAge, tally.Facts = run, now.Sub(m.run.since), result.Facts
	switch {
	case !r.Trips(tally):
	case tally.OnTrip != nil:
		tally.OnTrip()
	default:
		m.open(now, now.Add(r.OpenFor(tally)))
	}
}

// open begins an open period, which may already be over.
func (m *machine) open(since, until time.Time) {
	*m = machine{since: since, until: until}
	m.trial = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		ReadyToTrip: func(n gobreaker.Counts) bool { return n.TotalFailures > 0 },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNeither) },
	})
}

// startProbe takes a place in a half-open machine. It returns nil if none is free.
func (m *machine) startProbe(now time.Time, r *Rule) *probe {
	m.withdraw(func(p *probe) bool { return !now.Before(p.expires) })
	n := m.trial.Counts()
	// One may always go, or a rule that has come to want fewer probes could never close the circuit.
	if len(m.probes) > 0 && int(n.Requests-n.TotalExclusions) >= r.Probes {
		return nil
	}
	done, _ := m.trial.Allow() // one that has tripped is replaced at once
	p := &probe{period: m.until, expires: now.Add(r.Lease), done: done}
	m.probes = append(m.probes, p)
	return p
}

// withdraw frees the places of the probes that match.
func (m *machine) withdraw(match func(*probe) bool) {
	m.probes = slices.DeleteFunc(m.probes, func(p *probe) bool {
		if !match(p) {
			return false
		}
		p.done(errNeither)
		return true
	})
}

// endProbe counts a probe's outcome, or returns false if it came too late to matter.
func (m *machine) endProbe(now time.Time, r *Rule, p *probe, o Outcome) bool {
	if m.trial == nil || !p.period.Equal(m.until) {
		return false
	}
	if !slices.Contains(m.probes, p) {
		if o == Neither {
			return false
		}
		// A late answer still counts, or a vendor slower than the lease could never recover.
		m.withdraw(func(*probe) bool { return true })
		p = m.startProbe(now, r)
	}
	m.probes = slices.DeleteFunc(m.probes, func(other *probe) bool { return other == p })
	p.done(asError[o])
	switch {
	case m.trial.State() == gobreaker.StateOpen:
		m.open(now, now.Add(r.Reopen(m.until.Sub(m.since))))
	case int(m.trial.Counts().TotalSuccesses) >= r.Probes:
		m.reset()
	}
	return true
}
