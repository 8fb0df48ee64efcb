package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// shared is a circuit's dealings with its fleet. The circuit's lock guards it.
//
// The local breaker stays in charge of the visible state. It counts this
// process's calls as ever, and follows the fleet's open periods besides, so it is
// ready to carry on alone at any moment.
type shared struct {
	warm      atomic.Bool // the last View is the latest, as far as is known
	overtaken bool        // a change was heard of after the request in flight left
	outdated  bool        // what happened here after it left makes its View misleading
	// eager says that the next success must be stored before its call returns: it
	// ends a run of failures, or the process may end or be suspended next.
	eager bool

	epoch, period int64     // of the last View
	since, until  time.Time // period, by this process's clock
	busyUntil     time.Time
	spare         *lease // granted after its call had gone

	next, flying cargo
}

func newShared() *shared { return &shared{epoch: Unknown, eager: true} }

func (s *shared) distrust() {
	s.warm.Store(false)
	s.overtaken = true
}

// startOver forgets the fleet's past, as manual control does.
func (s *shared) startOver() {
	s.period, s.spare, s.next.outcomes, s.next.openFor = 0, nil, Outcomes{}, 0
	s.distrust()
}

// catchUp reads the fleet's state if the circuit is not sure of it, and reports
// whether it did.
func (c *circuit) catchUp(ctx context.Context, now time.Time) bool {
	s, l := c.shared, c.guard.link
	fresh := l.fresh(now)
	if fresh && s.warm.Load() {
		return false
	}
	if !l.usable() {
		if !fresh {
			l.rouse(now)
		}
		return false
	}
	c.mu.Lock()
	defer c.unlock()
	if s.warm.Load() {
		if l.fresh(now) {
			return true // another call just has
		}
		s.distrust()
	}
	s.eager = s.eager || !fresh
	c.await(ctx, len(s.flying.waits) > 0 && !s.overtaken)
	return true
}

// await waits for the circuit's next request, or the one in flight. It lets go
// of the lock meanwhile.
func (c *circuit) await(ctx context.Context, inFlight bool) {
	cargo := &c.shared.flying
	if !inFlight {
		cargo = &c.shared.next
		c.guard.link.soon(c)
	}
	done := cargo.wait()
	c.mu.Unlock()
	defer c.mu.Lock()
	c.guard.link.await(ctx, done)
}

// following reports whether it is for the fleet to say when the circuit closes.
func (c *circuit) following() bool {
	return c.shared != nil && c.shared.period != 0 && c.state != breaker.Closed && c.guard.link.usable()
}

// settleShared is settleLocal for a circuit with a fleet. Failures and probes wait
// for the store even if the caller has gone: the fleet depends on them.
func (c *circuit) settleShared(caller context.Context, now time.Time, rule *breaker.Rule, p pass, r *Result) {
	s, following := c.shared, c.following()
	switch {
	case following && p.lease != nil:
		s.next.verdicts = append(s.next.verdicts, p.lease.verdict(r))
		c.await(context.Background(), false)
		return
	case following && rule.Alert && r.Confirmed:
		c.note(now, rule, r)
		c.await(context.Background(), false)
		return
	case p.lease != nil:
		c.handBack(p.lease.Lease)
	}
	switch {
	case !c.settleLocal(now, rule, p, r) || r.Outcome == breaker.Neither || !rule.On():
	case following || !c.guard.link.usable():
		if c.vouch(now, rule, r) && following {
			c.await(context.Background(), false)
		}
	case p.probe != nil && c.state == breaker.Closed:
		s.next.recovered = true
		c.note(now, rule, r)
		c.await(context.Background(), false)
	case !c.note(now, rule, r):
	case r.Outcome == breaker.Failure:
		c.await(context.Background(), false)
	default:
		c.await(caller, false)
	}
}

// vouch keeps what a result that the fleet had no part in says of a recovery, so
// that an open period which the store still holds cannot undo that. It reports
// whether the result is such a proof.
func (c *circuit) vouch(now time.Time, rule *breaker.Rule, r *Result) bool {
	s := c.shared
	if c.state == breaker.Closed && r.Succeeded() && (r.Confirmed || !rule.Alert) {
		s.next.proof, s.outdated = now, true
		return true
	}
	if c.state != breaker.Closed && !rule.Alert {
		s.next.proof = time.Time{}
	}
	return false
}

// note adds a result to the next request, and reports whether that must leave now.
func (c *circuit) note(now time.Time, rule *breaker.Rule, r *Result) bool {
	s, sum := c.shared, &c.shared.next.outcomes
	if r.Outcome == breaker.Failure {
		sum.Failures++
		sum.Run++
		s.next.lastFailure = r.Cause()
		return true
	}
	sum.Successes++
	sum.Run, s.next.lastSuccess = 0, now
	if rule.Alert && r.Confirmed {
		s.next.proof = now
	}
	if s.eager {
		s.eager = false
		return true
	}
	if sum.Successes == 1 {
		c.guard.link.sometime(c)
	}
	return false
}
