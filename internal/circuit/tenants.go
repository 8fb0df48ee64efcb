package circuit

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/outage"
)

const (
	// MaxTenants is the most tenants that have limits of their own on one circuit. Any more
	// share those of the calls that name none.
	MaxTenants = 200_000
	// tenantMemory is how long an unused gate is kept for what its adaptive limit has learnt.
	tenantMemory = time.Minute
)

// gates holds the state of a circuit's limits.
type gates struct {
	gate    gate.Gate // of the calls that have no tenant's
	tenants tenants
}

// tenants holds a gate for each tenant of a circuit that has been busy lately, under Limit.PerTenant.
type tenants struct {
	mu    sync.Mutex
	gates map[uint64]*tenantGate // by TenantHash
	uses  uint8
}

type tenantGate struct {
	gate.Gate
	used time.Time
}

// TenantHash returns a tenant as a trait, or zero if it is empty.
func TenantHash(tenant string) uint64 {
	if tenant == "" {
		return 0
	}
	return outage.Conceal(outage.Hash(0, tenant))
}

// Gate returns the gate of the limits that apply to a tenant's call under s. tenant may be empty.
func (c *Circuit) Gate(now time.Time, s *call.Settings, tenant string) *gate.Gate {
	owner := c.limits(s)
	if !s.Limit.PerTenant || tenant == "" {
		return &owner.gate
	}
	return owner.gateOf(now, TenantHash(tenant))
}

// Limits returns the limits of that gate at now, which may be newer than s.
func (c *Circuit) Limits(now time.Time, s *call.Settings) *gate.Config {
	return &c.limits(s).settings(now).Limit
}

// Queue runs a wait at that gate.
func (c *Circuit) Queue(wait func()) {
	c.queued.Add(1)
	defer c.queued.Add(-1)
	wait()
}

// gateOf returns a tenant's gate, making it if need be.
func (c *Circuit) gateOf(now time.Time, tenant uint64) *gate.Gate {
	t := &c.tenants
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.gates[tenant]
	if g != nil {
		g.used = now
	}
	t.uses++
	if g == nil || t.uses%16 == 0 {
		c.dropIdleTenants(now)
	}
	switch {
	case g != nil:
	case len(t.gates) >= MaxTenants:
		return &c.gate
	default:
		g = &tenantGate{used: now}
		if t.gates == nil {
			t.gates = map[uint64]*tenantGate{}
		}
		t.gates[tenant] = g
		c.shareTenantLimit(tenant, &g.Gate)
	}
	return &g.Gate
}

// dropIdleTenants looks at a few gates, and drops those that a new one could stand in for.
func (c *Circuit) dropIdleTenants(now time.Time) {
	t, memory, looked := &c.tenants, tenantMemory, 0
	if len(t.gates) >= MaxTenants {
		memory = time.Second // enough for a call that has just been given the gate to enter it
	}
	for tenant, g := range t.gates {
		if now.Sub(g.used) >= memory && g.AtRest(now) {
			delete(t.gates, tenant)
		}
		looked++
		if looked == 4 {
			return
		}
	}
}

// eachGate calls f with the circuit's own gate, and those of its tenants.
func (l *gates) eachGate(f func(*gate.Gate)) {
	f(&l.gate)
	l.tenants.mu.Lock()
	all := slices.Collect(maps.Values(l.tenants.gates))
	l.tenants.mu.Unlock()
	for _, g := range all {
		f(&g.Gate)
	}
}

// atRest reports whether new gates could stand in for these.
func (l *gates) atRest(now time.Time) bool {
	resting := true
	l.eachGate(func(g *gate.Gate) { resting = resting && g.AtRest(now) })
	return resting
}

// limitStatus adds up the circuit's gates. Its concurrency and its pause are those of the
// calls that name no tenant.
func (c *Circuit) limitStatus(now time.Time, s *call.Settings) (sum gate.Status) {
	if c.limits(s) != c {
		return sum
	}
	c.eachGate(func(g *gate.Gate) {
		status := g.Status(now, &s.Limit)
		if g == &c.gate {
			sum = status
			return
		}
		sum.InFlight, sum.Queued = sum.InFlight+status.InFlight, sum.Queued+status.Queued
	})
	return sum
}
