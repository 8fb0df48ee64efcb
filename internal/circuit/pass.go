package circuit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/outage"
)

// A Pass is the permission of a circuit's breakers for one call, which must be settled once.
type Pass struct {
	Circuit *Circuit

	closings  uint64 // of the circuit's breakers, when it was given
	successes int64  // of the circuit's calls, when it was given
	whole     breaker.Admission
	part      *namedBreaker // nil unless the call tests a half-open part
	ofPart    breaker.Admission
}

// Probing reports whether the call is testing a half-open breaker.
func (p *Pass) Probing() bool { return p.whole.Probing() || p.part != nil }

// Waited reports whether admission may have taken time, for listeners or a store.
func (p *Pass) Waited() bool { return p.whole.Waited }

// Admit counts a call, and fills in its pass or returns its refusal.
func (c *Circuit) Admit(ctx context.Context, now time.Time, s *call.Settings, who Caller, p *Pass) error {
	c.Count(Fires)
	whole, ok := c.whole.admit(ctx, now, &s.Breaker, who)
	if !ok {
		return c.whole.reject(now, s)
	}
	*p = Pass{Circuit: c, whole: whole, successes: c.counters[Successes].Load()}
	// The narrowest part is asked first, so that a call which it refuses takes no wider one's probe.
	for _, b := range slices.Backward(c.partsOf(who)) {
		a, ok := b.admit(ctx, now, &s.Breaker, who)
		if !ok {
			p.report(ctx, now, neither)
			return b.reject(now, s)
		}
		p.whole.Waited = p.whole.Waited || a.Waited
		if a.Probing() && p.part != nil {
			b.Settle(ctx, now, &s.Breaker, a, neither) // its failure would say nothing of the wider part
		} else if a.Probing() {
			p.part, p.ofPart = b, a
		}
	}
	p.closings = c.closings.Load()
	return nil
}

var neither = breaker.Result{Outcome: breaker.Neither}

// Refusing returns the error that an ordinary call would get now, or nil.
func (c *Circuit) Refusing(who Caller) error {
	_, err := c.refusing(who)
	return err
}

// refusing also returns the breaker of c that is to count the refusal.
func (c *Circuit) refusing(who Caller) (*namedBreaker, error) {
	if r := c.route.Load(); r != nil {
		if err := r.base.ForcedRefusal(); err != nil {
			return &c.whole, err
		}
	}
	if err := c.whole.refusing(); err != nil {
		return &c.whole, err
	}
	for _, b := range c.partsOf(who) {
		if err := b.refusing(); err != nil {
			return b, err
		}
	}
	return &c.whole, nil
}

// An Ending is how a call that was admitted ended.
type Ending struct {
	*call.Result
	Settings *call.Settings
	Who      Caller
	Now      time.Time
	Age      time.Duration // of the call
	// Retried says that the call passed a retry layer, which waits out outages.
	Retried bool
	// Savable says that the call failed only because its guard is observing.
	Savable bool
	// WaitsElsewhere says that its caller, like the outbox, has a queue of its own to wait in.
	WaitsElsewhere bool
}

// Settle gives the call's result to the counters, the history and the breakers.
func (p *Pass) Settle(ctx context.Context, e Ending) {
	c := p.Circuit
	if e.Unsent && errors.Is(e.Err, call.ErrOpen) { // it opened while the call waited
		p.report(ctx, e.Now, neither)
		b, _ := c.refusing(e.Who)
		_ = b.reject(e.Now, e.Settings) // the call has the error
		return
	}
	result := breaker.Result{Outcome: breaker.Neither, Confirmed: e.Confirmed}
	switch {
	case e.Succeeded():
		result.Outcome = breaker.Success
	case e.Fault.Failed():
		result.Outcome, result.Cause = breaker.Failure, e.Cause()
	}
	c.tally(e, result.Outcome)
	if slow := e.Settings.Breaker.Slow; e.Succeeded() && slow > 0 && e.Took > slow {
		c.Count(Slow)
		e.Result = &call.Result{Fault: call.Vendor}
		result = breaker.Result{Outcome: breaker.Failure, Cause: "slower than " + slow.String()}
	}
	if result.Outcome == breaker.Failure {
		p.fail(ctx, e, result)
		return
	}
	if c.whole.shared != nil {
		result.Kind = new(e.Who.Outline()).Kind()
	}
	p.report(ctx, e.Now, result)
}

// tally adds a call to the counters and the history.
func (c *Circuit) tally(e Ending, o breaker.Outcome) {
	if e.Unread {
		o = breaker.Neither
	}
	c.Count([...]Counter{breaker.Success: Successes, breaker.Failure: Failures, breaker.Neither: Ignored}[o])
	if o == breaker.Failure && e.Timeout {
		c.Count(Timeouts)
	}
	c.used.Store(e.Now.UnixNano())
	c.History.Ended(e.Now, e.Age, o)
}

// report gives a result to the breakers that admitted its call. The failure of a part's
// probe is that part's alone.
func (p *Pass) report(ctx context.Context, now time.Time, result breaker.Result) {
	c := p.Circuit
	rule := c.rule(now)
	if p.part != nil {
		p.part.Settle(ctx, now, rule, p.ofPart, result)
	}
	if p.part != nil && result.Outcome == breaker.Failure {
		result = neither
	}
	c.whole.admitter.Settle(ctx, now, rule, p.whole, result)
}

// fail counts a failed call against its breakers, and opens no more than is failing.
func (p *Pass) fail(ctx context.Context, e Ending, result breaker.Result) {
	c, now := p.Circuit, e.Now
	rule, ending := c.rule(now), c.ending(e.Settings, e.Who, e.Result)
	result.Facts = breaker.Facts{UnderWay: c.sent(), CallsWait: e.Savable}
	if p.Probing() {
		cmp.Or(p.part, &c.whole).probeFailed(e.Who)
	}
	if !rule.On() || rule.Alert || p.Probing() || !c.whole.ClosedSince(p.whole) {
		p.report(ctx, now, result)
		return
	}
	// An opening since the call began has already dealt with its failure.
	if c.closings.Load() != p.closings || len(c.partsOf(e.Who)) > 0 {
		p.report(ctx, now, neither)
		return
	}
	// Calls that got stuck in an outage time out long after it. Most calls since then have succeeded.
	if since := int(c.counters[Successes].Load() - p.successes); e.Timeout && since > max(c.sent(), rule.MinCalls) {
		p.report(ctx, now, neither)
		return
	}
	hold, down := e.Settings.Retry.Hold, c.Outages.Status(now, ending.Traits)
	if down.Down() && now.Sub(down.Since) < hold {
		// A vendor that has been well gets all of Retry.Hold to come back.
		result.Facts.InHold = true
		result.Facts.CallsWait = e.Savable || e.WaitsElsewhere || down.Waiting > 0 || c.queued.Load() > 0 || c.counters[Successes].Load() > 0
	}
	suspect, failedCalls := c.Outages.Suspect(ending)
	if down.Down() {
		suspect, failedCalls = down.Group, rule.Fewest()
	}
	suspect = c.widen(suspect)
	if !suspect.IsAll() {
		// A credential that is refused says nothing of those that other instances use.
		result.Kind, result.Local = ending.Traits.KindOf(suspect), e.Fault == call.Account
	}
	if e.Retried && (e.Outage || e.Unsent) {
		result.Hold, result.Since = hold, now.Add(-e.Age)
	}

	// A run of failures opens what it covers. Failures amid successes open what they have in common.
	earlier := c.failures.add(outage.Failure{At: now, Traits: *ending.Traits, Fault: e.Fault}, rule.Window)
	found, tripped := failedCalls >= rule.Fewest(), false
	if !found {
		suspect, found = outage.Common(ending, earlier)
		suspect = c.widen(suspect)
	}
	if !found || !suspect.IsAll() {
		result.Facts.OnTrip = func() { tripped = true }
	}
	p.report(ctx, now, result)
	if tripped && found {
		c.open(now, suspect, result.Cause)
	}
}

// failures is a circuit's latest failed calls, which say what to open.
type failures struct {
	mu     sync.Mutex
	latest []outage.Failure
}

// add keeps f, and returns those before it that are within window.
func (l *failures) add(f outage.Failure, window time.Duration) []outage.Failure {
	const kept = 8
	l.mu.Lock()
	defer l.mu.Unlock()
	earlier := slices.DeleteFunc(slices.Clone(l.latest), func(old outage.Failure) bool { return f.At.Sub(old.At) >= window })
	l.latest = append(slices.Clip(earlier[max(len(earlier)+1-kept, 0):]), f)
	return earlier
}

func (l *failures) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = nil
}
