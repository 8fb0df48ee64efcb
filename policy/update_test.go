package policy_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

func update(t *testing.T, g *policy.Guard, change func(*policy.Policy)) {
	t.Helper()
	p := g.Policy()
	change(&p)
	if err := g.Update(p); err != nil {
		t.Fatal(err)
	}
}

func TestUpdateKeepsWindowStateAndCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		g := rig.Guard(t, standard(), policy.WithLogger(log.Logger()))
		repeatCall(t.Context(), g, 6, nil)
		repeatCall(t.Context(), g, 2, errDown)
		update(t, g, func(p *policy.Policy) { p.Breaker.FailureRate, p.Breaker.Window, p.Breaker.Probes = 0.3, time.Hour, 2 })
		update(t, g, func(*policy.Policy) {})
		repeatCall(t.Context(), g, 1, errDown)
		rig.WantState(t, g, policy.Open)

		update(t, g, func(p *policy.Policy) { p.Breaker.Reset = time.Hour })
		time.Sleep(59 * time.Second)
		rig.WantState(t, g, policy.Open)
		update(t, g, func(p *policy.Policy) { p.Breaker = policy.Breaker{} })
		if err := call(t.Context(), g, nil); err != nil || g.Stats().Fires != 10 {
			t.Errorf("with the breaker off: %v, %+v", err, g.Stats().Counters)
		}
		const first = `changes="Breaker.FailureRate: 0.5 → 0.3, Breaker.Probes: unset → 2, Breaker.Window: unset → 1h0m0s"`
		if log.Count("policy updated") != 3 || log.Count(first) != 1 {
			t.Errorf("the log is:\n%s", &log)
		}
	})
}

func TestAShorterResetCutsAnOpenPeriodShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		p := standard()
		p.Breaker.Reset = 10 * time.Hour
		g := rig.Guard(t, p, policy.WithLogger(log.Logger()))
		repeatCall(t.Context(), g, 5, errDown)
		ends := time.Now().Add(10 * time.Second)
		time.Sleep(4 * time.Second)
		update(t, g, func(p *policy.Policy) { p.Breaker.Reset = 10 * time.Second })
		if refusal, ok := errors.AsType[*policy.OpenError](call(t.Context(), g, nil)); !ok || !refusal.Until.Equal(ends) {
			t.Errorf("got %v, want a refusal until %v", refusal, ends)
		}
		time.Sleep(time.Until(ends))
		if err := call(t.Context(), g, nil); err != nil || log.Count("circuit opened") != 1 {
			t.Errorf("got %v, and the log is:\n%s", err, &log)
		}
	})
}

func TestCallInFlightKeepsItsPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, standard())
		runs := 0
		_, err := policy.Do(t.Context(), g, func(ctx context.Context) (int, error) {
			runs++
			update(t, g, func(p *policy.Policy) { p.Timeout.Total, p.Retry = time.Second, policy.Retry{} })
			return 0, policy.Retryable(errors.Join(errDown, testkit.Sleep(ctx, 2*time.Second)))
		})
		if runs != 4 || errors.Is(err, policy.ErrTimeout) || timeAllowed(t, g) != time.Second {
			t.Errorf("%d runs, then %v", runs, err)
		}
	})
}

func TestBadUpdateChangesNothing(t *testing.T) {
	g := rig.Guard(t, standard())
	p := standard()
	p.Name, p.Timeout.Total, p.Breaker.FailureRate = "other", time.Second, 50
	p.Limit = policy.Limit{Concurrency: -1, Burst: 2}
	p.Schedule = []policy.Period{{From: "25:00", Zone: "London", Days: []time.Weekday{9}, Retry: &policy.Retry{Attempts: -1}}}
	err := g.Update(p)
	for _, field := range []string{
		"Name", "Breaker.FailureRate", "Limit.Concurrency", "Limit.Burst",
		"Schedule[0].From", "Schedule[0].Zone", "Schedule[0].Days", "Schedule[0].Retry.Attempts",
	} {
		if err == nil || !strings.Contains(err.Error(), field+" must") {
			t.Errorf("%s is not named in: %v", field, err)
		}
	}
	if !reflect.DeepEqual(g.Policy(), standard()) {
		t.Errorf("the policy is now %+v", g.Policy())
	}
}

func TestGuardSharesNoMemoryWithItsPolicy(t *testing.T) {
	build := func() policy.Policy {
		return policy.Policy{Name: "db", Retry: policy.Retry{Waits: []time.Duration{1}}, Schedule: []policy.Period{
			{Days: []time.Weekday{time.Monday}, Retry: &policy.Retry{Waits: []time.Duration{1}}},
		}}
	}
	given := build()
	g := rig.Guard(t, given)
	for _, p := range []policy.Policy{given, g.Policy()} {
		p.Retry.Waits[0], p.Schedule[0].Days[0], p.Schedule[0].Retry.Waits[0], p.Schedule[0].From = 2, 2, 2, "x"
	}
	if !reflect.DeepEqual(g.Policy(), build()) {
		t.Errorf("the policy is now %+v", g.Policy())
	}
}

func TestUpdateUnderLoad(t *testing.T) {
	g := rig.Guard(t, standard())
	var wg sync.WaitGroup
	wg.Go(func() {
		for i := range 300 {
			p := standard()
			p.Limit.Concurrency, p.Breaker.Probes = i%3, i%4
			if err := g.Update(p); err != nil {
				t.Error(err)
			}
		}
	})
	testkit.Spread(5000, 16, func() { _ = call(t.Context(), g, nil) })
	wg.Wait()
	if s := g.Stats(); s.Successes != 5000 || s.Circuits[0].Limit.InFlight != 0 {
		t.Errorf("stats are %+v", s)
	}
}

// timeAllowed returns the total timeout that a call gets now.
func timeAllowed(t *testing.T, g *policy.Guard) time.Duration {
	allowed, _ := policy.Do(t.Context(), g, func(ctx context.Context) (time.Duration, error) {
		deadline, _ := ctx.Deadline()
		return time.Until(deadline), nil
	})
	return allowed
}

func TestScheduleFollowsTheWallClock(t *testing.T) {
	const usual, night, sunday = 30 * time.Second, 5 * time.Second, 9 * time.Second
	p := standard()
	p.Schedule = []policy.Period{
		{From: "22:00", To: "06:00", Zone: "Europe/London", Days: []time.Weekday{time.Saturday}, Timeout: &policy.Timeout{Total: night}},
		{Days: []time.Weekday{time.Sunday}, Timeout: &policy.Timeout{Total: sunday}},
	}
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, p)
		for _, test := range []struct {
			utc  string
			want time.Duration
		}{
			{"2027-03-26 23:00:00", usual}, // Friday night
			{"2027-03-27 05:00:00", usual}, // Saturday, but the night began on Friday
			{"2027-03-27 21:59:59", usual},
			{"2027-03-27 22:00:00", night},
			{"2027-03-28 04:59:59", night}, // the clocks have gone forward
			{"2027-03-28 05:00:00", sunday},
			{"2027-03-29 00:00:00", usual},
			{"2027-10-30 21:00:00", night}, // summer time
			{"2027-10-31 05:59:59", night}, // the clocks have gone back
			{"2027-10-31 06:00:00", sunday},
		} {
			at, err := time.Parse(time.DateTime, test.utc)
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Until(at))
			if got := timeAllowed(t, g); got != test.want {
				t.Errorf("at %s UTC a call has %v, want %v", test.utc, got, test.want)
			}
		}
	})
}
