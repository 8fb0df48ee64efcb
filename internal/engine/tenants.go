package engine

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

const (
	// MaxTenants is the most tenants that have limits of their own on one circuit. Any more
	// share those of the calls that name none.
	MaxTenants = 200_000
	// maxHeldOfTenants bounds the held calls of all tenants together, unless Limit.Queue is higher.
	maxHeldOfTenants = 100_000
	// tenantMemory is how long an unused gate is kept for what its adaptive limit has learnt.
	tenantMemory = time.Minute
)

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

// TenantHash returns a tenant as a Label.Credential.
func TenantHash(tenant string) uint64 { return Conceal(Hash(0, tenant)) }

// perTenant reports whether the call has limits that are its tenant's alone.
func (a *Admission) perTenant() bool { return a.Settings.Limit.PerTenant && a.Overrides.Tenant != "" }

// limitGate returns the gate of the limits that apply to the call, and the circuit whose
// settings they have.
func (c *Call) limitGate(now time.Time) (*gate.Gate, *circuit) {
	owner := c.circuit.limits(c.Settings)
	if !c.perTenant() {
		return &owner.gate, owner
	}
	return owner.gateOf(now, TenantHash(c.Overrides.Tenant)), owner
}

// gateOf returns a tenant's gate, making it if need be.
func (c *circuit) gateOf(now time.Time, tenant uint64) *gate.Gate {
	t := &c.tenants
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.gates[tenant]
	if g != nil {
		g.used = now
	}
	if t.uses++; g == nil || t.uses%16 == 0 {
		c.dropIdleTenants(now)
	}
	switch {
	case g != nil:
	case len(t.gates) >= MaxTenants:
		return &c.gate
	default:
		if g = (&tenantGate{used: now}); t.gates == nil {
			t.gates = map[uint64]*tenantGate{}
		}
		t.gates[tenant] = g
		c.shareTenantLimit(tenant, &g.Gate)
	}
	return &g.Gate
}

// dropIdleTenants looks at a few gates, and drops those that a new one could stand in for.
func (c *circuit) dropIdleTenants(now time.Time) {
	t, memory, looked := &c.tenants, tenantMemory, 0
	if len(t.gates) >= MaxTenants {
		memory = time.Second // enough for a call that has just been given the gate to enter it
	}
	for tenant, g := range t.gates {
		if now.Sub(g.used) >= memory && g.AtRest(now) {
			delete(t.gates, tenant)
		}
		if looked++; looked == 4 {
			return
		}
	}
}

// eachGate calls f with the circuit's own gate, and those of its tenants.
func (c *circuit) eachGate(f func(*gate.Gate)) {
	f(&c.gate)
	c.tenants.mu.Lock()
	gates := slices.Collect(maps.Values(c.tenants.gates))
	c.tenants.mu.Unlock()
	for _, g := range gates {
		f(&g.Gate)
	}
}

// limitStatus adds up the circuit's gates. Its concurrency and its pause are those of the
// calls that name no tenant.
func (c *circuit) limitStatus(now time.Time, s *Settings) (sum gate.Status) {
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

// joinQueue counts the call among those that are held, and reports whether there was room.
// One tenant's backlog must leave room for the others. The caller holds the parts' lock.
func (c *Call) joinQueue() bool {
	t, room := &c.circuit.parts, c.Settings.Limit.Queue
	if !c.Settings.Limit.PerTenant {
		if t.waiting >= room {
			return false
		}
		t.waiting++
		return true
	}
	if t.byTenant[c.Overrides.Tenant] >= room || t.waiting >= max(room, maxHeldOfTenants) {
		return false
	}
	if t.waiting++; t.byTenant == nil {
		t.byTenant = map[string]int{}
	}
	t.byTenant[c.Overrides.Tenant]++
	return true
}

func (c *Call) leaveQueue() {
	t, tenant := &c.circuit.parts, c.Overrides.Tenant
	if t.waiting--; !c.Settings.Limit.PerTenant {
		return
	}
	if t.byTenant[tenant]--; t.byTenant[tenant] == 0 {
		delete(t.byTenant, tenant)
	}
}
