package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/gate"
)

// A circuit is everything that a guard knows about one key.
type circuit struct {
	// Every call writes these. Together they take fewer cache lines for the cores to pass around.
	used     atomic.Int64 // when a call last ended, in Unix nanoseconds
	latency  latency
	counters counters

	guard       *Guard
	key         string
	breaker     namedBreaker          // of all its calls; a part that fails gets one of its own
	route       atomic.Pointer[route] // nil unless it is a route's
	parts       parts
	budget      budget
	gate        gate.Gate // the limits
	tenants     tenants
	queued      atomic.Int64 // its calls that are at a gate of the limits
	hedgeCredit atomic.Int64
	history     history
	unanswered  unanswered
}

func newCircuit(g *Guard, key string, forced Force, now time.Time) *circuit {
	c := &circuit{guard: g, key: key, history: history{born: now}}
	c.used.Store(now.UnixNano())
	c.breaker.init(c, forced)
	c.obeyFile(now)
	c.share()
	return c
}

// A pass is the permission of a circuit's breakers for one call.
type pass struct {
	whole    breaker.Admission
	part     *partProbe // nil unless the call tests a half-open part
	closings uint64     // of the circuit's parts, so far
}

type partProbe struct {
	breaker   *namedBreaker
	admission breaker.Admission
}

// admit counts a call and decides on it. label is called only if the circuit has had failures.
func (c *circuit) admit(ctx context.Context, now time.Time, s *Settings, label func() Label, p *pass) (err error) {
	c.count(Fires)
	var ok bool
	if p.whole, ok = c.breaker.admitter.Admit(ctx, now, &s.Breaker); !ok {
		return c.breaker.reject(now, s)
	}
	// The parts come second, since a store may have just told of some.
	if c.parts.inUse.Load() {
		err = c.admitToParts(ctx, now, s, label(), p)
	}
	p.closings = c.parts.closings.Load()
	return err
}

// admitToParts asks the narrowest part first, so that a call which it refuses takes no wider one's probe.
func (c *circuit) admitToParts(ctx context.Context, now time.Time, s *Settings, label Label, p *pass) error {
	parts := c.partBreakers(label)
	for _, b := range slices.Backward(parts[:]) {
		if b == nil {
			continue
		}
		a, ok := b.admitter.Admit(ctx, now, &s.Breaker)
		if !ok {
			c.report(ctx, now, *p, breaker.Result{Outcome: breaker.Neither})
			return b.reject(now, s)
		}
		if p.whole.Waited = p.whole.Waited || a.Waited; a.Probing() {
			c.report(ctx, now, pass{part: p.part}, breaker.Result{Outcome: breaker.Neither})
			p.part = &partProbe{b, a}
		}
	}
	return nil
}

// report gives a result to the breakers that admitted its call. The failure of a part's
// probe is that part's alone.
func (c *circuit) report(ctx context.Context, now time.Time, p pass, result breaker.Result) {
	rule := c.rule(now)
	if p.part != nil {
		if p.part.breaker.admitter.Settle(ctx, now, rule, p.part.admission, result); result.Outcome == breaker.Failure {
			result.Outcome = breaker.Neither
		}
	}
	c.breaker.admitter.Settle(ctx, now, rule, p.whole, result)
}

// refusing returns the breaker that would refuse an ordinary call now, and its error.
func (c *circuit) refusing(label func() Label) (*namedBreaker, error) {
	if r := c.route.Load(); r != nil && r.base.forcedOpen() {
		return &r.base.breaker, r.base.breaker.refusing()
	}
	if err := c.breaker.refusing(); err != nil || !c.parts.inUse.Load() {
		return &c.breaker, err
	}
	for _, b := range c.partBreakers(label()) {
		if b == nil {
			continue
		}
		if err := b.refusing(); err != nil {
			return b, err
		}
	}
	return &c.breaker, nil
}

func (c *circuit) publish(e Event) (wait func()) {
	e.Circuit, e.Observed = c.key, c.settings(e.Time).Observe
	return c.guard.owner.Publish(e)
}

func (c *circuit) inFlight() int64 {
	n := c.counters.load()
	return n.UnderWay()
}

// sent returns how many calls are under way, and not in a queue.
func (c *circuit) sent() int {
	c.parts.mu.Lock()
	held := c.parts.waiting
	c.parts.mu.Unlock()
	return max(int(c.inFlight())-held-int(c.queued.Load()), 0)
}
