package call

import (
	"cmp"
	"context"
	"slices"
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

// Overrides are a caller's choices for the calls made under one context. A zero field says
// nothing. Pointers are compared to tell an inherited override from a new one.
type Overrides struct {
	Circuit *string
	Repeat  *Repeat
	Stream  *bool
	Cost    *int
	Tenant  string
	Reports []any         // of *trail.Report; each gets every call
	Keys    any           // the transport's source of stable idempotency keys
	Check   any           // the transport's check of each write
	Total   time.Duration // zero says nothing; negative restores the policy's
	NoHold  bool          // a call ends at once where it would wait for a vendor that is down

	BeforeBody *func() error // asked at each read of a request's body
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

// Inherit returns ctx with the Overrides of other, wherever its own say nothing, and the reports of both.
func Inherit(ctx, other context.Context) context.Context {
	base := OverridesIn(other)
	if base == &noOverrides {
		return ctx
	}
	return Override(ctx, func(o *Overrides) {
		reports := slices.Clip(base.Reports)
		for _, own := range o.Reports {
			if !slices.Contains(reports, own) {
				reports = append(reports, own)
			}
		}
		*o = Overrides{
			cmp.Or(o.Circuit, base.Circuit), cmp.Or(o.Repeat, base.Repeat), cmp.Or(o.Stream, base.Stream), cmp.Or(o.Cost, base.Cost),
			cmp.Or(o.Tenant, base.Tenant), reports, cmp.Or(o.Keys, base.Keys), cmp.Or(o.Check, base.Check),
			cmp.Or(o.Total, base.Total), o.NoHold || base.NoHold, cmp.Or(o.BeforeBody, base.BeforeBody),
		}
	})
}
