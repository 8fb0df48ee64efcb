package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/scope"
)

// A Ticket is a call that has not begun. It is a plain value, so that a refusal
// allocates nothing.
type Ticket struct {
	Settings  *Settings
	Overrides *Overrides
	guard     *Guard
	circuit   *circuit
	outer     *Call // the running call on the same guard that this one is part of
	pass      breaker.Admission
	admitted  bool // by this ticket or an outer one
	counted   bool // by this ticket, which must therefore settle
	waited    bool // admission may have taken time
}

// Enter returns a ticket under the policy in force at now. A ticket taken inside
// another call on g joins that call instead: same policy, circuit and admission.
func (g *Guard) Enter(ctx context.Context, now time.Time) Ticket {
	outer := g.running(ctx)
	if outer == nil {
		return Ticket{Settings: g.settings(now), Overrides: OverridesIn(ctx), guard: g}
	}
	t := Ticket{Settings: outer.Settings, Overrides: OverridesIn(ctx), guard: g, outer: outer}
	if outer.admitted {
		t.circuit, t.pass, t.admitted = outer.circuit, outer.pass, true
	}
	return t
}

// Bind ties t to the circuit for key, unless the caller or an outer call chose one.
func (t *Ticket) Bind(key string, now time.Time) {
	if t.circuit != nil {
		return
	}
	if t.Overrides.HasCircuit {
		key = t.Overrides.Circuit
	}
	t.circuit = t.guard.circuit(key, now)
}

// Admit counts the call and asks its circuit. If it returns nil, the Call made
// from t must be settled.
func (t *Ticket) Admit(ctx context.Context, now time.Time) error {
	if t.admitted {
		return nil
	}
	p, waited, err := t.circuit.admit(ctx, now, t.Settings)
	if err != nil {
		t.traceRefusal(ctx, err)
		return err
	}
	t.pass, t.admitted, t.counted, t.waited = p, true, true, waited
	return nil
}

func (t *Ticket) traceRefusal(ctx context.Context, err error) {
	if tracer := t.guard.tracer; tracer != nil {
		tracer.Refused(ctx, t.firstAttempt(), err)
	}
}

// Nested reports whether the call is part of another on the same guard.
func (t *Ticket) Nested() bool { return t.outer != nil }

// Probing reports whether the call is testing a half-open circuit.
func (t *Ticket) Probing() bool { return t.pass.Probing() }

// A Call is a call under way, and the context of the work that it does. Its
// owner must end it with Finish.
type Call struct {
	scope.Context
	Ticket
	looping  bool // Run is making its attempts
	settled  atomic.Bool
	finished atomic.Bool
	effect   atomic.Bool          // some attempt may have taken effect
	shutOut  atomic.Bool          // the circuit opened while an attempt was in the queue
	sending  atomic.Int32         // HTTP attempts that hold a slot and have no answer yet
	spare    atomic.Pointer[Slot] // a plain function's, until a call that it makes takes it over
	heldBack atomic.Int64         // nanoseconds spent waiting in the limits, or after a 429
}

// Begin starts the call that t stands for: at now, or after its admission if that
// had to wait. Such a wait is not the vendor's doing.
func (c *Call) Begin(ctx context.Context, now time.Time, t *Ticket) {
	if t.waited {
		now = time.Now()
	}
	c.Ticket = *t
	c.Init(ctx, now)
}

// Value implements context.Context. Nested calls and tracing find the call by it.
func (c *Call) Value(key any) any {
	switch key := key.(type) {
	case *Guard:
		if key == c.guard {
			return c
		}
	case attemptKey:
		if c.outer == nil {
			return c
		}
	}
	return c.Context.Value(key)
}

// TotalLimit returns the call's total timeout: the caller's, or else the policy's.
func (t *Ticket) TotalLimit() *scope.Limit {
	if total := t.Overrides.Total; total > 0 {
		return &scope.Limit{Guard: t.guard.name, Kind: t.Settings.Total.Kind, After: total}
	}
	return &t.Settings.Total
}

// Await runs wait as a wait for the vendor by c and by each call that it is part
// of, since any of them may hold the idle timeout.
func (c *Call) Await(wait func()) {
	for call := c; call != nil; call = call.outer {
		call.BeginWait()
		defer call.EndWait()
	}
	wait()
}

// Settle counts the call's result. Only the first result counts.
func (c *Call) Settle(r *Result) {
	if !c.counted || !raise(&c.settled) {
		return
	}
	took := time.Since(c.Start())
	now := c.Start().Add(took)
	if c.shutOut.Load() && r.Outcome == breaker.Neither && errors.Is(r.Err, ErrOpen) {
		c.circuit.rejectLate(now, c.Settings)
		return
	}
	c.circuit.settle(c.Parent(), now, took, c.pass, r)
}

// Finish settles the call with r if nothing has yet, and cancels its context.
func (c *Call) Finish(r *Result) {
	raise(&c.finished)
	c.Release()
	c.Settle(r)
}

// HandOver is Finish for work that lives on, outside the guard and its timeouts.
func (c *Call) HandOver(r *Result) {
	raise(&c.finished)
	c.Detach()
	c.Settle(r)
}

// SettingsFor returns the settings of the call on g that ctx belongs to, or else
// those in force.
func (g *Guard) SettingsFor(ctx context.Context) *Settings {
	if call := g.running(ctx); call != nil {
		return call.Settings
	}
	return g.settings(time.Now())
}

func (g *Guard) running(ctx context.Context) *Call {
	if call, ok := ctx.Value(g).(*Call); ok && !call.finished.Load() {
		return call
	}
	return nil
}

// raise sets flag, and reports whether it was the first to. Most flags are raised
// more than once, and a load is far cheaper than a store.
func raise(flag *atomic.Bool) bool { return !flag.Load() && !flag.Swap(true) }
