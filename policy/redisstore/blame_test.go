package redisstore_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

// These tests are about when the fleet must not open, or stay open.

func (s *server) fleetIsOpen() bool { return s.field(circuitKey, "ends") != "0" }

func TestAQuietFleetStaysClosedWhenAFewFail(t *testing.T) {
	needRedis(t)
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 200, noPolls)
	for _, in := range all {
		in.play("s")
	}
	f.elapse(6 * time.Minute)
	for _, script := range []string{"s", "f"} {
		for i, in := range all {
			if (i%20 == 0) == (script == "f") {
				testkit.Equal(t, "admitted", in.play(script), 1)
			}
		}
	}
	testkit.Equal(t, "the fleet is open", s.fleetIsOpen(), false)
}

func TestFastFailuresDoNotOutvoteCallsUnderWay(t *testing.T) {
	for _, rule := range []policy.Breaker{rateRule, {Consecutive: 5}} {
		f, s := newFleet(t, rule)
		var ends []func(rune)
		for _, in := range f.warm(s, 10, noPolls) {
			ends = append(ends, hold(t, in.Guard), hold(t, in.Guard), hold(t, in.Guard))
		}
		testkit.Equal(t, "admitted amid the calls", f.oneCallEach("ffffffn"), 7)
		for _, end := range ends {
			end('f')
		}
		testkit.Equal(t, "admitted once those have failed too", f.oneCallEach("n"), 0)
	}
}

func TestWithoutNoticesHalfOfTheSuccessesAreStored(t *testing.T) {
	needRedis(t)
	f, s := newFleet(t, rateRule)
	s.do("acl", "setuser", "default", "resetchannels")
	in := f.join(noPolls)
	in.play("n")
	in.logged("the ACL forbids the channel", 1)
	in.play(strings.Repeat("s", 1000))
	testkit.Await(t, "half are stored", func() bool { return storedCalls(s) >= 500 })
}

func TestOneBrokenInstanceOpensOnlyItsOwnCircuit(t *testing.T) {
	inARow := rateRule
	inARow.Consecutive = 5
	for _, rule := range []policy.Breaker{inARow, alertRule} {
		f, s := newFleet(t, rule)
		all := f.warm(s, 2)
		testkit.Equal(t, "admitted by the broken one", all[0].play("fffffff"), 5)
		testkit.Equal(t, "admitted by a new one", f.oneCallEach("n"), 1)
		testkit.Equal(t, "state of the other", all[1].Stats().State, policy.Closed)
		all[1].play("f")
		testkit.Equal(t, "admitted once two have failed", f.oneCallEach("n"), 0)
	}
}

func TestAStrayFailureDoesNotConfirmABrokenInstance(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 2)
	var ends []func(rune)
	for range 100 {
		ends = append(ends, hold(t, all[0].Guard))
	}
	for _, end := range ends {
		end('f')
	}
	testkit.Equal(t, "admitted by the healthy one", all[1].play("ssssfs"), 6)
	testkit.Equal(t, "the fleet is open", s.fleetIsOpen(), false)
}

// catchUp makes a round trip, after which the instance knows of every change so far.
func (in *instance) catchUp() { in.Release("unused") }

// endPeriod moves the store past the open period, and has the instances read it afresh.
func (f *fleet) endPeriod(s *server, all ...*instance) {
	f.elapse(61 * time.Second)
	for _, in := range all {
		in.catchUp()
	}
	testkit.Await(f.t, "the period ends", func() bool {
		s.do("publish", "holdfast:v1:changes", "test vendor ")
		return !slices.ContainsFunc(all, func(in *instance) bool { return in.Stats().State != policy.HalfOpen })
	})
}

func TestBrokenInstancesDoNotTakeEveryProbe(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 3, noPolls)
	a, b, healthy := all[0], all[1], all[2]
	trip(a, b)
	f.endPeriod(s, all...)
	testkit.Equal(t, "probes by the broken ones", a.play("fff")+b.play("fff"), 1)
	healthy.catchUp()
	testkit.Equal(t, "admitted by the healthy one", healthy.play("sss"), 3)

	awaitState(policy.Closed, all...)
	testkit.Equal(t, "admitted by the broken ones afterwards", a.play("fffffff")+b.play("fffffff"), 10)
	testkit.Equal(t, "admitted by the healthy one afterwards", healthy.play("sss"), 3)
}

func TestAHangingProbeDoesNotKeepOutTheSpared(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 3, noPolls)
	trip(all[0], all[1])
	f.endPeriod(s, all...)
	all[0].play("f")
	f.endPeriod(s, all...)
	testkit.Equal(t, "the broken one probes again", hold(t, all[0].Guard) != nil, true)
	all[2].catchUp()
	testkit.Equal(t, "admitted by the healthy one", all[2].play("ss"), 2)
}

func TestAnInstanceThatOnceFailedAProbeGetsAnother(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 3, noPolls)
	a, b, healthy := all[0], all[1], all[2]
	f.oneCallEach("fffff")
	f.endPeriod(s, all...)
	testkit.Equal(t, "probes while the vendor is down", healthy.play("f"), 1)
	for range 4 {
		f.endPeriod(s, all...)
		a.play("f")
		b.play("f")
		if healthy.catchUp(); healthy.play("s") == 1 {
			return
		}
	}
	t.Error("the healthy instance never probed")
}

func TestADeadVendorGetsFewProbes(t *testing.T) {
	t.Parallel()
	const periods = 12
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 20, noPolls)
	for _, in := range all[:5] {
		in.play("f")
	}
	random, probes := rand.New(rand.NewPCG(1, 1)), make([]int, periods)
	total := 0
	for period := range probes {
		f.endPeriod(s, all...)
		for _, i := range random.Perm(len(all)) {
			probes[period] += all[i].play("ff")
		}
		total += probes[period]
	}
	t.Log("probes in each period:", probes)
	if probes[0] != 1 || total > 3*periods {
		t.Errorf("probes in each period: %v", probes)
	}
}

func TestAStricterRuleOpensOnlyItsOwnInstances(t *testing.T) {
	for _, strict := range []policy.Breaker{
		{FailureRate: 0.1, MinCalls: 2}, {Consecutive: 2}, {Alert: true, Consecutive: 2}, {FailureRate: 0.5, MinCalls: 2, Window: time.Minute},
	} {
		f, s := newFleet(t, rateRule)
		usual := f.warm(s, 1, brisk)[0]
		usual.play("s")
		f.policy.Breaker = strict
		canaries := f.warm(s, 2, brisk)
		canaries[0].play("f")
		canaries[1].play("f")
		testkit.Equal(t, "admitted by a canary", canaries[0].play("fs"), 1)
		testkit.Equal(t, "admitted by the other instance", usual.play("sss"), 3)
	}
}

func TestARuleThatIsChangedEverywhereAppliesAtOnce(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 2, noPolls)
	f.policy.Breaker = policy.Breaker{Consecutive: 2}
	for _, in := range all {
		in.play("s")
		testkit.Must(t, in.Update(f.policy))
	}
	all[0].play("f")
	all[1].play("f")
	testkit.Equal(t, "admitted under the new rule", f.oneCallEach("s"), 0)
}
