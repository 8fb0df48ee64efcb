package policy

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/option"
)

// A Guard applies a [Policy] and holds its live state. Make one for each dependency with
// [NewGuard], and share it: it is safe for concurrent use, runs no goroutine while idle and
// needs no closing. With a [Store] it becomes idle at most five minutes after its last use,
// unless a circuit is forced.
//
// A Guard keeps one circuit for each key, up to 4,096. Past that it forgets the
// longest unused, and the open ones last. A circuit tracks up to 1,024 failing
// routes and credentials.
type Guard struct{ core *circuit.Guard }

func init() {
	circuit.Of = func(guard any) *circuit.Guard {
		g, _ := guard.(*Guard)
		return g.inner()
	}
}

// An Option configures [NewGuard]. Each is also a transport.Option.
type Option interface{ guardOption }

type guardOption = option.Guard

// WithLogger sends the guard's log to logger instead of [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return option.GuardFunc(func(s *option.GuardSet) { s.Logger = logger })
}

// WithListener has f called with each [Event], in order, on a goroutine that
// holds no lock. It may use the guard. The call that raised the event waits for
// f for up to 100 ms, or a minute for [GaveUp]. If f falls 16,384 events behind,
// it misses the oldest. Each use of this option adds a listener.
func WithListener(f func(Event)) Option {
	return option.GuardFunc(func(s *option.GuardSet) {
		if f != nil {
			s.Listeners = append(s.Listeners, func(name string, e circuit.Event) { f(publicEvent(name, e)) })
		}
	})
}

// NewGuard returns a Guard for a copy of p, or the error of [Policy.Validate].
func NewGuard(p Policy, opts ...Option) (*Guard, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	var set option.GuardSet
	for _, opt := range opts {
		if opt != nil {
			opt.ApplyToGuard(&set)
		}
	}
	g := circuit.New(p.Name, p.plan(), newReporter(p.Name, set.Logger, set.Listeners), set.Observer)
	if set.Fleet != nil {
		fleet, err := set.Fleet()
		if err != nil {
			return nil, err
		}
		g.Join(fleet)
	}
	for _, built := range set.Built {
		if err := built(g); err != nil {
			return nil, err
		}
	}
	return &Guard{core: g}, nil
}

// inner returns nil for a guard that did not come from NewGuard.
func (g *Guard) inner() *circuit.Guard {
	if g == nil {
		return nil
	}
	return g.core
}

// Policy returns a copy of the guard's policy.
func (g *Guard) Policy() Policy {
	if g.inner() == nil {
		return Policy{}
	}
	p, _ := g.inner().Plan().Source.(Policy)
	return p.clone()
}

// ForceOpen makes the named circuits refuse every call until [Guard.Release],
// even if the breaker is off. With no name it applies to all of the guard's
// circuits, future ones included. With a [Store] it applies to the whole fleet,
// and Stats.Sharing tells whether the store has it.
//
// A name is a key as [Stats] lists it, a route, a host or a URL, in any letter case, as in a policy
// file's force_open. A URL stops the requests for its path and those below it, whichever circuit
// they would have had. Write it with its scheme, and Stats masks its path. Forcing a circuit open also stops its routes.
func (g *Guard) ForceOpen(circuits ...string) { g.force(circuit.ForcedOpen, circuits) }

// ForceClosed is like [Guard.ForceOpen], but the circuits admit every call, however many fail.
// It does not pick out some of one circuit's calls. A key that is a URL with an ID or a query may be
// a secret, and is never stored on a guess: this and Release find it only if this guard has its circuit.
func (g *Guard) ForceClosed(circuits ...string) { g.force(circuit.ForcedClosed, circuits) }

// Release closes the named circuits, whether they were forced or the breaker opened
// them, and hands them back to the breaker with no failures on record. With no name
// it releases them all. With a [Store] it applies to the whole fleet.
func (g *Guard) Release(circuits ...string) { g.force(circuit.Released, circuits) }

func (g *Guard) force(f circuit.Force, circuits []string) {
	if g.inner() != nil {
		g.inner().Force(f, circuits)
	}
}

// Shutdown is for a program that is ending. From now on no call waits for more than 100 ms at a
// time: in a hold, in a queue, or before a retry. One that has made no attempt then gets
// [ErrShutdown], and any other its last result. Attempts under way go on, and so do new calls that
// need not wait. It also reaches the calls that these make on other guards, such as a fallback's.
// Shutdown returns at once, and cannot be undone.
func (g *Guard) Shutdown() {
	if g.inner() != nil {
		g.inner().Shutdown()
	}
}

// ContextWithCircuit puts the calls made under the returned context on the
// circuit with the given key, such as a model or a region. The key appears in
// logs and stats, so it must not be secret.
func ContextWithCircuit(ctx context.Context, key string) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.Circuit = &key })
}

// ContextWithTenant says on whose behalf the calls under the returned context are made.
// Failures that are confined to one tenant then neither hold nor refuse the others' calls, and
// Limit.PerTenant gives each its own limits. Without it, failures are told apart by the
// request's credential. Only a hash is kept.
func ContextWithTenant(ctx context.Context, tenant string) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.Tenant = tenant })
}

// ContextWithCost says how much of Limit.Rate each attempt under the returned context takes,
// on any guard: tokens, say, or cents. Without it an attempt takes 1, and zero is free. A call
// whose cost is negative, or above the whole quota (without Limit.Per, above Limit.Burst), is
// refused at once with [ErrLimit].
func ContextWithCost(ctx context.Context, cost int) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.Cost = &cost })
}

// ContextWithTimeout replaces Timeout.Total, with a longer or a shorter one, for
// each call made under the returned context. Zero or less restores the policy's.
func ContextWithTimeout(ctx context.Context, total time.Duration) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.Total = min(cmp.Or(total, -1), maxDuration) })
}
