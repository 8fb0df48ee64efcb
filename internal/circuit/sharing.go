package circuit

import (
	"slices"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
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
func (g *Guard) Join(client *fleet.Client) {
	g.syncer = client.Join(fleetGuard{g})
	g.syncer.Start()
}

// share ties a new circuit to the fleet's, if the guard has a store.
func (c *Circuit) share() {
	if s := c.guard.syncer; s != nil {
		c.whole.shared = s.Share(c.key, c.whole.Circuit, c.rule)
		c.whole.admitter = c.whole.shared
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

func (g fleetGuard) Prepare(change fleet.ManualChange) {
	now := time.Now()
	for key := range change.Circuits {
		g.circuit(key, now)
	}
	g.setDefault(change)
}

func (g fleetGuard) Report(e fleet.Event) {
	g.owner.Publish(Event{Kind: EventKind(e.Kind), Time: time.Now(), Circuit: e.Circuit, Cause: e.Cause, Logged: e.Logged})
}

// shareGivingUp tells the fleet of an outage that has outlasted its hold. The calls that
// waited were refused, so this stands for their failures.
func (c *Circuit) shareGivingUp(now time.Time, who Caller, found outage.Finding, cause string) {
	if c.whole.shared == nil || found.Since.IsZero() {
		return
	}
	s := c.settings(now)
	result := breaker.Result{Outcome: breaker.Failure, Cause: cause, Hold: s.Retry.Hold, Since: found.Since}
	result.Kind = who.Traits().KindOf(found.Group)
	c.whole.shared.Count(now, &s.Breaker, result, s.Breaker.Fewest())
}

// ridingOut reports whether calls are under way that may yet outlive an outage: they are
// held, or the latest attempt failed in a way that waiting could mend.
func (c *Circuit) ridingOut(now time.Time) bool {
	hold := c.settings(now).Retry.Hold
	if c.Outages.Quiet() || c.InFlight() == 0 || hold == 0 {
		return false
	}
	down := slices.DeleteFunc(c.Outages.All(now), func(o outage.Status) bool { return !o.Down() })
	if len(down) == 0 {
		return c.Outages.Failing(now)
	}
	return slices.ContainsFunc(down, func(o outage.Status) bool { return !o.Throttled && now.Sub(o.Since) < hold })
}
