package engine

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/scope"
)

// Under Policy.Observe a call has only the stage that counts it. This file works out what
// the others would have done.

// observeOnly takes from a the stages that would change its call.
func (a *Admission) observeOnly() {
	a.imagined, a.Stages = a.Stages, a.Stages&BreakerStage
}

// Judges reports whether the call's verdicts say if a retry would help, and are evidence of outages.
func (a *Admission) Judges() bool { return (a.Stages | a.imagined).Has(RetryStage) }

func (c *Call) would(what string) {
	c.note(func(r *Record) { r.Would = append(r.Would, what) })
}

// imagineStart counts what would have happened before the call's attempt a.
func (c *Call) imagineStart(a *Attempt) {
	if c.wouldRefuse {
		c.would("refused by an open circuit")
		return
	}
	if c.imagined.Has(TimeoutStage) && c.TotalTimeout().After > 0 {
		c.SetAlarm(imaginedTimeout{a}, 0, c.TotalTimeout().After-c.Used)
	}
	if c.Judges() && c.Settings.Retry.Hold > 0 {
		c.imagineHold()
	}
	if !c.imagined.Has(LimitStage) || !c.Settings.Limit.On() {
		return
	}
	limits, _ := c.limitGate(a.Start())
	if permit, _, err := limits.Acquire(context.Background(), &c.Settings.Limit, gate.Request{Now: a.Start(), NoWait: true}); err == nil {
		a.extras().slot.take(limits, permit)
	} else {
		c.circuit.count(Limited)
		c.would("queued or refused by the limits")
	}
}

func (c *Call) imagineHold() {
	if !c.circuit.parts.inUse.Load() {
		return
	}
	t, label, now := &c.circuit.parts, c.label(), time.Now()
	t.mu.Lock()
	p := c.holdingPart(now, label)
	held := p.holding() && now.Before(p.outage.until)
	if held {
		p.outage.held++
		c.circuit.announceLater(now, p)
	}
	t.mu.Unlock()
	if held {
		c.circuit.count(Held)
		c.divert()
		c.would("held while the vendor was down")
	}
}

// imagineRetry counts the retry that would have followed v.
func (c *Call) imagineRetry(v *Verdict) {
	if c.wouldRefuse || !v.Transient {
		return
	}
	if stop := c.whyStop(v); stop != "" {
		c.note(func(r *Record) { r.Stop = stop })
		return
	}
	c.circuit.count(Retries)
	if c.would("retried"); !c.outlook().outlasted {
		c.divert() // the retry might have hidden this failure from the breaker
	}
}

// An imaginedTimeout counts a call as its total timeout would have, and lets it go on.
type imaginedTimeout struct{ attempt *Attempt }

func (t imaginedTimeout) Ring() {
	a, c := t.attempt, t.attempt.call
	if c.settled.Load() {
		return
	}
	c.would("cut by the total timeout")
	r := Result{Unread: true}
	if now := time.Now(); !a.extras().ended.Load() {
		r = Result{Err: &scope.TimeoutError{Passed: *c.TotalTimeout()}, Fault: Ours}
		if r.Timeout = a.silence(now) >= c.fairTime(now); r.Timeout {
			r.Fault = Unavailable
		}
		if c.Judges() {
			a.noteFailure(now, &Verdict{Result: r, Transient: true})
		}
	}
	// If the layers are apart, it is an outer one that counts the call.
	for c.Settle(&r); c.Continues; c.Settle(&r) {
		c = c.Enclosing.call
	}
}
