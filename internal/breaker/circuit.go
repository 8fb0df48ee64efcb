package breaker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Force is a manual setting that overrides the Rule.
type Force uint8

// The manual settings.
const (
	Released Force = iota
	ForcedOpen
	ForcedClosed
)

// An Admitter decides which calls go ahead, and learns how they ended. A Circuit
// is one. One that consults a store may wait for it, for as long as ctx allows.
type Admitter interface {
	// Admit reports whether a call may go ahead. If so, it must be settled.
	Admit(ctx context.Context, now time.Time, r *Rule) (Admission, bool)
	// Settle counts the result of a call that was admitted.
	Settle(ctx context.Context, now time.Time, r *Rule, a Admission, result Result)
}

// An Admission is permission for one call.
type Admission struct {
	// Waited says that the decision may have taken time, for listeners or a store.
	Waited bool
	epoch  uint32
	number uint64 // in the order of starting
	probe  *probe
}

// Probing reports whether the call is testing a half-open circuit.
func (a Admission) Probing() bool { return a.probe != nil }

// A Result is how a call ended.
type Result struct {
	Outcome   Outcome
	Confirmed bool   // the vendor did the work, which is more than being up
	Cause     string // of a Failure
	Facts     Facts  // for the Tally by which a Failure is judged

	// The rest is for a store.

	// Kind has a digest of each trait of a request. A failure has only those that it shares with
	// other failures, and zero for the rest, so the zero Kind speaks of all calls.
	Kind [12]uint16
	// Hold is how long calls wait out such a failure, or zero if waiting would not help.
	// The call had been failing since Since.
	Hold  time.Duration
	Since time.Time
	// Local keeps the result from the fleet.
	Local bool
}

// A Status is a circuit's state at one moment.
type Status struct {
	State  State
	Until  time.Time // the end of the latest open period; zero if closed or forced
	Forced Force
}

// A Change is a change of a circuit's state, or of when its open period ends.
type Change struct {
	Time     time.Time
	From, To State
	Until    time.Time // when calls may next go through; zero unless that is known and To is Open
	Cause    string
	// EndMoved says that only the end of the period has changed: this is no new opening.
	EndMoved bool
}

// A Circuit is one state machine: closed, open or half-open. It is safe for
// concurrent use. It has no timer, so what time alone changes is noticed at its
// next use. Each use gives it the Rule, which may differ from the last.
type Circuit struct {
	onChange func(Change) (wait func())
	// closedEpoch is epoch while the circuit is closed and zero otherwise, so that
	// a healthy call is admitted without the lock.
	closedEpoch atomic.Uint32
	restarts    atomic.Uint64
	started     atomic.Uint64 // numbers the calls

	mu      sync.Mutex
	machine machine
	status  Status   // as last announced
	epoch   uint32   // rises with each fresh start, so that older calls are not held against it
	waits   []func() // from onChange, to be run once mu is released
	byFile  bool     // the policy file keeps it open, whatever status.Forced says
}

// NewCircuit returns a circuit with no record.
//
// onChange is called under the circuit's lock, which keeps changes in order, so it
// must not block or use the circuit. If it returns a function, the caller that
// caused the change runs that after the lock is released, to wait for listeners.
func NewCircuit(forced Force, onChange func(Change) (wait func())) *Circuit {
	c := &Circuit{onChange: onChange, status: Status{Forced: forced}, epoch: 1}
	if forced != ForcedOpen {
		c.closedEpoch.Store(c.epoch)
	}
	return c
}

// Closed reports, without the lock or the time, whether the circuit was closed
// when last used. If not, Refusing tells whether that is still so.
func (c *Circuit) Closed() bool { return c.closedEpoch.Load() != 0 }

// AdmitIfClosed is the part of Admit that takes no lock.
func (c *Circuit) AdmitIfClosed() (Admission, bool) {
	epoch := c.closedEpoch.Load()
	if epoch == 0 {
		return Admission{}, false
	}
	return Admission{epoch: epoch, number: c.started.Add(1)}, true
}

// Admit implements Admitter.
func (c *Circuit) Admit(_ context.Context, now time.Time, r *Rule) (Admission, bool) {
	a, ok := c.AdmitIfClosed()
	if ok {
		return a, true
	}
	l := c.Lock()
	defer l.Unlock()
	return l.Admit(now, r)
}

// Settle implements Admitter.
func (c *Circuit) Settle(_ context.Context, now time.Time, r *Rule, a Admission, result Result) {
	l := c.Lock()
	defer l.Unlock()
	l.Settle(now, r, a, result)
}

// Refusing reports whether a call that is not a probe would be refused now.
func (c *Circuit) Refusing(now time.Time, r *Rule) bool {
	l := c.Lock()
	defer l.Unlock()
	return l.Advance(now, r).State != Closed
}

// Open opens a closed circuit for its first period, whatever its tally, and reports whether
// it did. A circuit that is forced, or whose rule is off, stays as it is.
func (c *Circuit) Open(now time.Time, r *Rule, cause string) bool {
	l := c.Lock()
	defer l.Unlock()
	s := l.Advance(now, r)
	if s.State != Closed || s.Forced != Released || !r.On() {
		return false
	}
	c.machine.open(now, now.Add(r.OpenFor(Tally{})))
	l.announce(now, r, cause)
	return true
}

// Close closes the circuit with no record, and no probe.
func (c *Circuit) Close(now time.Time, r *Rule, cause string) {
	l := c.Lock()
	defer l.Unlock()
	l.Forget()
	l.announce(now, r, cause)
}

// Forgive forgets the failures on record, which have been held against something narrower.
func (c *Circuit) Forgive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machine.window.forgive()
	c.machine.run = run{}
}

// ClosedSince reports whether the circuit has stayed closed since it gave a.
func (c *Circuit) ClosedSince(a Admission) bool {
	return a.epoch != 0 && a.epoch == c.closedEpoch.Load()
}

// Restarts returns how often the circuit has been started again with no record.
func (c *Circuit) Restarts() uint64 { return c.restarts.Load() }

// Force applies a manual setting, and starts the circuit again with no record.
// It leaves the wait for listeners to a Sweep.
func (c *Circuit) Force(now time.Time, r *Rule, f Force) {
	l := c.Lock()
	defer l.UnlockNoWait()
	l.Force(now, r, f)
}

// ForceByFile sets whether the policy file keeps the circuit open. The record and
// the manual setting stay as they are. It leaves the wait for listeners to a Sweep.
func (c *Circuit) ForceByFile(now time.Time, r *Rule, open bool) {
	l := c.Lock()
	defer l.UnlockNoWait()
	if c.byFile != open {
		c.byFile = open
		l.announce(now, r, "the policy file no longer forces it open")
	}
}

// Status returns the state at now. It leaves the wait for listeners to a Sweep.
func (c *Circuit) Status(now time.Time, r *Rule) Status {
	l := c.Lock()
	defer l.UnlockNoWait()
	return l.Advance(now, r)
}

// LastStatus returns the state as last announced, and changes nothing.
func (c *Circuit) LastStatus() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

// A Sweep waits for the listeners of many circuits in turn. It stops waiting after
// sweepPatience in all, so that a slow listener delays it once, not once a circuit.
type Sweep struct{ waited time.Duration }

const sweepPatience = 25 * time.Millisecond

// Wait gives listeners time to see the changes of c that no one has waited for.
func (s *Sweep) Wait(c *Circuit) {
	for _, wait := range c.Lock().unlockAndTakeWaits() {
		if s.waited < sweepPatience {
			began := time.Now()
			wait()
			s.waited += time.Since(began)
		}
	}
}
