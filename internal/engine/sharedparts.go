package engine

import (
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
)

// keepListed gives a breaker to each part that the store lists, and lets the others be dropped.
func (c *circuit) keepListed(now time.Time, listings []fleet.Listing) {
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byLabel {
		p.listed = false
	}
	for _, l := range listings {
		if p := t.add(now, Label(l.Part), l.Route); p != nil && p.label != (Label{}) {
			p.listed = true
			c.breakerOf(p)
		}
	}
}

// countInParts gives the fleet the result of a call, for each listed part that covers it. It
// returns functions that wait until the store has it.
func (c *Call) countInParts(now time.Time, result breaker.Result) (waits []func()) {
	circuit := c.circuit
	if circuit.breaker.shared == nil || !circuit.parts.inUse.Load() {
		return nil
	}
	label := c.label()
	if result.Blame.Account {
		label = label.concerns(Account)
	}
	for _, b := range circuit.partBreakers(label) {
		if b == nil || !b.Closed() || (c.pass.part != nil && b == c.pass.part.breaker) {
			continue
		}
		if wait := b.shared.Count(now, c.circuit.rule(now), result, 1); wait != nil {
			waits = append(waits, wait)
		}
	}
	return waits
}

// blameFor describes a failed call to the store.
func (c *Call) blameFor(now time.Time, f failure, mendable bool) breaker.Blame {
	blame := breaker.Blame{Part: breaker.Part(f.label), Route: f.route, Account: f.account, Since: now}
	if mendable && c.Stages.Has(RetryStage) {
		blame.Hold, blame.Since = c.Settings.Retry.Hold, c.Start()
	}
	return blame
}

// shareGivingUp tells the fleet that b has opened on an outage that outlasted its hold. The
// calls that waited were refused, so this stands for their failures.
func (c *circuit) shareGivingUp(now time.Time, rule *breaker.Rule, b *namedBreaker, blame breaker.Blame, cause string) {
	result := breaker.Result{Outcome: breaker.Failure, Cause: cause, Blame: blame}
	if b.shared.Count(now, rule, result, rule.Fewest()); b != &c.breaker {
		c.breaker.shared.Count(now, rule, result, rule.Fewest())
	}
}

// tellFleet passes on what an attempt shows that the other instances should know: that the
// vendor wants a pause, or that a part looks down.
func (a *Attempt) tellFleet(now time.Time, v *Verdict) {
	c, circuit := a.call, a.call.circuit
	if a.sharePause(now, v); v.Succeeded() || !circuit.parts.inUse.Load() || !c.Settings.Breaker.On() {
		return
	}
	var down *namedBreaker
	label := c.label()
	circuit.parts.mu.Lock()
	for _, p := range circuit.parts.find(label) {
		if p.holding() && !p.outage.throttled {
			if !p.listed && p.label != (Label{}) {
				down = circuit.breakerOf(p)
			}
			break
		}
	}
	circuit.parts.mu.Unlock()
	if down != nil {
		down.shared.Watch()
	}
}

// ridingOut reports whether calls are under way that may yet outlive an outage: they are
// held, or the latest attempts failed in a way that waiting could mend.
func (c *circuit) ridingOut(now time.Time) (riding bool) {
	t := &c.parts
	if !t.inUse.Load() || c.inFlight() == 0 || c.settings(now).Retry.Hold == 0 {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.byLabel {
		switch o := p.outage; {
		case o == nil:
			riding = riding || (p.streak.unrated > 0 && len(p.streak.ended) > 0 && now.Sub(p.lastFailure) < evidenceLife)
		case p.holding() && now.Before(o.until):
			riding = riding || !o.throttled
		case p.waiting == 0 && p.label == Label{}:
			return false
		}
	}
	return riding
}
