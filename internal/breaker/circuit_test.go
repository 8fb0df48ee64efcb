package breaker_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

var (
	success = breaker.Result{Outcome: breaker.Success, Confirmed: true}
	failure = breaker.Result{Outcome: breaker.Failure, Cause: "down"}
	neither = breaker.Result{Outcome: breaker.Neither}
)

// A subject is a circuit with its rule, and the changes that it has announced.
type subject struct {
	*breaker.Circuit
	t       *testing.T
	rule    *breaker.Rule
	changes []string
	wait    func()
}

func run(t *testing.T, test func(*subject)) {
	synctest.Test(t, func(t *testing.T) {
		s := &subject{t: t, rule: &breaker.Rule{
			FailureRate: 0.5, MinCalls: 4, Probes: 1, Window: time.Minute, Reset: time.Minute, Lease: 10 * time.Second,
		}}
		s.Circuit = breaker.NewCircuit(breaker.Released, func(c breaker.Change) func() {
			if c.EndMoved {
				c.Cause = "until " + c.Until.Sub(c.Time).String()
			}
			s.changes = append(s.changes, fmt.Sprintf("%v>%v %s", c.From, c.To, c.Cause))
			return s.wait
		})
		test(s)
	})
}

func (s *subject) admit(want bool) breaker.Admission {
	s.t.Helper()
	a, ok := s.Admit(s.t.Context(), time.Now(), s.rule)
	if ok != want {
		s.t.Fatalf("admitted: got %v, want %v", ok, want)
	}
	return a
}

func (s *subject) settle(a breaker.Admission, r breaker.Result) {
	s.Settle(s.t.Context(), time.Now(), s.rule, a, r)
}

func (s *subject) calls(results ...breaker.Result) {
	s.t.Helper()
	for _, r := range results {
		s.settle(s.admit(true), r)
	}
}

// halfOpen opens the circuit, and waits until the period is over.
func (s *subject) halfOpen() {
	s.Open(time.Now(), s.rule, "told to")
	time.Sleep(s.rule.Reset)
	s.Status(time.Now(), s.rule)
	s.changes = nil
}

func (s *subject) announced(want ...string) {
	s.t.Helper()
	if !slices.Equal(s.changes, want) {
		s.t.Errorf("changes: got %q, want %q", s.changes, want)
	}
	s.changes = nil
}

func TestOpensProbesAndCloses(t *testing.T) {
	run(t, func(s *subject) {
		s.calls(success, failure, neither, success)
		s.announced()
		s.calls(failure)
		s.announced("CLOSED>OPEN down")
		s.admit(false)
		time.Sleep(time.Minute)
		s.calls(failure)
		s.announced("OPEN>HALF_OPEN open period ended", "HALF_OPEN>OPEN probe failed: down")
		time.Sleep(time.Minute)
		s.calls(neither, success)
		s.announced("OPEN>HALF_OPEN open period ended", "HALF_OPEN>CLOSED a call succeeded")
	})
}

func TestOldOutcomesLeaveTheWindow(t *testing.T) {
	run(t, func(s *subject) {
		s.calls(failure, failure, failure)
		time.Sleep(time.Minute)
		s.calls(failure, failure, failure)
		s.announced()
	})
}

func TestCallsUnderWayCountAgainstTheRate(t *testing.T) {
	run(t, func(s *subject) {
		amid := failure
		amid.Facts.UnderWay = 5
		s.calls(amid, amid, amid, amid)
		s.announced()
		s.calls(amid)
		s.announced("CLOSED>OPEN down")
	})
}

func TestARuleWithFewerProbesEndsATrial(t *testing.T) {
	run(t, func(s *subject) {
		s.rule.Probes = 3
		s.halfOpen()
		s.calls(success, success)
		s.rule.Probes = 1
		s.calls(success)
		s.announced("HALF_OPEN>CLOSED a call succeeded")
	})
}

func TestAPeriodThatIsAlreadyOverAdmitsAProbeAtOnce(t *testing.T) {
	run(t, func(s *subject) {
		now, l := time.Now(), s.Lock()
		l.Follow(now, s.rule, breaker.Period{Since: now.Add(-time.Minute), Until: now, Cause: "elsewhere"})
		l.Unlock()
		s.calls(success)
		s.announced("CLOSED>HALF_OPEN elsewhere", "HALF_OPEN>CLOSED a call succeeded")
	})
}

func TestEveryProbeMustSucceed(t *testing.T) {
	run(t, func(s *subject) {
		s.rule.Probes = 2
		s.halfOpen()
		first, second := s.admit(true), s.admit(true)
		s.settle(first, success)
		s.admit(false)
		s.settle(second, success)
		s.announced("HALF_OPEN>CLOSED a call succeeded")
	})
}

func TestASilentProbeLosesItsPlaceButStillCounts(t *testing.T) {
	run(t, func(s *subject) {
		s.halfOpen()
		silent := s.admit(true)
		s.admit(false)
		time.Sleep(s.rule.Lease)
		next := s.admit(true)
		s.settle(silent, success)
		s.settle(next, failure)
		s.announced("HALF_OPEN>CLOSED a call succeeded")
	})
}

func TestCallsFromBeforeAFreshStartDoNotCount(t *testing.T) {
	run(t, func(s *subject) {
		old := s.admit(true)
		s.Force(time.Now(), s.rule, breaker.Released)
		s.calls(failure, failure, failure)
		s.settle(old, failure)
		s.announced()
	})
}

func TestManualSettingsOverrideTheRuleAndTheOwner(t *testing.T) {
	run(t, func(s *subject) {
		s.Force(time.Now(), s.rule, breaker.ForcedOpen)
		time.Sleep(time.Hour)
		s.admit(false)
		s.Force(time.Now(), s.rule, breaker.ForcedClosed)
		s.calls(failure, failure, failure, failure)
		s.Open(time.Now(), s.rule, "told to")
		s.announced("CLOSED>OPEN forced open", "OPEN>CLOSED forced closed")
	})
}

func TestAShorterResetMovesTheEnd(t *testing.T) {
	run(t, func(s *subject) {
		s.Open(time.Now(), s.rule, "told to")
		s.Open(time.Now(), s.rule, "told again")
		s.rule.Reset = time.Second
		s.admit(false)
		s.announced("CLOSED>OPEN told to", "OPEN>OPEN until 1s")
	})
}

func TestTheAlertRuleClosesWithoutAProbe(t *testing.T) {
	run(t, func(s *subject) {
		*s.rule = breaker.Rule{Alert: true, Consecutive: 2, Probes: 1, Window: 5 * time.Minute}
		s.calls(failure)
		time.Sleep(4 * time.Minute)
		s.calls(failure)
		s.admit(false)
		time.Sleep(time.Minute)
		s.admit(true)
		s.announced("CLOSED>OPEN down", "OPEN>CLOSED open period ended")
	})
}

func TestListenersAreAwaitedOutsideTheLock(t *testing.T) {
	run(t, func(s *subject) {
		var seen []breaker.State
		s.wait = func() { seen = append(seen, s.LastStatus().State) }
		s.calls(failure, failure, failure, failure)
		s.Force(time.Now(), s.rule, breaker.Released)
		beforeSweep := len(seen)
		new(breaker.Sweep).Wait(s.Circuit)
		if beforeSweep != 1 || !slices.Equal(seen, []breaker.State{breaker.Open, breaker.Closed}) {
			s.t.Errorf("listeners saw %v, %d of them before the sweep", seen, beforeSweep)
		}
	})
}
