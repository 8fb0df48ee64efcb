// Package engine is the machinery behind a policy.Guard. HTTP calls and plain
// functions use it alike: Guard.Start admits a call, Call.Run makes its attempts,
// and Call.Finish counts it.
package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
)

// ErrNoGuard is returned for a guard that is nil or was declared as a zero value.
var ErrNoGuard = errors.New("holdfast: the guard is nil or did not come from policy.NewGuard")

// An Owner gives a Guard's errors and events their public form.
type Owner interface {
	// Refusal returns the error for calls to an open circuit.
	Refusal(circuit, part string, until time.Time) error
	// Overload returns the error for an attempt that the limits turned away.
	Overload(circuit, reason string) error
	// Held returns the error for a call that waited in vain for a vendor that was down.
	Held(circuit, part, cause string, notBefore time.Time) error
	// Later returns the time before which one of those errors says not to try again, or zero.
	Later(err error) time.Time
	// Debug logs the story of a call. It is worth calling only if Debugging reports true.
	Debug(r Record)
	Debugging(ctx context.Context) bool
	// Publish queues e without blocking. The engine calls await once it holds no lock.
	Publish(e Event) (await func())
}

// Of returns the Guard inside a *policy.Guard, or nil if it has none. Package
// policy sets it, so that its own API need not name this package.
var Of func(guard any) *Guard

// A Guard is the live state of one policy.
type Guard struct {
	name         string
	owner        Owner
	observer     Observer // may be nil
	first        *Plan
	plan         atomic.Pointer[Plan]
	totals       counters // apart from the circuits', which eviction forgets
	circuits     table
	syncer       *fleet.Syncer // nil without a store
	budget       budget        // shared by the circuits that have never had a success
	budgetWarned atomic.Int64  // Unix nanoseconds
	// fileForce is nil until a policy file is applied.
	fileForce atomic.Pointer[FileForce]
	// transitions counts changes of state by the state entered.
	transitions [breaker.Open + 1]atomic.Int64
}

// New returns a Guard with no circuits yet.
func New(name string, plan *Plan, owner Owner, observer Observer) *Guard {
	g := &Guard{name: name, owner: owner, observer: observer, first: plan}
	g.plan.Store(plan)
	return g
}

// Name returns the name of the guard's policy.
func (g *Guard) Name() string { return g.name }

// Observer returns the guard's observer, or nil.
func (g *Guard) Observer() Observer { return g.observer }

// FirstPlan returns the plan that the guard was built with.
func (g *Guard) FirstPlan() *Plan { return g.first }

// Plan returns the plan in force.
func (g *Guard) Plan() *Plan { return g.plan.Load() }

// Settings returns those in force now.
func (g *Guard) Settings() *Settings { return g.settings(time.Now()) }

func (g *Guard) settings(now time.Time) *Settings { return g.plan.Load().At(now) }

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
