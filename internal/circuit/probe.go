package circuit

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/outage"
)

// failedProbes are a breaker's latest probes, which failed. A route that is broken for good may
// always be the first to come, and must not keep the breaker open for the others. So a call that
// is like those probes leaves the next to one that is less so, for a tenth of Reset at most.
type failedProbes struct {
	traits []*outage.Traits // the latest first
	like   outage.Pattern   // what the first few have in common
	few    int

	best    atomic.Int32              // the greatest distance of a call since
	yielded atomic.Pointer[time.Time] // when a call first gave way; nil if none has
}

// distance is 0 for the same request as one of the probes, 1 for one like them, and otherwise 2.
func (f *failedProbes) distance(t *outage.Traits) int32 {
	switch {
	case slices.ContainsFunc(f.traits, func(failed *outage.Traits) bool { return *failed == *t }):
		return 0
	case f.like.Covers(t):
		return 1
	default:
		return 2
	}
}

// admit reports whether a call may go. If so, it must be settled.
func (b *namedBreaker) admit(ctx context.Context, now time.Time, rule *breaker.Rule, who Caller) (breaker.Admission, bool) {
	if !b.Closed() {
		now = time.Now() // the call may be older, if it follows a redirect
	}
	a, ok := b.admitter.Admit(ctx, now, rule)
	failed := b.failedProbes.Load()
	if failed == nil || b.Closed() {
		return a, ok
	}
	distance, best := failed.distance(who.Traits()), failed.best.Load()
	if distance > best {
		failed.best.Store(distance)
	}
	if !a.Probing() || distance >= best {
		return a, ok
	}
	failed.yielded.CompareAndSwap(nil, new(now))
	if now.Sub(*failed.yielded.Load()) >= rule.Reset/10 {
		return a, ok
	}
	b.admitter.Settle(ctx, now, rule, a, neither)
	return breaker.Admission{}, false
}

// probeFailed notes a probe. One that was unlike those before it shows that more is failing.
func (b *namedBreaker) probeFailed(who Caller) {
	const kept = 8
	f := &failedProbes{traits: []*outage.Traits{who.Traits()}, few: 1}
	if before := b.failedProbes.Load(); before != nil {
		f.traits = append(f.traits, before.traits[:min(len(before.traits), kept-1)]...)
		if !before.like.Covers(who.Traits()) {
			f.few = min(before.few+1, kept)
		}
	}
	f.like = outage.Shared(who.RouteName(), f.traits[:f.few]).Pattern
	b.failedProbes.Store(f)
}
