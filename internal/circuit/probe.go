package circuit

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/outage"
)

// yieldTime is how long calls like the failed probes leave the next probe to others.
const yieldTime = time.Second

// failedProbes are what a breaker's latest probes had in common. A route that is broken for good
// may always be the first to come, and must not keep the breaker open for the others.
type failedProbes struct {
	traits []*outage.Traits
	like   outage.Pattern

	othersCame atomic.Bool               // a call unlike them has been refused since
	yielded    atomic.Pointer[time.Time] // when a call like them first gave way; nil if none has
}

// admit reports whether a call may go. If so, it must be settled.
func (b *namedBreaker) admit(ctx context.Context, now time.Time, rule *breaker.Rule, who Caller) (breaker.Admission, bool) {
	if !b.Closed() {
		now = time.Now() // the call may be older, if it follows a redirect
	}
	a, ok := b.admitter.Admit(ctx, now, rule)
	failed := b.failedProbes.Load()
	if failed == nil {
		return a, ok
	}
	if !failed.like.Covers(who.Traits()) {
		failed.othersCame.Store(true)
		return a, ok
	}
	if !a.Probing() || !failed.othersCame.Load() {
		return a, ok
	}
	failed.yielded.CompareAndSwap(nil, new(now))
	if now.Sub(*failed.yielded.Load()) >= yieldTime {
		return a, ok
	}
	b.admitter.Settle(ctx, now, rule, a, neither)
	return breaker.Admission{}, false
}

// probeFailed notes a probe. One that was unlike those before it shows that more is failing.
func (b *namedBreaker) probeFailed(who Caller) {
	const kept = 4
	traits := []*outage.Traits{who.Traits()}
	if before := b.failedProbes.Load(); before != nil && !before.like.Covers(traits[0]) {
		traits = append(traits, before.traits[:min(len(before.traits), kept-1)]...)
	}
	b.failedProbes.Store(&failedProbes{traits: traits, like: outage.Shared(who.RouteName(), traits).Pattern})
}
