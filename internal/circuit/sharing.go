package circuit

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/outage"
)

// Sharing says whose outcomes a circuit goes by.
type Sharing = fleet.Sharing

// The kinds of Sharing.
const (
	Local    = fleet.Local
	Shared   = fleet.Shared
	Degraded = fleet.Degraded
)

// Join makes g share its circuits through client. It must come before any other use of g.
func (g *Guard) Join(client *fleet.Client) { g.syncer = client.Join(fleetGuard{g}) }

// share ties a new circuit to the fleet's, if the guard has a store.
func (c *Circuit) share() {
	if s := c.guard.syncer; s != nil {
		c.whole.shareAs(s.Share(c.key, c.whole.Circuit, c.rule))
		s.ShareLimit(c.key, &c.gate)
	}
}

// shareTenantLimit ties a tenant's new gate to the fleet's, if the guard has a store.
func (c *Circuit) shareTenantLimit(tenant uint64, g *gate.Gate) {
	if s := c.guard.syncer; s != nil {
		s.ShareLimit(c.key+"\x00"+strconv.FormatUint(tenant, 16), g)
	}
}

// fleetGuard implements fleet.Guard.
type fleetGuard struct{ *Guard }

func (g fleetGuard) Rule(now time.Time) *breaker.Rule { return g.rule(now) }

func (g fleetGuard) Observing() bool { return g.Settings().Observe }

func (g fleetGuard) Calls() (begun, underWay int64) {
	n := g.totals.load()
	return n[Fires], n.UnderWay()
}

func (g fleetGuard) UnderWay(key string) int64 {
	if c := g.circuits.find(key); c != nil {
		return int64(c.sent())
	}
	return 0
}

func (g fleetGuard) Waiting(key string) bool {
	c := g.circuits.find(key)
	return c != nil && c.ridingOut(time.Now())
}

func (g fleetGuard) Follow(key string, parts, pauses []fleet.Listing) {
	c, now := g.circuits.find(key), time.Now()
	if c == nil {
		return
	}
	c.keepListed(now, parts)
	for _, p := range pauses {
		c.pause(now, outage.Group{Pattern: outage.Pattern(p.Part), Route: p.Route}, p.Left)
	}
}

func (g fleetGuard) Prepare(change fleet.ManualChange) {
	now := time.Now()
	for key := range change.Circuits {
		g.circuit(key, now)
	}
	g.circuits.setDefault(change)
}

func (g fleetGuard) Report(e fleet.Event) {
	g.owner.Publish(Event{Kind: EventKind(e.Kind), Time: time.Now(), Circuit: e.Circuit, Cause: e.Cause, Logged: e.Logged})
}

// keepListed gives a breaker to each part that the store lists, and lets the others be dropped.
func (c *Circuit) keepListed(now time.Time, listings []fleet.Listing) {
	for _, b := range c.parts.all() {
		b.listed.Store(false)
	}
	for _, l := range listings {
		if b := c.part(now, outage.Group{Pattern: outage.Pattern(l.Part), Route: l.Route}); b != nil {
			b.listed.Store(true)
		}
	}
}

// countInParts gives the fleet the result of a call, for each listed part that covers it. It
// returns functions that wait until the store has it.
func (c *Circuit) countInParts(now time.Time, p *Pass, who Caller, result breaker.Result) (waits []func()) {
	if c.whole.shared == nil {
		return nil
	}
	for _, b := range c.partsOf(who) {
		if !b.listed.Load() || !b.Closed() || b == p.part || (result.Blame.Account && b.group.Pattern.Route != 0) {
			continue
		}
		if wait := b.shared.Count(now, c.rule(now), result, 1); wait != nil {
			waits = append(waits, wait)
		}
	}
	return waits
}

// shareGivingUp tells the fleet that b has opened on an outage that outlasted its hold. The
// calls that waited were refused, so this stands for their failures.
func (c *Circuit) shareGivingUp(now time.Time, b *namedBreaker, since time.Time, cause string) {
	s := c.settings(now)
	blame := breaker.Blame{Part: breaker.Part(b.group.Pattern), Route: b.group.Route, Since: since, Hold: s.Retry.Hold}
	result := breaker.Result{Outcome: breaker.Failure, Cause: cause, Blame: blame}
	b.shared.Count(now, &s.Breaker, result, s.Breaker.Fewest())
	if b != &c.whole {
		c.whole.shared.Count(now, &s.Breaker, result, s.Breaker.Fewest())
	}
}

// watchInFleet has the fleet count the calls of a group that looks down here.
func (c *Circuit) watchInFleet(now time.Time, g outage.Group) {
	if b := c.part(now, g); b != nil && !b.listed.Load() {
		b.shared.Watch()
	}
}

// ridingOut reports whether calls are under way that may yet outlive an outage: they are
// held, or the latest attempt failed in a way that waiting could mend.
func (c *Circuit) ridingOut(now time.Time) bool {
	hold := c.settings(now).Retry.Hold
	if c.Outages.Quiet() || c.inFlight() == 0 || hold == 0 {
		return false
	}
	down := slices.DeleteFunc(c.Outages.All(now), func(o outage.Status) bool { return !o.Down() })
	if len(down) == 0 {
		return c.Outages.Failing(now)
	}
	return slices.ContainsFunc(down, func(o outage.Status) bool { return !o.Throttled && now.Sub(o.Since) < hold })
}

// pauseSlack is how much two reports of one pause may differ, by the time that each took to come.
const pauseSlack = 100 * time.Millisecond

// sharePause stops the whole fleet's calls of g, if the vendor asked for a wait. Limit.Pause
// says that the vendor's limits cover every route.
func (c *Circuit) sharePause(ctx context.Context, now time.Time, s *call.Settings, who Caller, g outage.Group, r *call.Result) {
	var wait time.Duration
	if s.Limit.Pause {
		wait = r.Pause
	}
	if r.Fault == call.Throttled {
		wait = max(wait, r.After)
	}
	wait = min(wait, call.MaxRetryAfter)
	if wait < pauseSlack || c.guard.syncer.CircuitSharing() == Local {
		return
	}
	switch far := r.After > call.MaxRetryAfter; {
	case far && g.Pattern.Route == 0:
		return // such a reset is for one allowance, and must not stop every route
	case !far && s.Limit.Pause:
		g, c = who.Traits().OfCredential(), c.limits(s)
	}
	if c.pause(now, g, wait) {
		c.whole.shared.Pause(ctx, breaker.Part(g.Pattern), g.Route, now.Add(wait))
	}
}

// pause holds the calls of g for wait, and reports whether that is news. A policy that neither
// holds nor pauses goes on sending.
func (c *Circuit) pause(now time.Time, g outage.Group, wait time.Duration) bool {
	s, until := c.settings(now), now.Add(wait)
	switch {
	case wait < pauseSlack:
		return false
	case s.Retry.Hold > 0:
		defer c.tidyLater()
		return c.Outages.Pause(now, g, until, pauseSlack)
	case s.Limit.Pause:
		limits := &c.limits(s).gate
		if s.Limit.PerTenant && g.Credential > outage.None {
			limits = c.limits(s).gateOf(now, g.Credential)
		}
		if limits.Status(now, &s.Limit).PausedUntil.Before(until.Add(-pauseSlack)) {
			limits.Advise(0, wait)
		}
	}
	return true
}
