// Package writecheck lets the outbox see each write before it is sent, and stop it.
//
// The outbox is a module of its own, and users may build an old one with a new kit. So add to
// this package, but change nothing that is in it.
package writecheck

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

// A Write is a request that may have an effect, and is about to be sent.
type Write struct {
	// Key is its idempotency key, if it has one yet.
	Key string
	// Stable says that Key comes from transport.ContextWithKey.
	Stable bool
	// KeyLifetime is how long the vendor remembers Key, or zero if it is not known to.
	KeyLifetime time.Duration
}

// With has check called once before each write that is made under the returned context, in a
// transport that has the Retry layer. If it returns an error, the write fails with that, unsent
// and unreported. It must be safe for concurrent use.
func With(ctx context.Context, check func(Write) error) context.Context {
	// A pointer, because overrides are compared and functions cannot be.
	return call.Override(ctx, func(o *call.Overrides) { o.Check = &check })
}

// WithoutHolds is for a caller that has a better place to wait. A call under the returned context
// that would wait for a vendor that is down ends at once, with its own last answer or else with
// policy.ErrHeld. It still goes if a probe is due.
func WithoutHolds(ctx context.Context) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.NoHold = true })
}

// BeforeBody has the headers of a request leave first, and its body only if check then returns nil.
// A process that freezes on either side of check has at most begun the request, and a vendor does
// not wait long for the rest.
func BeforeBody(ctx context.Context, check func() error) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.BeforeBody = &check })
}
