package policy

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/gate"
)

// earlyProbeGap is the longest between two probes under Breaker.FirstReset.
const earlyProbeGap = 4 * time.Second

// plan turns a valid policy into the form that a guard runs.
func (p Policy) plan() *circuit.Plan {
	p = p.clone()
	plan := &circuit.Plan{Source: p, Match: matcher(p.Routes), Usual: p.routedSettings()}
	if len(p.Schedule) == 0 {
		return plan
	}
	shifts := make([]shift, len(p.Schedule))
	for i, period := range p.Schedule {
		shifts[i] = p.shift(period)
	}
	plan.Scheduled = func(now time.Time) *call.Settings {
		for i := range shifts {
			if shifts[i].covers(now) {
				return shifts[i].settings
			}
		}
		return plan.Usual
	}
	return plan
}

// routedSettings returns p's settings, with those of each of its routes.
func (p Policy) routedSettings() *call.Settings {
	s := p.settings()
	s.Routes = make(map[string]*call.Settings, len(p.Routes))
	for _, r := range p.Routes {
		own := p.with(r.sections()).settings()
		own.Route, own.Repeatable, own.OwnLimit = r.Match, r.Repeatable, r.Limit != nil
		s.Routes[r.Match] = own
	}
	return s
}

// settings gives each zero field the meaning that its comment states.
func (p Policy) settings() *call.Settings {
	limit := func(kind string, d time.Duration) call.Timeout {
		return call.Timeout{Guard: p.Name, Kind: kind, After: d}
	}
	p.Limit.Shared = p.Limit.Shared && !p.Observe
	return &call.Settings{
		Total:   limit("total", p.Timeout.Total),
		Attempt: limit("attempt", p.Timeout.Attempt),
		Idle:    limit("idle", p.Timeout.Idle),
		Stream:  limit("stream", p.Timeout.Stream),
		Retry:   p.Retry.settings(),
		Breaker: p.Breaker.rule(p.Timeout.Total),
		Warning: p.Breaker.Warning,
		Observe: p.Observe,
		Limit:   p.Limit.config(),

		FirstEvent: limit("first event", p.Timeout.FirstEvent),
	}
}

func (r Retry) settings() call.Retry {
	r.Attempts = cmp.Or(r.Attempts, len(r.Waits)+1)
	r.Max = cmp.Or(r.Max, max(10*time.Second, r.Base))
	r.Base = cmp.Or(r.Base, min(100*time.Millisecond, r.Max))
	r.Budget = cmp.Or(r.Budget, 100)
	return call.Retry(r)
}

func (b Breaker) rule(total time.Duration) breaker.Rule {
	if b == (Breaker{}) {
		return breaker.Rule{}
	}
	reset := cmp.Or(b.Reset, time.Minute)
	lease := cmp.Or(total, reset) + time.Second
	if b.FirstReset > 0 {
		reset = min(reset, max(b.FirstReset, earlyProbeGap))
		lease = min(lease, earlyProbeGap) // a probe that hangs must not keep the next one back
	}
	return breaker.Rule{
		FailureRate: b.FailureRate,
		MinCalls:    cmp.Or(b.MinCalls, 5),
		Consecutive: b.Consecutive,
		Probes:      cmp.Or(b.Probes, 1),
		Window:      cmp.Or(b.Window, max(10*total, 5*time.Minute)),
		Reset:       reset,
		FirstReset:  b.FirstReset,
		Slow:        b.Slow,
		Lease:       lease,
		Alert:       b.Alert,
	}
}

func (l Limit) config() gate.Config {
	if l.Adaptive {
		l.Concurrency = cmp.Or(l.Concurrency, 1000)
	}
	l.Queue = cmp.Or(l.Queue, 10_000)
	l.Burst = cmp.Or(l.Burst, 1)
	return gate.Config(l)
}
