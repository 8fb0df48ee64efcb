package breaker

import (
	"slices"
	"time"
)

const causeSuccess = "a call succeeded"

// PeriodEnded is the cause of a change that time alone made.
const PeriodEnded = "open period ended"

// Locked is a Circuit whose lock is held. The steps of the state machine are its
// methods, so that a wrapper can take several as one, and keep its own state under
// the same lock.
type Locked struct{ c *Circuit }

// Lock takes the circuit's lock.
func (c *Circuit) Lock() Locked {
	c.mu.Lock()
	return Locked{c}
}

// Unlock releases the lock, then gives listeners time to see what changed under it.
func (l Locked) Unlock() {
	for _, wait := range l.unlockAndTakeWaits() {
		wait()
	}
}

// UnlockNoWait releases the lock, and leaves the wait to the next Unlock or Sweep.
func (l Locked) UnlockNoWait() {
	// Listeners see changes in order, so it is enough to wait for the last.
	l.c.waits = slices.Delete(l.c.waits, 0, max(len(l.c.waits)-1, 0))
	l.c.mu.Unlock()
}

func (l Locked) unlockAndTakeWaits() []func() {
	waits := l.c.waits
	l.c.waits = nil
	l.c.mu.Unlock()
	return waits
}

// Status returns the state as last announced.
func (l Locked) Status() Status { return l.c.status }

// Advance applies what time or a new rule has changed, and returns the state.
func (l Locked) Advance(now time.Time, r *Rule) Status {
	switch {
	case l.c.status.Forced == ForcedOpen:
		l.announce(now, r, "forced open")
	case !r.On():
		l.announce(now, r, "breaker turned off")
	default:
		l.announce(now, r, PeriodEnded)
	}
	return l.c.status
}

// Admit is Circuit.Admit.
func (l Locked) Admit(now time.Time, r *Rule) (Admission, bool) {
	state := l.Advance(now, r).State
	switch state {
	case Closed:
		return Admission{Waited: true, epoch: l.c.epoch, number: l.c.started.Add(1)}, true
	case HalfOpen:
		p := l.c.machine.startProbe(now, r)
		return Admission{Waited: true, probe: p}, p != nil
	default:
		return Admission{}, false
	}
}

// Settle is Circuit.Settle. It returns false if the result does not count, because
// the circuit is forced or has started again since the call was admitted.
func (l Locked) Settle(now time.Time, r *Rule, a Admission, result Result) (counts bool) {
	c := l.c
	if c.status.Forced != Released {
		return false
	}
	if c.status.State != Closed {
		l.Advance(now, r)
	}
	counts = true
	switch {
	case a.probe != nil:
		counts = c.machine.endProbe(now, r, a.probe, result.Outcome)
	case r.Alert && result.Confirmed && c.status.State != Closed:
		c.machine.reset()
	case a.epoch == c.epoch || r.Alert:
		c.machine.record(now, r, a.number, result)
	default:
		counts = false
	}
	switch {
	case result.Outcome == Failure:
		l.announce(now, r, result.Cause)
	case c.status.State != Closed:
		l.announce(now, r, causeSuccess)
	}
	return counts
}

// Force is Circuit.Force.
func (l Locked) Force(now time.Time, r *Rule, f Force) {
	l.c.status.Forced = f
	l.Forget()
	l.announce(now, r, [...]string{Released: "released", ForcedOpen: "forced open", ForcedClosed: "forced closed"}[f])
}

// Forget drops the record and any open period, and stops the calls under way from
// counting. It announces nothing, so Recover or Follow must come next.
func (l Locked) Forget() {
	l.c.machine.reset()
	l.c.epoch++
	l.c.restarts.Add(1)
}

// Recover announces, after Forget, that the fleet's circuit has closed. A store does not say why.
func (l Locked) Recover(now time.Time, r *Rule) {
	l.announce(now, r, causeSuccess+", or it was released")
}

// A Period is an open period that was decided elsewhere. It may be over.
type Period struct {
	Since, Until time.Time
	Cause        string
	// Joins says that if the circuit is open already, both are one opening.
	Joins bool
}

// Follow replaces the circuit's record, and its own open period, with p.
func (l Locked) Follow(now time.Time, r *Rule, p Period) {
	c := l.c
	if r.On() && !c.machine.until.Equal(p.Until) {
		c.machine.open(p.Since, p.Until)
	}
	if state, until := c.machine.state(now, r); p.Joins && state == c.status.State && state != Closed {
		l.change(Change{Time: now, To: state, EndMoved: true}, until)
	}
	l.announce(now, r, p.Cause)
}

// A Lease identifies a probe that was permitted elsewhere.
type Lease struct {
	Name   string
	Period int64 // the permitter's name for the open period
}

// AdmitLeased admits a probe to a half-open circuit without taking a place there.
func (l Locked) AdmitLeased(lease Lease) Admission {
	return Admission{Waited: true, probe: &probe{period: l.c.machine.until, lease: lease}}
}

// Lease returns what was given to AdmitLeased, if a came from there.
func (a Admission) Lease() (Lease, bool) {
	if a.probe == nil {
		return Lease{}, false
	}
	return a.probe.lease, a.probe.lease != Lease{}
}

// announce brings the status up to date with the machine, and reports any change.
func (l Locked) announce(now time.Time, r *Rule, cause string) {
	c, was := l.c, l.c.status
	state, until := c.machine.state(now, r)
	if was.Forced == ForcedOpen {
		state = Open
	}
	if c.byFile {
		state, until, cause = Open, time.Time{}, "forced open by the policy file"
	}
	if state == was.State && until.Equal(was.Until) {
		if state == Closed {
			c.closedEpoch.Store(c.epoch)
		}
		return
	}
	opens := state == Open && was.Forced == Released && !c.byFile
	if opens && was.State == HalfOpen {
		cause = "probe failed: " + cause
	}
	cutShort := opens && was.State == Open && until.Before(was.Until)
	l.change(Change{Time: now, To: state, Cause: cause, EndMoved: cutShort}, until)
}

// change is the one place where the status changes.
func (l Locked) change(change Change, until time.Time) {
	c := l.c
	change.From = c.status.State
	c.status.State, c.status.Until = change.To, until
	if change.To == Open {
		change.Until = until
	}
	// Calls are stopped before the owner hears of an opening, and let in only after
	// it has heard of a closing.
	c.closedEpoch.Store(0)
	if wait := c.onChange(change); wait != nil {
		c.waits = append(c.waits, wait)
	}
	if change.To == Closed {
		c.epoch++
		c.closedEpoch.Store(c.epoch)
	}
}
