package engine

import (
	"cmp"
	"context"
	"time"
)

// Repeat is a caller's word on whether its request may be sent twice.
type Repeat uint8

// What a caller can say about repeating.
const (
	RepeatByRules Repeat = iota
	RepeatSafe
	RepeatUnsafe
)

// Overrides are a caller's choices for the calls made under one context. Each
// pointer is nil if nothing was said, and its address tells one saying from another.
type Overrides struct {
	Circuit *string
	Repeat  *Repeat
	Stream  *bool
	Cost    *int
	Tenant  string
	Report  *Report
	Keys    any           // the transport's source of stable idempotency keys
	Check   any           // the transport's check of each write
	Total   time.Duration // zero says nothing; negative restores the policy's
	NoHold  bool          // a call ends at once where it would wait for a vendor that is down
}

type overridesKey struct{}

var noOverrides Overrides

// Override returns a context whose Overrides are those of ctx, changed by edit.
func Override(ctx context.Context, edit func(*Overrides)) context.Context {
	if ctx == nil {
		return nil // the call that is given it reports the mistake
	}
	o := *OverridesIn(ctx)
	edit(&o)
	return context.WithValue(ctx, overridesKey{}, &o)
}

// OverridesIn returns those of ctx, which the caller must not change.
func OverridesIn(ctx context.Context) *Overrides {
	if o, ok := ctx.Value(overridesKey{}).(*Overrides); ok {
		return o
	}
	return &noOverrides
}

// Inherit returns ctx with the Overrides of other, wherever its own say nothing.
func Inherit(ctx, other context.Context) context.Context {
	base := OverridesIn(other)
	if base == &noOverrides {
		return ctx
	}
	return Override(ctx, func(o *Overrides) {
		*o = Overrides{
			cmp.Or(o.Circuit, base.Circuit), cmp.Or(o.Repeat, base.Repeat), cmp.Or(o.Stream, base.Stream), cmp.Or(o.Cost, base.Cost),
			cmp.Or(o.Tenant, base.Tenant), cmp.Or(o.Report, base.Report), cmp.Or(o.Keys, base.Keys), cmp.Or(o.Check, base.Check),
			cmp.Or(o.Total, base.Total), o.NoHold || base.NoHold,
		}
	})
}

// meetsChosenCircuit reports whether the key that the caller chose is for this call. A key is
// meant for the first guard that meets it, and does not move the calls that are made on others
// from there.
func (a *Admission) meetsChosenCircuit() bool {
	first := a.guard
	for outer := a.Enclosing; outer != nil && outer.call.Overrides.Circuit == a.Overrides.Circuit; outer = outer.call.Enclosing {
		first = outer.call.guard
	}
	return first == a.guard
}

// Repeat returns what the caller said of repeating this request. A request that is
// made while another is being sent, by a hook say, is not safe because that one is.
func (a *Admission) Repeat() Repeat {
	said := a.Overrides.Repeat
	if said == nil && a.Settings.Repeatable {
		return RepeatSafe
	}
	if said == nil {
		return RepeatByRules
	}
	for inner := a; *said == RepeatSafe && inner.Enclosing != nil; inner = &inner.Enclosing.call.Admission {
		if outer := inner.Enclosing.call; outer.Overrides.Repeat == said && !outer.Function && !inner.Continues {
			return RepeatByRules
		}
	}
	return *said
}
