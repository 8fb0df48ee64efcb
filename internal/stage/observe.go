package stage

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

// Under Policy.Observe these stages take the place of the others. They change nothing about a
// call, and count what the others would have done.

// ObserveBreaker counts a call, and lets it go even if its circuit is open.
func ObserveBreaker(ctx context.Context, c Call, next Next) call.Result {
	refusal := c.admit(ctx)
	if refusal != nil {
		c.admitted, c.wouldRefuse = true, true
		c.fate.wouldRefuse.Store(true)
		c.would("refused by an open circuit")
	}
	return runAndCount(ctx, c, next)
}

// ObserveTimeout counts a call as its total timeout would have, and lets it go on.
func ObserveTimeout(ctx context.Context, c Call, next Next) call.Result {
	total := c.totalTimeout()
	if total.After == 0 || c.wouldRefuse {
		return next(ctx, c)
	}
	c.watcher = imaginedTimeout{total}
	r := next(ctx, c)
	if left := total.After - c.age(); r.Answer != nil && !r.Stream && left > 0 {
		record := c.Record
		timer := time.AfterFunc(left, func() {
			record.would("cut by the total timeout")
			record.settle(&call.Result{Unread: true})
		})
		r.OnEnd(func(*call.Result) { timer.Stop() })
	}
	return r
}

type imaginedTimeout struct{ *call.Timeout }

func (t imaginedTimeout) After() time.Duration { return t.Timeout.After }

func (t imaginedTimeout) Watch(a *Attempt) {
	c := &a.Call
	if !a.Sleep(t.Timeout.After - c.age()) {
		return
	}
	c.would("cut by the total timeout")
	r := call.Result{Err: &call.TimeoutError{Passed: *t.Timeout}, Fault: call.Ours}
	if a.Silence() >= c.fairTime() {
		r.Fault, r.Timeout, r.Outage = call.Unavailable, true, a.FarSlowerThanUsual()
	}
	if c.ticket != nil {
		c.Circuit.Attempted(c.ticket, c.Settings, c.Record, &r)
	}
	c.settle(&r)
}

// ObserveRetry counts the hold that would have come before a call's attempt, and the retry after.
func ObserveRetry(ctx context.Context, c Call, next Next) call.Result {
	c.beginSeries()
	if c.wouldRefuse {
		return next(ctx, c)
	}
	c.imagineHold()
	if c.Settings.Retry.Hold > 0 && !c.probing {
		c.watcher = imaginedRace{c.watcher}
	}
	c.ticket = c.newTicket()
	c.start()
	r := c.attempt(ctx, func(ctx context.Context, c Call) call.Result { return runNumbered(ctx, c, next) })
	if !r.Transient {
		return r
	}
	r.Stop = c.whyStop(ctx, &r)
	if r.Stop == call.NoStop {
		c.imagineRetry()
	}
	return r
}

// imagineHold counts a call that would now be held. If the vendor is back in time, it would not fail.
func (c *Call) imagineHold() {
	now, down := time.Now(), c.outage()
	if !down.Down() {
		return
	}
	c.savable.Store(now.Sub(down.Since) < c.Settings.Retry.Hold)
	if !c.passesHolds() && !c.held.Load() {
		c.Circuit.Outages.Imagine(now, c.Traits(), c.lastWait(c.caller, now))
		c.countHeld(now, down)
		c.releaseOutage() // the call does not wait, and nothing ends it if it hangs
		c.would("held while the vendor was down")
	}
}

// imagineRetry counts a call that would have been retried. One that was held would not have been sent.
func (c *Call) imagineRetry() {
	first := !c.held.Load() && !c.fate.helped.Swap(true)
	if first {
		c.Circuit.Count(circuit.Retries)
		c.would("retried")
	}
	c.savable.Store(c.Settings.Retry.Hold > 0 || c.Circuit.VendorKnown())
	c.imagineHold()
}

// An imaginedRace counts a silence as Race would, beside the watcher that it replaces, if any.
type imaginedRace struct{ other Watcher }

func (r imaginedRace) After() time.Duration {
	if r.other == nil {
		return 0
	}
	return r.other.After()
}

func (r imaginedRace) Watch(a *Attempt) {
	if r.other != nil {
		go r.other.Watch(a)
	}
	second := rival{ctx: a, call: a.Call, first: a}
	stuck := second.awaitSilence()
	if stuck && a.Call.mayOverlap(false) && a.Call.Settings.Retry.Attempts > 1 {
		a.Call.imagineRetry()
	}
}

// ObserveLimit counts an attempt that would not have gone at once.
func ObserveLimit(ctx context.Context, c Call, next Next) call.Result {
	if !c.Settings.Limit.On() || c.wouldRefuse {
		return next(ctx, c)
	}
	place, err := (&queued{Call: c, ctx: context.WithoutCancel(ctx)}).await(false, true)
	c.place = place
	if err != nil {
		c.Circuit.Count(circuit.Limited)
		c.would("queued or refused by the limits")
	}
	return runInPlace(ctx, c, next)
}

func (r *Record) would(what string) {
	r.tell().Edit(func(rec *trail.Record) { rec.Would = append(rec.Would, what) })
}
