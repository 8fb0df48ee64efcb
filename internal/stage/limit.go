package stage

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/gate"
)

// permitLife is how long the rate and the pause can be taken to be as they were
// when they let an attempt go.
const permitLife = 10 * time.Millisecond

// A place is one attempt's room within its circuit's limits.
type place struct {
	gate   *gate.Gate
	permit gate.Permit
	given  time.Time
	gone   atomic.Bool // it has been freed, or lent
}

// free gives the place back, once. p may be nil.
func (p *place) free(s gate.Signal) {
	held := p != nil && !p.gone.Swap(true)
	if held {
		p.gate.Release(p.permit, s)
	}
}

// Limit queues an attempt until its circuit's limits let it go, and tells them how it went.
func Limit(ctx context.Context, c Call, next Next) call.Result {
	if !c.Settings.Limit.On() {
		return next(ctx, c)
	}
	if ctx.Err() != nil {
		return call.Refused(call.ContextError(ctx), call.Interrupted)
	}
	refusal := c.awaitLimits(ctx)
	if refusal.Unsent {
		return refusal
	}
	if c.retry != nil && c.retry.beside != nil && c.retry.beside.answered.Load() {
		c.place.free(gate.Unsent) // the first attempt's answer has freed this place, so no second is needed
		return call.Refused(call.ErrLimit, call.CameToNothing)
	}
	if c.ticket != nil && !c.ticket.Started() {
		c.start()
	}
	return runInPlace(ctx, c, next)
}

// awaitLimits gives c its place, or else returns its refusal.
//
// An attempt that has to queue gives up its number, and takes a new one as it really starts. No
// queue may drain into a vendor that has failed meanwhile, so it may then be held after all.
func (c *Call) awaitLimits(ctx context.Context) call.Result {
	shared, ahead := c.borrowPlace()
	if shared {
		return call.Result{}
	}
	hedge := c.retry != nil && c.retry.hedge
	for ahead = ahead || (c.retry != nil && !hedge); ; ahead = true {
		q := &queued{Call: *c, ctx: ctx}
		place, err := q.await(ahead, hedge)
		c.place = place
		if err != nil {
			place.free(gate.Unsent)
			return c.turnAway(ctx, err, hedge)
		}
		if !q.unnumbered {
			return call.Result{}
		}
		if c.passesHolds() || !c.outage().Down() {
			c.start()
			return call.Result{}
		}
		place.free(gate.Unsent)
		refusal := c.awaitVendor(ctx)
		if refusal.Unsent {
			return refusal
		}
	}
}

// queued is an attempt at the gate of its limits.
type queued struct {
	Call
	ctx        context.Context
	unnumbered bool
}

// Check implements gate.Checker, so it is asked as a wait begins.
func (q *queued) Check() error {
	if q.ticket != nil && !q.ticket.Probe && !q.unnumbered {
		q.unnumbered = true
		if q.ticket.Started() {
			q.Circuit.Attempted(q.ticket, q.Settings, q.Record, new(call.Refused(nil, call.NoStop)))
		}
	}
	return q.Call.Check()
}

// await returns the attempt's place. With an error it may have one too, which is of no use.
func (q *queued) await(ahead, noWait bool) (p *place, err error) {
	r := gate.Request{Now: time.Now(), GiveUp: q.lastStart(q.ctx), Cost: float64(q.cost()), Check: q, Ahead: ahead, NoWait: noWait}
	r.Deadline, _ = q.Deadline(q.ctx)
	if q.Guard.Plan().Scheduled != nil {
		r.ConfigAt = func(now time.Time) *gate.Config { return q.Circuit.Limits(now, q.Settings) }
	}
	p = &place{gate: q.Circuit.Gate(r.Now, q.Settings, q.Overrides.Tenant), given: r.Now}
	waited := false
	shutDown := q.wait(q.ctx, func(ctx context.Context) {
		q.Circuit.Queue(func() { p.permit, waited, err = p.gate.Acquire(ctx, q.Circuit.Limits(r.Now, q.Settings), r) })
	})
	if waited {
		q.noteWait(q.ctx, call.LimitWait, r.Now, "")
		p.given = time.Now()
	}
	switch {
	case err != nil && shutDown:
		return nil, call.ErrShutdown
	case err != nil:
		return nil, err
	case !waited:
		return p, nil
	}
	if last := q.lastStart(q.ctx); last.Before(r.GiveUp) && p.given.After(last) {
		return p, gate.NoTime // the vendor has proved slower than was known
	}
	return p, q.Call.Check()
}

// cost returns how much of the rate each attempt takes.
func (c *Call) cost() int {
	if c.Overrides.Cost == nil {
		return 1
	}
	return *c.Overrides.Cost
}

// turnAway returns the result of an attempt that err kept from its place.
func (c *Call) turnAway(ctx context.Context, err error, hedge bool) call.Result {
	reason, limited := errors.AsType[gate.Refusal](err)
	switch {
	case hedge:
		return call.Refused(call.ErrLimit, call.Limits) // no one is told of a hedge that found no room
	case limited:
		c.Circuit.Count(circuit.Limited)
		early, _ := errors.AsType[gate.TooSoon](err)
		why := call.Limits
		if errors.As(err, new(gate.BadCost)) {
			why = call.BadCost
		}
		return c.refuse(ctx, c.Guard.Owner().Overload(c.Circuit.Key(), string(reason), early.Until), why)
	case errors.Is(err, call.ErrShutdown):
		return c.cutShort(ctx, call.ShuttingDown)
	case call.Refusal(err):
		return c.refuse(ctx, err, call.CircuitOpen)
	default:
		return c.cutShort(ctx, call.Interrupted)
	}
}

// borrowPlace sees to it that an attempt never waits for the place of one that it is inside, which
// would deadlock. A request shares its own, and a plain function gives its place up. If that is
// too old to use, or was for another cost, the attempt is to queue ahead of the others.
func (c *Call) borrowPlace() (shared, ahead bool) {
	for outer := c.outerOnGuard(); outer != nil; outer = outer.outerOnGuard() {
		p := outer.place
		if p == nil || p.gone.Load() {
			continue
		}
		if !outer.Function {
			return true, false
		}
		lent := p.gone.Swap(true)
		switch {
		case lent: // to another call of the same function
		case p.gate != c.Circuit.Gate(time.Now(), c.Settings, c.Overrides.Tenant):
			p.gate.Release(p.permit, gate.Unsent)
			return false, false
		case time.Since(p.given) < permitLife && outer.cost() == c.cost():
			c.place = &place{gate: p.gate, permit: p.permit, given: p.given}
			return true, false
		default:
			p.gate.Release(p.permit, gate.Unsent)
			return false, true
		}
	}
	return false, false
}

// runInPlace runs an attempt that has a place, and passes on what it shows of the vendor's capacity.
// The attempt keeps its place while its body is read only if places are counted.
func runInPlace(ctx context.Context, c Call, next Next) call.Result {
	p, returned := c.place, false
	defer func() {
		if !returned {
			p.free(gate.Silent)
		}
	}()
	r := next(ctx, c)
	returned = true

	pause := r.Pause
	// A reset that is far off is for one allowance, and must not stop the whole circuit.
	if r.Fault == call.Throttled && (r.After <= call.MaxRetryAfter || c.Settings.Retry.Hold == 0) {
		pause = max(pause, r.After)
	}
	if r.Concurrency > 0 || pause > 0 {
		c.Circuit.Gate(time.Now(), c.Settings, c.Overrides.Tenant).Advise(r.Concurrency, min(pause, call.MaxRetryAfter))
	}
	if p == nil || p.gone.Load() {
		return r
	}
	p.permit.Remaining = r.Remaining
	if timeout := cmp.Or(c.Settings.Attempt.After, c.totalTimeout().After); c.Settings.Limit.Adaptive && timeout > 0 {
		p.permit.Load = float64(r.Took) / float64(timeout)
	}
	signal := signalOf(&r)
	p.permit.Refund = r.Unsent || r.Fault == call.Unreachable
	if c.ticket != nil && c.ticket.Probe && !r.Succeeded() {
		signal = gate.Silent // a vendor that is refusing everything shows nothing of its capacity
	}
	if !c.Settings.Limit.CountsSlots() || r.Transient {
		p.free(signal) // a call that backs off holds no place
		return r
	}
	r.OnEnd(func(final *call.Result) {
		if final.Timeout && r.Err == nil {
			signal = gate.TimedOut
		}
		p.free(signal)
	})
	return r
}

func signalOf(r *call.Result) gate.Signal {
	switch {
	case r.Fault == call.Throttled:
		return gate.Throttled
	case r.Timeout:
		return gate.TimedOut
	case r.Succeeded():
		return gate.Served
	case r.Outage:
		return gate.Failed
	default:
		return gate.Silent
	}
}
