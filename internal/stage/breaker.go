package stage

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/outage"
)

// FollowTime is how long a client has to follow a redirect. After that the redirect counts as
// the result of its call.
const FollowTime = 500 * time.Millisecond

// Breaker refuses a call whose circuit is open, and counts any other once it has ended.
func Breaker(ctx context.Context, c Call, next Next) call.Result {
	err := c.admit(ctx)
	if err != nil {
		return c.refuse(ctx, err, call.CircuitOpen)
	}
	return runAndCount(ctx, c, next)
}

// admit asks the call's circuit to let it go. A call that is part of another shares its admission,
// though an operator can still stop it. One that follows a redirect takes over that of
// the request before.
func (c *Call) admit(ctx context.Context) error {
	if c.admitted {
		return cmp.Or(c.Circuit.ForcedRefusal(), c.stopped())
	}
	var pass *circuit.Pass
	if c.before != nil && c.before.circuit.Load() == c.Circuit {
		pass = c.before.pass.Swap(nil)
	}
	if pass == nil {
		pass = &c.ownPass
		if err := c.Circuit.Admit(ctx, c.Began, c.Settings, c.Record, pass); err != nil {
			return err
		}
	}
	c.pass.Store(pass)
	c.admitted, c.probing = true, pass.Probing()
	if pass.Waited() && c.before == nil {
		c.delay = c.age() // a wait for the store or for listeners is not the vendor's doing
	}
	err := c.stopped() // a store may have just told of it
	if err != nil {
		c.settle(new(call.Refused(err, call.CircuitOpen)))
	}
	return err
}

// Probing reports whether the call is testing a half-open circuit.
func (c *Call) Probing() bool { return c.probing }

func (c *Call) stopped() error { return c.Guard.Stopped(c.key, c.route, c.url) }

// runAndCount runs next, and sees to it that the call is counted.
func runAndCount(ctx context.Context, c Call, next Next) call.Result {
	r := call.Abandoned
	defer func() {
		switch {
		case r.Redirect:
			c.settleUnlessFollowed(new(r))
		case r.Status >= 400, !r.Succeeded(), r.Rejected, r.Stream && c.probing:
			c.settle(new(r)) // it is already known, and the caller may never read the body
		default:
			r.OnEnd(c.settle)
		}
	}()
	r = next(ctx, c)
	return r
}

// settle counts the call. Only the first result counts.
func (r *Record) settle(result *call.Result) {
	pass := r.pass.Swap(nil)
	if pass != nil {
		age := r.age()
		r.fate.lasted.Store(int64(age))
		pass.Settle(r.caller, circuit.Ending{
			Result: result, Settings: r.Settings, Who: r, Now: r.Began.Add(age), Age: age,
			Retried: r.retried.Load(), Savable: r.savable.Load(), WaitsElsewhere: r.Overrides.NoHold,
		})
	}
}

// settleUnlessFollowed counts a redirect as a success, unless the next request takes the call over.
func (r *Record) settleUnlessFollowed(redirect *call.Result) {
	redirect.Redirect, redirect.Answer = false, nil
	time.AfterFunc(FollowTime, func() {
		if pass := r.pass.Load(); pass != nil && !pass.Circuit.Outages.Quiet() {
			var ticket outage.Ticket
			pass.Circuit.Outages.Start(time.Now(), &ticket, nil)
			pass.Circuit.Attempted(&ticket, r.Settings, r, redirect)
		}
		r.settle(redirect)
	})
}

// Check returns the refusal of a circuit that has opened since the call began.
func (c Call) Check() error {
	if c.probing || (!c.admitted && c.retry == nil) {
		return nil
	}
	return cmp.Or(c.Circuit.Refusing(c.Record), c.stopped())
}
