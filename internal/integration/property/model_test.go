package property_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

// A breakerModel is the breaker as its documentation describes it.
type breakerModel struct {
	policy.Breaker
	forced policy.State // empty if it is not
	era    int          // rises with each change of state
	until  time.Time    // the end of the open period; zero while closed
	ended  []modelOutcome
	run    []time.Time  // the failures in a row, as the alert rule has them
	calls  []*modelCall // in the order of starting
	probes []*modelCall
	passed int // probes
	counts policy.Counters
}

type modelOutcome struct {
	at     time.Time
	failed bool
}

type modelCall struct {
	era    int
	result string // empty while it is under way
	probe  bool
	lease  time.Time
	answer chan error
	done   chan struct{}
}

var modelAnswers = map[string]error{
	"success": nil, "expected": policy.Expected(errors.New("not found")),
	"failure": errors.New("down"), "throttled": policy.Throttled(errors.New("busy"), 0),
}

func (m *breakerModel) become(until time.Time) {
	*m = breakerModel{Breaker: m.Breaker, forced: m.forced, counts: m.counts, era: m.era + 1, until: until}
}

func (m *breakerModel) state() policy.State {
	if m.Alert && !m.until.IsZero() && !time.Now().Before(m.until) {
		m.become(time.Time{})
	}
	switch {
	case m.forced != "":
		return m.forced
	case m.until.IsZero():
		return policy.Closed
	case time.Now().Before(m.until):
		return policy.Open
	default:
		return policy.HalfOpen
	}
}

func (m *breakerModel) force(state policy.State) {
	m.forced = state
	m.become(time.Time{})
}

func (m *breakerModel) admit(c *modelCall) bool {
	m.counts.Fires++
	state := m.state()
	c.era, c.probe, c.lease = m.era, state == policy.HalfOpen, time.Now().Add(m.Reset+time.Second)
	m.probes = slices.DeleteFunc(m.probes, func(p *modelCall) bool { return !time.Now().Before(p.lease) })
	if state == policy.Open || (c.probe && m.passed+len(m.probes) >= m.Probes) {
		m.counts.Rejects++
		return false
	}
	if c.probe {
		m.probes = append(m.probes, c)
	}
	m.calls = append(m.calls, c)
	return true
}

// settle takes a call's answer. opened says what the guard did, for the cases
// where the rule leaves it the choice.
func (m *breakerModel) settle(c *modelCall, answer string, opened func() bool) {
	now, state, failed := time.Now(), m.state(), answer == "failure"
	c.result = answer
	late := !slices.Contains(m.probes, c)
	m.probes = slices.DeleteFunc(m.probes, func(p *modelCall) bool { return p == c })
	switch answer {
	case "throttled":
		m.counts.Ignored++
		return
	case "failure":
		m.counts.Failures++
	default:
		m.counts.Successes++
	}
	switch {
	case m.forced != "":
	case m.Alert && state == policy.Open:
		if answer == "success" {
			m.become(time.Time{})
		}
	case !m.Alert && c.era != m.era: // it began under an earlier state
	case c.probe && failed:
		m.become(now.Add(m.Reset))
	case c.probe:
		if m.passed++; m.passed == m.Probes {
			m.become(time.Time{})
		} else if late {
			m.probes = nil // an answer after its lease ends the others' leases
		}
	case !failed:
		m.ended, m.run = append(m.ended, modelOutcome{now, false}), nil
	case m.Alert:
		if len(m.run) > 0 && now.Sub(m.run[0]) >= m.Window {
			m.run = nil
		}
		if m.run = append(m.run, now); len(m.run) == m.Consecutive {
			m.become(m.run[0].Add(m.Window))
		}
	default:
		m.ended = append(m.ended, modelOutcome{now, true})
		if may, must := m.rateTrips(); must || (m.Consecutive > 0 && m.runAround(c) >= m.Consecutive) || (may && opened()) {
			m.become(now.Add(m.Reset))
		}
	}
}

// runAround counts the failures that started one after another with c, unless a later call has succeeded.
func (m *breakerModel) runAround(c *modelCall) (run int) {
	seen := false
	for _, other := range slices.Backward(m.calls) {
		seen = seen || other == c
		switch succeeded := other.result == "success" || other.result == "expected"; {
		case succeeded && !seen:
			return 0
		case succeeded, other.result == "" && seen:
			return run
		case other.result == "":
			run = 0
		case other.result == "failure":
			run++
		}
	}
	return run
}

// rateTrips judges the window. Outcomes in its oldest twentieth may be forgotten.
func (m *breakerModel) rateTrips() (may, must bool) {
	calls, failures := 0, 0
	must = true
	n := m.counts
	underWay := int(n.Fires - n.Successes - n.Failures - n.Ignored - n.Rejects)
	for i, o := range slices.Backward(m.ended) {
		if time.Since(o.at) >= m.Window {
			break
		}
		if calls++; o.failed {
			failures++
		}
		if i == 0 || time.Since(m.ended[i-1].at) > m.Window-m.Window/20 {
			trips := m.FailureRate > 0 && calls >= m.MinCalls && float64(failures) >= m.FailureRate*float64(calls+underWay)
			may, must = may || trips, must && trips
		}
	}
	return may, must
}

func TestBreakerAgreesWithItsModel(t *testing.T) {
	const window = 20 * time.Second
	for name, rule := range map[string]func(*rapid.T) policy.Breaker{
		"rate": func(t *rapid.T) policy.Breaker {
			b := policy.Breaker{
				FailureRate: rapid.SampledFrom([]float64{0.5, 0, 0.25, 1}).Draw(t, "rate"), MinCalls: rapid.IntRange(1, 5).Draw(t, "min"),
				Window: window, Reset: 3 * time.Second, Probes: rapid.IntRange(1, 3).Draw(t, "probes"),
			}
			if b.FailureRate == 0 || rapid.Bool().Draw(t, "runs") {
				b.Consecutive = rapid.IntRange(1, 5).Draw(t, "run")
			}
			return b
		},
		"alert": func(t *rapid.T) policy.Breaker {
			return policy.Breaker{Alert: true, Consecutive: rapid.IntRange(1, 4).Draw(t, "run"), Window: window}
		},
	} {
		t.Run(name, func(t *testing.T) {
			check(t, func(t *rapid.T) { followModel(t, &breakerModel{Breaker: rule(t)}) })
		})
	}
}

func followModel(t *rapid.T, m *breakerModel) {
	g := rig.Guard(t, policy.Policy{Name: "model", Breaker: m.Breaker})
	var running []*modelCall
	defer func() {
		for _, c := range running {
			close(c.answer)
			<-c.done
		}
	}()
	begin := func() bool {
		c, ran := &modelCall{answer: make(chan error), done: make(chan struct{})}, false
		go func() {
			defer close(c.done)
			_, _ = policy.Do(context.Background(), g, func(context.Context) (int, error) { ran = true; return 0, <-c.answer })
		}()
		if synctest.Wait(); ran {
			running = append(running, c)
		}
		if want := m.admit(c); ran != want {
			t.Fatalf("admitted: %t, want %t", ran, want)
		}
		return ran
	}
	end := func(i int) {
		c := running[i]
		answer := rapid.SampledFrom([]string{"failure", "success", "failure", "expected", "throttled"}).Draw(t, "answer")
		running = slices.Delete(running, i, i+1)
		c.answer <- modelAnswers[answer]
		<-c.done
		m.settle(c, answer, func() bool { return g.Stats().State == policy.Open })
	}
	// Stats moves the guard on, so it is one step among the others.
	look := func() {
		stats := g.Stats()
		m.counts.FailureRate, m.counts.Lost = stats.FailureRate, stats.Lost // neither is the breaker's
		if stats.State != m.state() || stats.Counters != m.counts {
			t.Fatalf("the guard is %s %+v, want %s %+v", stats.State, stats.Counters, m.state(), m.counts)
		}
	}
	steps := []string{"call", "wait", "begin", "end", "call", "look", "call", "wait", "control"}
	for range rapid.IntRange(30, 100).Draw(t, "steps") {
		switch rapid.SampledFrom(steps).Draw(t, "step") {
		case "call":
			if begin() {
				end(len(running) - 1)
			}
		case "begin":
			begin()
		case "end":
			if len(running) > 0 {
				end(rapid.IntRange(0, len(running)-1).Draw(t, "which"))
			}
		case "wait":
			time.Sleep(rapid.SampledFrom([]time.Duration{3000, 500, 1000, 4000, 10_000, 19_500, 20_000}).Draw(t, "ms") * time.Millisecond)
		case "look":
			look()
		case "control":
			state := rapid.SampledFrom([]policy.State{"", "", "", policy.Open, policy.Closed}).Draw(t, "forced")
			map[policy.State]func(...string){"": g.Release, policy.Open: g.ForceOpen, policy.Closed: g.ForceClosed}[state]()
			m.force(state)
		}
	}
	look()
}
