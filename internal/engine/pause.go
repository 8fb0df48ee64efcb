package engine

import (
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
)

const (
	// pauseSlack is how much two reports of one pause may differ, by the time that each took to come.
	pauseSlack = 100 * time.Millisecond
	// causePause is the cause of a hold that a pause began.
	causePause = "the vendor asked for a pause"
)

// sharePause stops the whole fleet's calls that are like a, if the vendor asked for a wait.
// Those have its route and credential. Limit.Pause says that the vendor's limits cover
// every route.
func (a *Attempt) sharePause(now time.Time, v *Verdict) {
	c := a.call
	var wait time.Duration
	if c.Settings.Limit.Pause {
		wait = v.Pause
	}
	if v.Fault == Throttled {
		wait = max(wait, v.After)
	}
	if wait = min(wait, MaxRetryAfter); wait < pauseSlack || c.guard.syncer.CircuitSharing() == Local {
		return
	}
	label, route, circuit := c.label(), c.Work.RouteName(), c.circuit
	switch far := v.After > MaxRetryAfter; {
	case far && label.Route == 0:
		return // such a reset is for one allowance, and must not stop every route
	case !far && c.Settings.Limit.Pause:
		label.Route, route, circuit = 0, "", circuit.limits(c.Settings)
	}
	if circuit.pause(now, label, route, wait) {
		c.Enclosing.OwnWait(func() { circuit.breaker.shared.Pause(c, breaker.Part(label), route, now.Add(wait)) })
	}
}

// pause holds the calls of l for wait, as a run of 429s would, and reports whether that is
// news. A policy that neither holds nor pauses goes on sending.
func (c *circuit) pause(now time.Time, l Label, route string, wait time.Duration) (news bool) {
	s, notBefore := c.settings(now), now.Add(wait)
	if wait < pauseSlack {
		return false
	}
	if s.Limit.Pause && (s.Retry.Hold == 0 || l == Label{}) {
		limits := &c.limits(s).gate
		if s.Limit.PerTenant && l.Credential > NoCredential {
			limits = c.limits(s).gateOf(now, l.Credential)
		}
		if limits.Status(now, &s.Limit).PausedUntil.Before(notBefore.Add(-pauseSlack)) {
			limits.Advise(0, wait)
		}
		return true
	}
	if s.Retry.Hold == 0 {
		return true
	}
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.add(now, l, route)
	if p == nil {
		return true
	}
	if news = p.pausedUntil.Before(notBefore.Add(-pauseSlack)); !news {
		notBefore = p.pausedUntil
	}
	if !p.holding() {
		p.outage = &outage{since: now, first: p.started + 1}
	}
	o := p.outage
	o.notBefore, o.until, o.throttled, o.cause = notBefore, notBefore.Add(s.Retry.Hold), true, causePause
	if p.pausedUntil, p.lastFailure = notBefore, now; p.gate == nil {
		p.gate = new(gate.Gate)
	}
	p.gate.Hold(now, gate.Outage{Since: o.since, Until: o.until, NotBefore: notBefore, Harmless: true, TrustAfter: time.Second})
	return news
}
