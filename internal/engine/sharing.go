package engine

import (
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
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
func (c *circuit) share() {
	if s := c.guard.syncer; s != nil {
		c.breaker.shareAs(s.Share(c.key, c.breaker.Circuit, c.rule))
		s.ShareLimit(c.key, &c.gate)
	}
}

// shareTenantLimit ties a tenant's new gate to the fleet's, if the guard has a store.
func (c *circuit) shareTenantLimit(tenant uint64, g *gate.Gate) {
	if s := c.guard.syncer; s != nil {
		s.ShareLimit(c.key+"\x00"+strconv.FormatUint(tenant, 16), g)
	}
}

func (b *namedBreaker) shareAs(shared *fleet.Circuit) { b.shared, b.admitter = shared, shared }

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
		c.pause(now, Label(p.Part), p.Route, p.Left)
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
