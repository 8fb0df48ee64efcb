// Package circuit is the state that calls share: a guard's table of circuits, and for each its
// breakers, outages, limits, budget and counters. The stages ask it and tell it; it knows nothing
// of them, or of HTTP beyond the matching of routes.
package circuit

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/trail"
)

// An Owner gives a Guard's errors and events their public form.
type Owner interface {
	// Refusal returns the error for calls to an open circuit.
	Refusal(circuit, part string, until time.Time) error
	// Overload returns the error for an attempt that the limits turned away.
	Overload(circuit, reason string, until time.Time) error
	// Held returns the error for a call that waited in vain for a vendor that was down.
	Held(circuit, part, cause string, notBefore time.Time) error
	// Debug logs the story of a call. It is worth calling only if Debugging reports true.
	Debug(r trail.Record)
	Debugging(ctx context.Context) bool
	// Publish queues e without blocking. Call await once no lock is held.
	Publish(e Event) (await func())
}

// Of returns the Guard inside a *policy.Guard, or nil if it has none. Package
// policy sets it, so that its own API need not name this package.
var Of func(guard any) *Guard

// A Plan gives the settings for any moment.
type Plan struct {
	Usual *call.Settings
	// Scheduled returns the settings of any moment, which change only on the minute. It is nil
	// if they are always the Usual.
	Scheduled func(time.Time) *call.Settings
	// Match returns the pattern of a request's route, or "". It is nil if there are no routes.
	Match func(*http.Request) string
	// Source is the policy.Policy behind the plan, a type that this package cannot name.
	Source any
}

// At returns the settings in force at now.
func (p *Plan) At(now time.Time) *call.Settings {
	if p.Scheduled == nil {
		return p.Usual
	}
	return p.Scheduled(now)
}

// A Guard is the live state of one policy.
type Guard struct {
	name         string
	owner        Owner
	observer     call.Observer // may be nil
	first        *Plan
	plan         atomic.Pointer[Plan]
	totals       counters // apart from the circuits', which eviction forgets
	circuits     table
	unlisted     *Circuit      // see Unlisted
	troubled     atomic.Int64  // circuits that remember failures
	syncer       *fleet.Syncer // nil without a store
	budget       budget        // shared by the circuits that have never had a success
	budgetWarned atomic.Int64  // Unix nanoseconds
	// running ends at Shutdown.
	running  context.Context
	shutDown context.CancelFunc
	group    context.Context // see ShutDownWith
	// fileForce is nil until a policy file is applied.
	fileForce atomic.Pointer[FileForce]
	// anyOpened says whether any key is forced open by hand, so that other calls need no lock.
	anyOpened atomic.Bool
	// transitions counts changes of state by the state entered.
	transitions [breaker.Open + 1]atomic.Int64
}

// New returns a Guard with no circuits yet.
func New(name string, plan *Plan, owner Owner, observer call.Observer) *Guard {
	g := &Guard{name: name, owner: owner, observer: observer, first: plan, group: context.Background()}
	g.plan.Store(plan)
	g.running, g.shutDown = context.WithCancel(context.Background())
	g.running.Done() // makes its channel here, and not in the synctest bubble of some call
	g.unlisted = newCircuit(g, "", Released, new(gates), time.Now())
	return g
}

// Name returns the name of the guard's policy.
func (g *Guard) Name() string { return g.name }

// Owner returns the guard's owner.
func (g *Guard) Owner() Owner { return g.owner }

// Unlisted returns a circuit that no one sees, for calls that pass no layer which needs one.
func (g *Guard) Unlisted() *Circuit { return g.unlisted }

// Shutdown says that the program is ending, so that calls should no longer wait.
func (g *Guard) Shutdown() { g.shutDown() }

// ShutDownWith makes the end of group a Shutdown too. It must come before the first call. group
// keeps no hold on a guard that has no call waiting.
func (g *Guard) ShutDownWith(group context.Context) { g.group = group }

// OnShutdown runs f on a goroutine of its own at each kind of shutdown, unless stop comes first.
func (g *Guard) OnShutdown(f func()) (stop func()) {
	stopOwn, stopGroup := context.AfterFunc(g.running, f), context.AfterFunc(g.group, f)
	return func() {
		stopOwn()
		stopGroup()
	}
}

// Observer returns the guard's observer, or nil.
func (g *Guard) Observer() call.Observer { return g.observer }

// FirstPlan returns the plan that the guard was built with.
func (g *Guard) FirstPlan() *Plan { return g.first }

// Plan returns the plan in force.
func (g *Guard) Plan() *Plan { return g.plan.Load() }

// Settings returns those in force now.
func (g *Guard) Settings() *call.Settings { return g.settings(time.Now()) }

func (g *Guard) settings(now time.Time) *call.Settings { return g.plan.Load().At(now) }

func (g *Guard) rule(now time.Time) *breaker.Rule { return &g.settings(now).Breaker }

// Update puts plan in force. describe says how it differs from the plan that it
// replaced; if it does, an event reports that.
func (g *Guard) Update(plan *Plan, describe func(old *Plan) string) {
	changes := describe(g.plan.Swap(plan))
	if changes == "" {
		return
	}
	now := time.Now()
	circuits, _ := g.circuits.all()
	for _, c := range circuits {
		c.eachGate(func(limits *gate.Gate) { limits.Configure(now, &c.settings(now).Limit) })
	}
	g.owner.Publish(Event{Kind: Updated, Time: now, Cause: changes})()
}
