package engine

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// recentFailures is how many failed calls decide whom a circuit shuts out.
const recentFailures = 8

// A failure is a failed call, kept to decide whom to shut out.
type failure struct {
	at    time.Time
	label Label // the calls that it speaks of
	route string
	// account says that it was the credential's, which says nothing of others however many fail.
	account bool
}

// count gives the result of a call that its circuit admitted to the counters, the history
// and the breakers.
func (c *Call) count(elapsed time.Duration, r *Result) {
	circuit, now := c.circuit, c.at(elapsed)
	if r.refusedLate {
		b, _ := circuit.refusing(c.label)
		if b.circuit != circuit {
			b = &circuit.breaker // it counted the call, though another refused it
		}
		_ = b.reject(now, c.Settings) // r has the error
		return
	}
	counted := r.Fault.Outcome()
	if r.Unread {
		counted = breaker.Neither
	}
	if circuit.tally(now, elapsed+c.Used, counted); counted == breaker.Failure && r.Timeout {
		circuit.count(Timeouts)
	}
	c.tellBreakers(now, r)
}

// tally adds a call that ended at now to the counters and the history.
func (c *circuit) tally(now time.Time, took time.Duration, o breaker.Outcome) {
	c.count([...]Counter{breaker.Success: Successes, breaker.Failure: Failures, breaker.Neither: Ignored}[o])
	c.used.Store(now.UnixNano())
	c.history.record(now, took, o)
}

// succeed is report for a success, which is quick in a closed circuit with no store.
func (c *circuit) succeed(ctx context.Context, now time.Time, p *pass, confirmed bool) {
	if p.part != nil || c.breaker.shared != nil || !c.breaker.SucceedIfClosed(now, c.rule(now), p.whole) {
		c.report(ctx, now, *p, breaker.Result{Outcome: breaker.Success, Confirmed: confirmed})
	}
}

func (c *Call) tellBreakers(now time.Time, r *Result) {
	result := breaker.Result{Outcome: r.Fault.Outcome(), Confirmed: r.Confirmed}
	switch slow := c.Settings.Breaker.Slow; {
	case result.Outcome == breaker.Failure:
		result.Cause = r.Cause()
		// A call that took its fallback would otherwise be waiting still, and be saved.
		result.Facts.Waiting = c.trouble().diverted.Load() && c.VendorKnown()
		c.fail(now, r.Fault, result, r.Fault > Vendor || (r.Fault == Vendor && !c.Function))
	case result.Outcome == breaker.Success && slow > 0 && c.answerTime() > slow:
		c.circuit.count(Slow)
		c.fail(now, Vendor, breaker.Result{Outcome: breaker.Failure, Cause: "slower than " + slow.String()}, false)
	case result.Outcome == breaker.Success && !c.circuit.parts.inUse.Load():
		c.circuit.succeed(c.Parent(), now, &c.pass, r.Confirmed)
	default:
		c.countInParts(now, result)
		c.circuit.report(c.Parent(), now, c.pass, result)
	}
}

// answerTime returns how long the vendor took to answer the call's last attempt.
func (c *Call) answerTime() time.Duration {
	a := c.current.Load()
	if a == nil {
		return 0
	}
	if inner := a.Inner(); inner != nil && inner.Continues && inner.guard == c.guard {
		return inner.answerTime()
	}
	return a.took
}

// fail counts a failed call against its breakers, and shuts out no more than is failing.
// mendable says that waiting could have helped.
func (c *Call) fail(now time.Time, fault Fault, result breaker.Result, mendable bool) {
	circuit, rule := c.circuit, c.circuit.rule(now)
	c.noteCause(now, result.Cause)
	result.Facts.UnderWay = circuit.sent()
	if !rule.On() || rule.Alert || c.Probing() || !circuit.breaker.Counts(c.pass.whole) {
		circuit.report(c.Parent(), now, c.pass, result)
		return
	}
	if c.outdated() {
		circuit.report(c.Parent(), now, c.pass, breaker.Result{Outcome: breaker.Neither})
		return
	}
	f := failure{at: now, label: c.label().concerns(fault), route: c.Work.RouteName(), account: fault == Account}
	spent, suspects := circuit.noteFailedCall(c.label(), f, rule, &result.Facts)
	result.Blame = c.blameFor(now, f, mendable)
	if result.Facts.Holding && circuit.counters[Successes].Load() > 0 {
		result.Facts.Waiting = true // a vendor that has been well gets all of Retry.Hold to come back
	}
	for _, stored := range c.countInParts(now, result) {
		defer stored() // the process may end with this call
	}
	tripped := false
	if !slices.ContainsFunc(suspects, func(f failure) bool { return f.label == Label{} }) {
		result.Facts.Instead = func() { tripped = true }
	}
	circuit.report(c.Parent(), now, c.pass, result)
	if spent != nil {
		circuit.open(now, rule, spent, result.Cause)
		return
	}
	for _, suspect := range suspects {
		if !tripped {
			break
		}
		circuit.parts.mu.Lock()
		p := circuit.parts.add(now, suspect.label, suspect.route)
		circuit.parts.mu.Unlock()
		if p != nil {
			circuit.open(now, rule, p, result.Cause)
		}
	}
}

// outdated reports whether one of the call's parts has opened since the call began. That
// opening has already dealt with its failure, which must not be counted again.
func (c *Call) outdated() bool {
	t := &c.circuit.parts
	if !t.inUse.Load() {
		return false
	}
	label := c.label()
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.find(label)
	return slices.ContainsFunc(found[:], func(p *part) bool { return p != nil && (p.shut() || p.closedAt > c.pass.closings) })
}

// noteFailedCall adds f to the record of the parts that cover label, and tells facts of any
// hold. spent is a part whose own run of failures is enough to open it, or nil. suspects
// are what to open if the failure trips the rule of the whole circuit.
func (c *circuit) noteFailedCall(label Label, f failure, rule *breaker.Rule, facts *breaker.Facts) (spent *part, suspects []failure) {
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = slices.DeleteFunc(t.failures, func(old failure) bool { return f.at.Sub(old.at) >= rule.Window })
	t.failures = appendBounded(t.failures, f, recentFailures)
	for _, group := range label.groups() {
		if !f.account || group == f.label {
			t.add(f.at, group, f.route)
		}
	}
	found := t.find(label)
	for _, p := range found {
		if p.holding() && f.at.Before(p.outage.until) {
			facts.Holding, facts.Waiting = true, facts.Waiting || p.waiting > 0
		}
	}
	for _, p := range found {
		if p == nil || (f.account && p.label != f.label) {
			continue
		}
		p.failedCalls++
		p.lastFailure = f.at
		if p.callSpread.add(f.label); !p.callSpread.covers(p.label) {
			continue
		}
		if suspects == nil && p.label != label && p.failedCalls >= min(widespread, rule.Fewest()) {
			suspects = []failure{{label: p.label, route: f.route}}
		}
		o := p.outage
		outlasted := o != nil && o.until.After(o.since) && !f.at.Before(o.until) && !o.throttled && p.failedCalls >= rule.Fewest()
		inARow := p.label != Label{} && rule.Consecutive > 0 && p.failedCalls >= rule.Consecutive // the circuit's breaker counts its own
		if spent == nil && !facts.Holding && (outlasted || inARow) {
			spent = p
		}
	}
	if suspects == nil {
		suspects = suspectsAmong(t.failures)
	}
	return spent, suspects
}

// suspectsAmong returns the groups of calls that the failures point to.
func suspectsAmong(failures []failure) (suspects []failure) {
	labels := make([]Label, len(failures))
	accounts := 0
	for i, f := range failures {
		if labels[i] = f.label; f.account {
			accounts++
		}
	}
	for _, group := range culprits(labels) {
		i := slices.IndexFunc(failures, func(f failure) bool { return group.Route == 0 || f.label.Route == group.Route })
		// Many credentials that are refused leave the others as good as they were.
		if group != (Label{}) || 2*accounts <= len(failures) || slices.Contains(labels, group) {
			suspects = append(suspects, failure{label: group, route: failures[i].route})
		}
	}
	return suspects
}
