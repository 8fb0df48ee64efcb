package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

// trip opens a rate rule's circuit for the fleet.
func trip(a, b *instance) {
	a.t.Helper()
	testkit.Equal(a.t, "calls admitted before the opening", a.play("fff")+b.play("ff"), 5)
}

func TestOpeningAndClosingArePushed(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 4, noPolls)
	trip(all[0], all[1])
	awaitState(policy.Open, all...)
	f.elapse(61 * time.Second)
	testkit.Equal(t, "probes", f.oneCallEach("s"), 1)
	awaitState(policy.Closed, all...)
	errorLines := 0
	for _, in := range all {
		in.logged("circuit recovered", 1)
		errorLines += in.log.Count("level=ERROR")
		in.loggedOpenings(1)
		testkit.Equal(t, "sharing", in.circuit("").Sharing, policy.Shared)
	}
	testkit.Equal(t, "errors in all the logs", errorLines, 1)
}

func TestPollsStandInForPushes(t *testing.T) {
	needRedis(t)
	f, s := newFleet(t, rateRule)
	s.do("acl", "setuser", "default", "resetchannels")
	idle := f.join(brisk)
	idle.play("n")
	testkit.Equal(t, "admitted", f.oneCallEach("fffffs"), 5)
	awaitState(policy.Open, idle)
	f.join().ForceClosed()
	awaitState(policy.Closed, idle)
	idle.logged("store unavailable", 0)
	idle.logged("the ACL forbids the channel", 1)
}

func TestOneOpeningIsReportedOnce(t *testing.T) {
	f, _ := newFleet(t, alertRule)
	in := f.join()
	f.oneCallEach("f")
	testkit.Equal(t, "admitted", in.play("ffffsss"), 4)
	testkit.Equal(t, "admitted elsewhere", f.oneCallEach("s"), 0)
	in.loggedOpenings(1)
	in.logged("refusing calls", 1)

	// Here the instance's own breaker opens first.
	f.policy.Name = "other"
	in = f.join()
	in.play("fffff")
	f.oneCallEach("f")
	testkit.Equal(t, "admitted after both", f.oneCallEach("s")+in.play("s"), 0)
	in.loggedOpenings(1)
}

func TestARecoveredInstanceWithdrawsItsFailures(t *testing.T) {
	rule := rateRule
	rule.Reset = time.Millisecond
	f, s := newFleet(t, rule)
	in := f.join()
	in.play("fffff")
	testkit.Await(t, "a probe", func() bool { return in.play("s") == 1 })
	f.oneCallEach("f")
	testkit.Equal(t, "end of the fleet's open period", s.field(circuitKey, "ends"), "0")
}

func TestANewInstanceLeavesThePeriodAsItIs(t *testing.T) {
	// Redis's clock stands to the instances' as theirs may to each other.
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		f, s := newFleet(t, rateRule)
		f.elapse(skew)
		before := time.Now()
		f.oneCallEach("fffff")
		ends := s.field(circuitKey, "ends")
		f.elapse(20 * time.Second)
		in := f.join()
		testkit.Equal(t, "admitted", in.play("s"), 0)
		if until := in.circuit("").Until.Add(-40 * time.Second); until.Before(before) || until.After(time.Now()) {
			t.Errorf("skew %v: the period ends %v off", skew, time.Until(until))
		}
		testkit.Equal(t, "end of the period", s.field(circuitKey, "ends"), ends)
	}
}

func TestTheFleetSendsOnlyItsProbes(t *testing.T) {
	for _, probes := range []int{1, 3} {
		rule := rateRule
		rule.Probes = probes
		f, s := newFleet(t, rule)
		f.oneCallEach("fffff")
		f.elapse(61 * time.Second)
		all := make([]*instance, 4)
		for i := range all {
			all[i] = f.join(noPolls)
		}
		var mu sync.Mutex
		var ends []func(rune)
		var next atomic.Int64
		testkit.Spread(200, 200, func() {
			if end := hold(t, all[next.Add(1)%4].Guard); end != nil {
				mu.Lock()
				defer mu.Unlock()
				ends = append(ends, end)
			}
		})
		testkit.Equal(t, "probes", len(ends), probes)
		testkit.Equal(t, "leases", len(strings.Fields(s.field(circuitKey, "leases"))), probes)
		for _, in := range all {
			before := in.tap.scripts.Load()
			testkit.Equal(t, "admitted during the probe", in.play(strings.Repeat("s", 100)), 0)
			// One to learn that the lease is taken, and one if the subscription is only now made.
			if asked := in.tap.scripts.Load() - before; asked > 2 {
				t.Errorf("100 refusals made %d round trips", asked)
			}
		}
		for _, end := range ends {
			end('s')
		}
		awaitState(policy.Closed, all...)
	}
}

func TestRoundTrips(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	in := f.join(noPolls)
	// The subscription adds one at some point.
	atMost := func(what string, limit int64, work func()) {
		t.Helper()
		before := in.tap.scripts.Load()
		work()
		if n := in.tap.scripts.Load() - before; n > limit+1 {
			t.Errorf("%s: %d round trips, want %d", what, n, limit)
		}
	}
	atMost("first calls", 1, func() { testkit.Spread(50, 50, func() { in.play("n") }) })
	atMost("healthy calls", 1, func() { testkit.Spread(5000, 8, func() { in.play("s") }) })
	in.playOn("dead", "fff")
	f.join().playOn("dead", "ff")
	awaitState(policy.Open, in)
	atMost("refusals", 0, func() { testkit.Equal(t, "admitted", in.playOn("dead", strings.Repeat("s", 1000)), 0) })
}

func storedCalls(s *server) (total int) {
	for bucket := range strings.FieldsSeq(s.field(circuitKey, "buckets")) {
		var start, calls, failures int
		_, err := fmt.Sscanf(bucket, "%d:%d:%d", &start, &calls, &failures)
		testkit.Must(s.t, err)
		total += calls
	}
	return total
}

func TestEveryOutcomeIsStoredOnce(t *testing.T) {
	f, s := newFleet(t, policy.Breaker{FailureRate: 1, MinCalls: 1000})
	polling, closing := f.join(brisk), f.join(noPolls)
	polling.tap.twice.Store(true)
	testkit.Spread(40, 8, func() { polling.play("ssfss") })
	testkit.Await(t, "a poll stores the successes", func() bool { return storedCalls(s) >= 200 })
	closing.play("ssssssssss")
	closing.store.Close()
	testkit.Equal(t, "calls stored", storedCalls(s), 210)
	testkit.Equal(t, "admitted after Close", closing.play("sf"), 2)
	testkit.Equal(t, "sharing after Close", closing.circuit("").Sharing, policy.Local)
}

func TestARepeatedClaimGetsTheSameLease(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	f.oneCallEach("fffff")
	f.elapse(61 * time.Second)
	in := f.join()
	in.tap.twice.Store(true)
	testkit.Equal(t, "admitted", in.play("ss"), 2)
}

func TestALongRunCollectsTheSuccessesThatOthersHold(t *testing.T) {
	f, s := newFleet(t, alertRule)
	healthy := f.warm(s, 1, noPolls)[0]
	healthy.play("ss")
	f.oneCallEach("ff")
	testkit.Await(t, "the held success is stored", func() bool { return storedCalls(s) == 4 })
}

func TestASuccessThatEndsARunIsStoredAtOnce(t *testing.T) {
	f, s := newFleet(t, alertRule)
	f.join(noPolls).play("sffs")
	testkit.Equal(t, "run", s.field(circuitKey, "run"), "0")
}

func TestAHeldSuccessEndsOnlyTheFailuresBeforeIt(t *testing.T) {
	for _, c := range []struct {
		minutes int // from the first of three failures, a minute apart, to the success
		run     string
	}{{-1, "3"}, {0, "2"}, {1, "1"}, {2, "0"}} {
		f, s := newFleet(t, alertRule)
		for range 3 {
			f.oneCallEach("f")
			f.elapse(time.Minute)
		}
		in := f.join()
		age := time.Duration(3-c.minutes)*time.Minute - time.Minute/2
		in.tap.successAge.Store(int64(age))
		in.play("s")
		testkit.Equal(t, fmt.Sprint("run with a success in minute ", c.minutes), s.field(circuitKey, "run"), c.run)
	}
}

func TestManualControlReachesTheFleet(t *testing.T) {
	f, s := newFleet(t, policy.Breaker{})
	all := f.warm(s, 2, noPolls)
	operator, other := all[0], all[1]

	operator.ForceOpen("eu")
	testkit.Await(t, "one circuit is forced", func() bool { return other.circuit("eu").Forced })
	testkit.Equal(t, "admitted on it", other.playOn("eu", "s")+f.join().playOn("eu", "s"), 0)
	testkit.Equal(t, "admitted on another", other.playOn("us", "s"), 1)

	operator.ForceOpen()
	testkit.Await(t, "all are forced", func() bool { return other.circuit("us").Forced })
	testkit.Equal(t, "admitted on a later circuit", other.playOn("new", "s")+f.join().playOn("newer", "s"), 0)
	testkit.Equal(t, "state of an unused instance", f.join().Stats().State, policy.Open)

	f.join().Release()
	awaitState(policy.Closed, all...)
	testkit.Equal(t, "admitted after release", operator.playOn("eu", "s"), 1)
}

func TestReleaseClosesRunningInstances(t *testing.T) {
	for _, keys := range [][]string{nil, {""}} {
		f, s := newFleet(t, rateRule)
		all := f.warm(s, 3, noPolls)
		testkit.Equal(t, "admitted by one that opens alone", all[2].play("ffffff"), 5)
		operator := f.join()
		operator.Release(keys...)
		awaitState(policy.Closed, all...)
		trip(all[2], operator) // the others may not have heard yet, and their failures count only once they have
		awaitState(policy.Open, all...)
		all[0].Release(keys...)
		testkit.Equal(t, "admitted at once", all[0].play("s"), 1)
		awaitState(policy.Closed, all...)
		all[0].loggedOpenings(1)
	}
}

func TestAShorterResetCutsTheFleetsPeriodShort(t *testing.T) {
	rule := rateRule
	rule.Reset = 10 * time.Hour
	f, s := newFleet(t, rule)
	all := f.warm(s, 2, noPolls)
	trip(all[0], all[1])
	awaitState(policy.Open, all...)
	f.policy.Breaker.Reset = time.Millisecond
	testkit.Must(t, all[0].Update(f.policy))
	testkit.Await(t, "a probe", func() bool { return all[0].play("s") == 1 })
	awaitState(policy.Closed, all...)
	all[0].loggedOpenings(1)
}

func TestAClockSetBackStartsThePeriodAgainAtWorst(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	f.oneCallEach("fffff")
	f.elapse(-time.Hour)
	testkit.Equal(t, "admitted", f.oneCallEach("s"), 0)
	f.elapse(61 * time.Second)
	testkit.Equal(t, "admitted a period later", f.oneCallEach("s"), 1)
}

func TestThrottledProbesLeaveTheOthersToTheirPolls(t *testing.T) {
	f, s := newFleet(t, rateRule)
	f.oneCallEach("fffff")
	f.elapse(61 * time.Second)
	prober, polling, idle := f.join(noPolls), f.join(brisk), f.warm(s, 1, noPolls)[0]
	before := idle.tap.scripts.Load()
	testkit.Equal(t, "probes", prober.play(strings.Repeat("n", 50)), 50)
	if reads := idle.tap.scripts.Load() - before; reads > 2 { // for the subscription
		t.Errorf("another instance made %d round trips", reads)
	}
	end := hold(t, prober.Guard)
	testkit.Equal(t, "admitted during a probe", polling.play("s"), 0)
	end('n')
	testkit.Await(t, "another instance probes", func() bool { return polling.play("s") == 1 })
}

func TestAnOlder2xxIsNotDatedByALaterAnswer(t *testing.T) {
	f, s := newFleet(t, alertRule)
	in := f.warm(s, 1, noPolls)[0]
	in.play("ss")
	// The circuit opens unannounced, after the 2xx that the instance holds.
	now := time.Now().Add(200 * time.Millisecond)
	testkit.Await(t, "the time comes", func() bool { return time.Now().After(now) })
	s.do("hset", circuitKey, "opened", now.UnixMicro(), "ends", now.Add(time.Minute).UnixMicro())
	in.play("x")
	in.store.Close()
	testkit.Equal(t, "admitted", f.oneCallEach("s"), 0)
}

func TestAListenerMayUseManualControl(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	in := f.join()
	var g atomic.Pointer[policy.Guard]
	g.Store(in.guard(f.policy, policy.WithListener(func(e policy.Event) {
		if e.Kind == policy.Opened && g.Load().Stats().State == policy.Open {
			g.Load().ForceClosed()
		}
	})))
	f.oneCallEach("fffff")
	play(context.Background(), g.Load(), "n")
	testkit.Await(t, "the fleet is forced closed", func() bool { return f.oneCallEach("f") == 1 })
}

func TestNamesCannotCollide(t *testing.T) {
	t.Parallel()
	f, _ := newFleet(t, policy.Breaker{Alert: true, Consecutive: 2})
	type place struct{ prefix, name, key string }
	places := []place{
		{"p", "a", ""}, {"q", "a", ""}, {"p:v1:", "a", ""}, {"p", "a", "b"}, {"p", "a}:circuit:b", ""}, {"p", "{}", "{}"},
		{"p", "a", "b c"}, {"p", "a", "b+c"}, {"p", "a", "b%20c"}, {"p", "a b", "c"}, {"p", "a", "\xff\x00\n"}, {"p", "a", "\xfe\x00\n"},
		{"p", "a", strings.Repeat("k", 5000)}, {"p", "a", strings.Repeat("k", 5001)},
	}
	for _, want := range []int{1, 1, 0} {
		for _, p := range places {
			f.policy.Name = p.name
			testkit.Equal(t, fmt.Sprintf("admitted at %.20q", p), f.join(redisstore.WithPrefix(p.prefix)).playOn(p.key, "f"), want)
		}
	}
}
