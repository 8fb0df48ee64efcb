package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A claim asks the store for a lease: the fleet's permission to send one probe.
type claim struct {
	name      string
	admission breaker.Admission // a probe's, once the lease is granted
	abandoned bool              // its call has stopped waiting
}

// An endedProbe is a lease on its way back to the store.
type endedProbe struct {
	ProbeVerdict
	admission breaker.Admission // zero if the lease was not used
}

// mayClaim reports whether a lease may be free.
func (c *Circuit) mayClaim(l breaker.Locked, now time.Time, rule *breaker.Rule) bool {
	// busyUntil means nothing if a shorter Reset has since cut the period short.
	free := !now.Before(c.busyUntil) || l.Status().Until.Before(c.until)
	return c.unusedLease != nil || (free && len(c.next.claims)+len(c.inFlight.claims) < rule.Probes)
}

// claimLease admits a probe, if a lease is granted while the caller can wait.
func (c *Circuit) claimLease(caller context.Context, l breaker.Locked) (breaker.Admission, bool) {
	if unused := c.unusedLease; unused != nil {
		c.unusedLease = nil
		c.next.probes = slices.DeleteFunc(c.next.probes, func(p endedProbe) bool { return p.Lease.Name == unused.name })
		return unused.admission, true
	}
	wanted := &claim{name: newID()}
	c.next.claims = append(c.next.claims, wanted)
	c.sendAndWait(caller, l)
	wanted.abandoned = !wanted.admission.Probing()
	return wanted.admission, !wanted.abandoned
}

// grantLease takes in a lease that the store has given. If its call has gone, it is
// kept for the next: callers too hurried to wait for the store would otherwise never probe.
func (c *Circuit) grantLease(l breaker.Locked, granted *claim, period int64) {
	usable := !c.ignoreView && l.Status().State == breaker.HalfOpen && c.following(l)
	if usable {
		granted.admission = l.AdmitLeased(breaker.Lease{Name: granted.name, Period: period})
	}
	if usable && granted.abandoned {
		c.unusedLease = granted
	}
	if !usable || granted.abandoned {
		c.returnLease(granted.name)
	}
}

// returnLease frees a lease, without a verdict, at the next poll that reaches the store.
func (c *Circuit) returnLease(name string) {
	c.next.probes = append(c.next.probes, endedProbe{ProbeVerdict: ProbeVerdict{Lease: breaker.Lease{Name: name}, Outcome: breaker.Neither}})
	c.syncer.sendLater(c)
}
