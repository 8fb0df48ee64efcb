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

// Overrides are a caller's choices for the calls made under one context.
type Overrides struct {
	Circuit    string
	HasCircuit bool
	Repeat     Repeat
	Total      time.Duration // zero says nothing; negative restores the policy's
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
		if !o.HasCircuit {
			o.Circuit, o.HasCircuit = base.Circuit, base.HasCircuit
		}
		o.Repeat, o.Total = cmp.Or(o.Repeat, base.Repeat), cmp.Or(o.Total, base.Total)
	})
}
