package engine

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A lease is the fleet's permission for one probe, or a claim to it.
type lease struct {
	ProbeVerdict
	probe     *breaker.Probe // nil unless granted
	abandoned bool           // by the call that claimed it
}

// verdict returns l with the result of its probe.
func (l *lease) verdict(r *Result) lease {
	v := *l
	if v.Outcome = r.Outcome; r.Outcome == breaker.Failure {
		v.Cause = r.Cause()
	}
	return v
}

// mayClaim reports whether a lease may be there to be had.
func (c *circuit) mayClaim(now time.Time, rule *breaker.Rule) bool {
	s := c.shared
	// What the store said of the wait does not hold for a period since cut short.
	free := !now.Before(s.busyUntil) || c.until.Before(s.until)
	return s.spare != nil || (free && len(s.next.claims)+len(s.flying.claims) < rule.Probes)
}

// claim returns a lease, or nil if none was granted while the caller could wait.
func (c *circuit) claim(caller context.Context) *lease {
	s := c.shared
	if l := s.spare; l != nil {
		s.spare = nil
		s.next.verdicts = slices.DeleteFunc(s.next.verdicts, func(v lease) bool { return v.Lease == l.Lease })
		return l
	}
	l := &lease{ProbeVerdict: ProbeVerdict{Lease: newID()}}
	s.next.claims = append(s.next.claims, l)
	c.await(caller, false)
	if l.abandoned = l.probe == nil; l.abandoned {
		return nil
	}
	return l
}

// grant takes in a lease that the store has given. If its call has gone it is kept
// for the next, or callers who can never wait for the store would never probe.
func (c *circuit) grant(l *lease, period int64) {
	s := c.shared
	usable := !s.outdated && c.state == breaker.HalfOpen && c.following()
	if usable {
		l.Period, l.probe = period, c.local.Leased()
	}
	if usable && l.abandoned {
		s.spare = l
	}
	if !usable || l.abandoned {
		c.handBack(l.Lease)
	}
}

// handBack frees a lease, without a verdict, at the next poll that reaches the store.
func (c *circuit) handBack(name string) {
	next := &c.shared.next
	next.verdicts = append(next.verdicts, lease{ProbeVerdict: ProbeVerdict{Lease: name, Outcome: breaker.Neither}})
	c.guard.link.sometime(c)
}
