package circuit

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/outage"
)

// partMemory is how long a part is kept open with no call to probe it, beyond its rule's Window.
const partMemory = 5 * time.Minute

// parts holds a breaker for each group of a circuit's calls that has been opened apart from the
// others. No breaker's lock may be taken under its own.
type parts struct {
	inUse    atomic.Bool
	restarts atomic.Uint64 // of the circuit's breaker, when last looked at

	mu    sync.Mutex
	index outage.Index[*namedBreaker]
	// lastOpened is when one was last fetched to be opened. Until it has been, it must not be dropped as closed.
	lastOpened time.Time
}

// part returns the breaker of g, making it if need be. It is nil if g is all calls, or there is no room.
func (c *Circuit) part(g outage.Group) *namedBreaker {
	defer c.tidyLater()
	t := &c.parts
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.index.Get(g.Pattern)
	if b == nil && !g.IsAll() && t.index.Len() < 2*c.guard.room() {
		b = &namedBreaker{group: g, name: g.String()}
		b.init(c, Released)
		t.index.Add(g.Pattern, b)
		t.inUse.Store(true)
	}
	t.lastOpened = time.Now()
	return b
}

// partsOf returns the breakers of the parts that cover a call and are not closed, widest first.
func (c *Circuit) partsOf(who Caller) []*namedBreaker {
	t := &c.parts
	if !t.inUse.Load() {
		return nil
	}
	c.followRestart()
	traits := who.Traits()
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(t.index.Covering(traits), (*namedBreaker).Closed)
}

func (t *parts) all() []*namedBreaker {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(t.index.All())
}

func (t *parts) anyShut() bool {
	return slices.ContainsFunc(t.all(), func(b *namedBreaker) bool { return !b.Closed() })
}

// tidyParts drops the parts that have closed, or that no call has come for. It reports whether
// any is left that it may drop later.
func (c *Circuit) tidyParts(now time.Time) (left bool) {
	t := &c.parts
	for _, b := range t.all() {
		if !b.Closed() && now.Sub(b.LastStatus().Until) > partMemory+c.rule(now).Window {
			b.Close(now, c.rule(now), "no more calls came")
		}
		t.mu.Lock()
		switch {
		case t.index.Get(b.group.Pattern) != b:
		case now.Sub(t.lastOpened) > time.Second && b.Closed():
			t.index.Delete(b.group.Pattern)
			t.inUse.Store(t.index.Len() > 0)
		default:
			left = true
		}
		t.mu.Unlock()
	}
	return left
}

// followRestart closes the parts once the circuit has been started again by hand, here or elsewhere
// in the fleet. If it has been forced closed, the holds end too.
func (c *Circuit) followRestart() {
	t, restarts := &c.parts, c.whole.Restarts()
	followed := t.restarts.Swap(restarts)
	if followed == restarts {
		return
	}
	now := time.Now()
	c.failures.forget()
	if c.whole.LastStatus().Forced == ForcedClosed {
		c.Outages.Forget(outage.Pattern{})
	}
	var sweep breaker.Sweep
	for _, b := range t.all() {
		if !b.Closed() {
			b.Force(now, c.rule(now), Released)
		}
		sweep.Wait(b.Circuit)
	}
}
