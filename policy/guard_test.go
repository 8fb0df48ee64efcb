package policy_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

func TestManualControl(t *testing.T) {
	for name, breaker := range map[string]policy.Breaker{"breaker on": standard().Breaker, "breaker off": {}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := standard()
				p.Breaker = breaker
				g := rig.Guard(t, p)
				a, b := policy.ContextWithCircuit(t.Context(), "a"), policy.ContextWithCircuit(t.Context(), "b")

				g.ForceOpen("a")
				time.Sleep(time.Hour)
				if !errors.Is(call(a, g, nil), policy.ErrOpen) || call(b, g, nil) != nil || !g.Stats().Circuits[0].Forced {
					t.Error("want a refused and b admitted")
				}
				g.ForceOpen()
				if !errors.Is(call(b, g, nil), policy.ErrOpen) || !errors.Is(call(t.Context(), g, nil), policy.ErrOpen) {
					t.Error("want old and new circuits refused")
				}
				g.ForceClosed()
				repeatCall(a, g, 50, errDown)
				rig.WantState(t, g, policy.Closed)
				g.Release()
				repeatCall(a, g, 4, errDown)
				rig.WantState(t, g, policy.Closed)
				repeatCall(a, g, 1, errDown)
				if open := g.Stats().State == policy.Open; open != (breaker != policy.Breaker{}) {
					t.Errorf("after the release, five failures left it %s", g.Stats().State)
				}
			})
		})
	}
}

func TestEvictionKeepsOpenCircuitsAndTheTotals(t *testing.T) {
	g := rig.Guard(t, standard())
	dead := policy.ContextWithCircuit(t.Context(), "dead")
	repeatCall(dead, g, 5, errDown)
	for i := range 20_000 {
		_ = call(policy.ContextWithCircuit(t.Context(), strconv.Itoa(i)), g, nil)
	}
	if s := g.Stats(); len(s.Circuits) > 4096 || s.Successes != 20_000 || !errors.Is(call(dead, g, nil), policy.ErrOpen) {
		t.Errorf("%d circuits, state %s, %+v", len(s.Circuits), s.State, s.Counters)
	}
}

func TestEvictionKeepsWhatAnOperatorHasForced(t *testing.T) {
	g := rig.Guard(t, standard())
	g.ForceOpen("stopped")
	g.ForceClosed("wanted")
	for i := range 10_000 {
		_ = call(policy.ContextWithCircuit(t.Context(), strconv.Itoa(i)), g, nil)
	}
	wanted := policy.ContextWithCircuit(t.Context(), "wanted")
	repeatCall(wanted, g, 5, errDown)
	testkit.Must(t, call(wanted, g, nil))
	if err := call(policy.ContextWithCircuit(t.Context(), "stopped"), g, nil); !errors.Is(err, policy.ErrOpen) {
		t.Errorf("the circuit that was forced open gave %v", err)
	}
}

func TestLongKeysAreShortenedAndStayApart(t *testing.T) {
	g := rig.Guard(t, standard())
	long := strings.Repeat("é", 1<<16)
	repeatCall(policy.ContextWithCircuit(t.Context(), long+"a"), g, 5, errDown)
	if err := call(policy.ContextWithCircuit(t.Context(), long+"b"), g, nil); err != nil {
		t.Error(err)
	}
	circuits := g.Stats().Circuits
	if len(circuits) != 2 || slices.ContainsFunc(circuits, func(c policy.CircuitStats) bool { return len(c.Key) > 260 }) {
		t.Errorf("got %d circuits, the first with a key of %d bytes", len(circuits), len(circuits[0].Key))
	}
}

func TestGuardCrossesSynctestBubbles(t *testing.T) {
	p := standard()
	p.Limit = policy.Limit{Concurrency: 1}
	g := rig.Guard(t, p)
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			repeatCall(t.Context(), g, 5, policy.Retryable(errDown))
			rig.WantState(t, g, policy.Open)
			time.Sleep(time.Hour)
			repeatCall(t.Context(), g, 1, nil)
			rig.WantState(t, g, policy.Closed)
		})
	}
}

func TestASlowListenerHoldsUpAVisitToAllCircuitsOnce(t *testing.T) {
	for name, visit := range map[string]func(*policy.Guard){
		"Stats":       func(g *policy.Guard) { g.Stats() },
		"ForceClosed": func(g *policy.Guard) { g.ForceClosed() },
	} {
		synctest.Test(t, func(t *testing.T) {
			g := rig.Guard(t, standard(), policy.WithListener(func(policy.Event) { time.Sleep(50 * time.Millisecond) }))
			for i := range 100 {
				repeatCall(policy.ContextWithCircuit(t.Context(), strconv.Itoa(i)), g, 5, errDown)
			}
			time.Sleep(time.Hour)
			began := time.Now()
			if visit(g); time.Since(began) != 50*time.Millisecond {
				t.Errorf("%s took %v", name, time.Since(began))
			}
			time.Sleep(time.Hour) // for the listener to finish
		})
	}
}
