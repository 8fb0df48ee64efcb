package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A Circuit is a breaker.Admitter that shares a local breaker with the fleet. The
// breaker counts this process's calls as it would alone, and also follows the
// fleet's open periods. Its lock guards these fields.
type Circuit struct {
	syncer *Syncer
	key    string
	local  *breaker.Circuit
	rule   func(now time.Time) *breaker.Rule

	current    atomic.Bool // no change has been heard of since the last View
	staleView  bool        // a change was heard of after the request in flight left
	ignoreView bool        // something happened here after it left, which its View would undo
	// storeNextSuccess makes the next success wait for the store, because it ends a
	// run of failures, or because the process may end or be suspended after one call.
	storeNextSuccess bool
	sentSuccesses    int // since sentSince, which is less than half a window ago
	sentSince        time.Time
	lastFailure      int64 // see Entry.LastFailure
	answered         RecountAnswer

	epoch, period int64     // of the last View
	since, until  time.Time // that period, by this process's clock
	busyUntil     time.Time // no lease is free before this
	unusedLease   *claim    // granted after its call had stopped waiting

	oldNews bool // see OldNews

	next, inFlight batch
}

// Admit implements breaker.Admitter.
func (c *Circuit) Admit(ctx context.Context, now time.Time, rule *breaker.Rule) (breaker.Admission, bool) {
	waited := c.CatchUp(ctx, now)
	a, ok := c.local.AdmitIfClosed()
	if ok {
		a.Waited = waited
		return a, true
	}
	if waited {
		now = time.Now()
	}
	l := c.local.Lock()
	defer l.Unlock()
	state := l.Advance(now, rule).State
	if state == breaker.HalfOpen && c.following(l) && c.mayClaim(l, now, rule) {
		a, ok := c.claimLease(ctx, l)
		if ok {
			return a, true
		}
		now = time.Now()
		l.Advance(now, rule)
	}
	if c.following(l) {
		return breaker.Admission{}, false
	}
	return l.Admit(now, rule)
}

// CatchUp reads the fleet's state if it may have changed, and reports whether that
// may have taken time.
func (c *Circuit) CatchUp(ctx context.Context, now time.Time) bool {
	s := c.syncer
	fresh := s.fresh(now)
	if fresh && c.current.Load() {
		return false
	}
	if !s.usable() {
		if !fresh {
			s.keepTrying(now)
		}
		return false
	}
	l := c.local.Lock()
	defer l.Unlock()
	if c.current.Load() {
		if s.fresh(now) {
			return true // another call has just read it
		}
		c.markStale()
	}
	c.storeNextSuccess = c.storeNextSuccess || !fresh
	if len(c.inFlight.waiters) > 0 && !c.staleView {
		c.await(ctx, l, &c.inFlight)
	} else {
		c.sendAndWait(ctx, l)
	}
	return true
}

// sendAndWait has the next batch sent now, and waits for the reply.
func (c *Circuit) sendAndWait(ctx context.Context, l breaker.Locked) {
	c.syncer.sendNow(c)
	c.await(ctx, l, &c.next)
}

// await waits for the reply to b, with the lock released.
func (c *Circuit) await(ctx context.Context, l breaker.Locked, b *batch) {
	done := b.done()
	l.UnlockNoWait()
	defer c.local.Lock()
	c.syncer.await(ctx, done)
}

// following reports whether the fleet, not the local breaker, decides when the circuit closes.
func (c *Circuit) following(l breaker.Locked) bool {
	return c.period != 0 && l.Status().State != breaker.Closed && c.syncer.usable()
}

// Settle implements breaker.Admitter. Failures and probes wait for the store even
// if the caller has gone, because the fleet depends on them.
func (c *Circuit) Settle(caller context.Context, now time.Time, rule *breaker.Rule, a breaker.Admission, r breaker.Result) {
	l := c.local.Lock()
	defer l.Unlock()
	if l.Status().Forced != breaker.Released {
		return
	}
	if l.Status().State != breaker.Closed {
		l.Advance(now, rule)
	}
	following := c.following(l)
	lease, leased := a.Lease()
	if r.Outcome == breaker.Success {
		c.lastFailure = NoFailure
	}
	switch {
	case following && leased:
		c.next.probes = append(c.next.probes, endedProbe{ProbeVerdict{lease, r.Outcome, r.Cause}, a})
		c.sendAndWait(context.Background(), l)
		return
	case following && rule.Alert && r.Confirmed:
		c.addOutcome(now, rule, r)
		c.sendAndWait(context.Background(), l)
		return
	case leased:
		c.returnLease(lease.Name)
	}
	counts := l.Settle(now, rule, a, r)
	switch {
	case !counts || r.Outcome == breaker.Neither || !rule.On():
	case following || !c.syncer.usable():
		proven := c.noteProof(l, now, rule, r)
		if proven && following {
			c.sendAndWait(context.Background(), l)
		}
	case a.Probing() && l.Status().State == breaker.Closed:
		c.next.recovered = true
		c.addOutcome(now, rule, r)
		c.sendAndWait(context.Background(), l)
	default:
		if r.Outcome == breaker.Failure {
			caller = context.Background()
		}
		urgent := c.addOutcome(now, rule, r)
		if urgent {
			c.sendAndWait(caller, l)
		}
	}
}

// Count adds so many failures to the fleet's tally, and not to the local breaker's.
func (c *Circuit) Count(now time.Time, rule *breaker.Rule, r breaker.Result, calls int) {
	defer c.local.Lock().UnlockNoWait()
	if c.period != 0 || !c.syncer.usable() {
		return
	}
	for range calls {
		c.addOutcome(now, rule, r)
	}
	c.syncer.sendNow(c)
}

// noteProof handles a result that the fleet will not count. If it shows that the
// vendor has recovered, that is kept for the store, whose open period would
// otherwise open this circuit again. It reports whether it did so.
func (c *Circuit) noteProof(l breaker.Locked, now time.Time, rule *breaker.Rule, r breaker.Result) bool {
	closed := l.Status().State == breaker.Closed
	if closed && r.Outcome == breaker.Success && (r.Confirmed || !rule.Alert) {
		c.next.provenAt, c.ignoreView = now, true
		return true
	}
	if !closed && !rule.Alert {
		c.next.provenAt = time.Time{}
	}
	return false
}

// addOutcome adds a result to the next batch, and reports whether the call must wait
// for that to be stored.
func (c *Circuit) addOutcome(now time.Time, rule *breaker.Rule, r breaker.Result) bool {
	sum := &c.next.outcomes
	if r.Outcome == breaker.Failure {
		if r.Facts.CallsWait || r.Local {
			return false
		}
		if c.lastFailure > CallFailed {
			// Its probe failed and it has had no success since, yet the fleet is closed.
			// The fault is probably its own, so it is left to its own breaker.
			return false
		}
		c.lastFailure = CallFailed
		sum.Failures++
		sum.Run++
		sum.FailureKind, c.next.failure = r.Kind, r
		return true
	}
	for i, trait := range sum.SuccessKind {
		if sum.Successes > 0 && trait != r.Kind[i] {
			r.Kind[i] = 0
		}
	}
	sum.SuccessKind = r.Kind
	sum.Successes++
	sum.Run, c.next.lastSuccess = 0, now
	if rule.Alert && r.Confirmed {
		c.next.provenAt = now
	}
	if c.storeNextSuccess {
		c.storeNextSuccess, c.sentSuccesses, c.sentSince = false, 0, now
		return true
	}
	switch {
	case c.overdue(now, rule):
		c.syncer.sendNow(c)
	case sum.Successes == 1:
		c.syncer.sendLater(c)
	}
	return false
}

// overdue reports whether the success just added should not wait for a poll: the fleet
// has none from this instance, or a recount would not be heard and it has too few.
func (c *Circuit) overdue(now time.Time, rule *breaker.Rule) bool {
	held := c.next.outcomes.Successes
	if held == 1 && now.Sub(c.sentSince) >= rule.Window/2 {
		c.sentSuccesses, c.sentSince = 0, now
	}
	return held == c.sentSuccesses+1 && (held == 1 || c.syncer.client.noticesLost.Load())
}

// OldNews reports whether the change that the breaker is announcing was made by another guard,
// which has reported it. The caller holds the breaker's lock. c may be nil.
func (c *Circuit) OldNews() bool { return c != nil && c.oldNews }

// announce runs change, which brings the breaker into line with the fleet.
func (c *Circuit) announce(oldNews bool, change func()) {
	c.oldNews = oldNews
	change()
	c.oldNews = false
}

// markStale makes the next call read the store first.
func (c *Circuit) markStale() {
	c.current.Store(false)
	c.staleView = true
}

// forgetFleet drops the fleet's open period and the unsent outcomes, as a manual change requires.
func (c *Circuit) forgetFleet() {
	c.period, c.unusedLease, c.next.outcomes, c.lastFailure = 0, nil, Outcomes{}, NoFailure
	c.markStale()
}
