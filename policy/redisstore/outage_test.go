package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

const (
	warning  = "store unavailable"
	recovery = "store recovered"
)

// survive checks the promises made for any outage.
func survive(t *testing.T, f *fleet, begin, end func(), opts ...redisstore.Option) {
	a, b := f.join(append(opts, brisk)...), f.join(append(opts, brisk)...)
	second := f.policy
	second.Name = "second"
	sibling := a.guard(second)
	siblingIs := func(sharing policy.Sharing) func() bool {
		return func() bool {
			play(context.Background(), sibling, "s")
			return sibling.Stats().Circuits[0].Sharing == sharing
		}
	}
	play(context.Background(), sibling, "s")
	testkit.Equal(t, "admitted before", a.play("s")+b.play("s"), 2)

	begin()
	testkit.Equal(t, "healthy calls admitted", a.play("sssss")+b.play("sssss"), 10)
	testkit.Equal(t, "admitted by a dead vendor's circuit", a.playOn("dead", "fffffff")+b.playOn("dead", "f"), 6)
	testkit.Await(t, "the other guard is degraded", siblingIs(policy.Degraded))
	awaitSharing(policy.Degraded, a, b)
	a.ForceOpen("manual")
	testkit.Equal(t, "admitted when forced", a.playOn("manual", "s"), 0)

	end()
	awaitSharing(policy.Shared, a, b)
	testkit.Await(t, "the other guard shares", siblingIs(policy.Shared))
	testkit.Await(t, "the setting made in the outage arrives", func() bool { return b.circuit("manual").Forced })
	testkit.Equal(t, "admitted before the fleet opens", a.playOn("next", "fff")+b.playOn("next", "ff"), 5)
	testkit.Equal(t, "admitted by a new instance", f.join().playOn("next", "s"), 0)
	for _, in := range []*instance{a, b} {
		in.logged(warning, 1)
		in.logged(recovery, 1)
	}
}

func TestRedisStopsAndRestarts(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t, rateRule)
	survive(t, f, s.stop, s.start)
}

func TestRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	needRedis(t)
	f, s := newFleet(t, rateRule)
	survive(t, f, func() { s.do("config", "set", "maxmemory", 1) }, func() { s.do("config", "set", "maxmemory", 0) })
}

func TestRedisIsDownFromTheStart(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t, rateRule)
	s.stop()
	in := f.join(brisk)
	testkit.Equal(t, "admitted", in.play("sffffff"), 5)
	in.logged(warning, 1)
	if log := in.log.String(); !strings.Contains(log, "level=WARN") || strings.Contains(log, s.addr) {
		t.Errorf("log: %s", log)
	}
	s.start()
	awaitSharing(policy.Shared, in)
}

func TestAnOpenPeriodRunsItsCourseWithoutRedis(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*server){
		"stopped": (*server).stop,
		"flushed": func(s *server) { s.do("flushall") },
	} {
		f, s := newFleet(t, rateRule)
		f.oneCallEach("fffff")
		open := f.join(brisk)
		open.play("s")
		f.elapse(61 * time.Second)
		halfOpen := f.join(brisk)
		end := hold(t, halfOpen.Guard)
		lose(s)
		end('s')
		testkit.Equal(t, name+": admitted after a good probe", halfOpen.play("ss"), 2)
		testkit.Equal(t, name+": admitted while open", open.play("s"), 0)
	}
}

func TestTheLatestManualSettingOutlivesAnOlderCopy(t *testing.T) {
	const key = "holdfast:v1:{vendor}:forces"
	f, s := newFleet(t, rateRule)
	in := f.join(brisk)
	in.ForceOpen()
	older := s.client.HGetAll(context.Background(), key).Val()
	in.Release()
	testkit.Must(t, s.client.HSet(context.Background(), key, older).Err())
	testkit.Await(t, "the release is put back", func() bool { return strings.HasPrefix(s.field(key, "all"), "released:") })
	in.loggedOpenings(0)
}

func TestAManualChangeAfterAFlushKeepsTheOthers(t *testing.T) {
	f, s := newFleet(t, rateRule)
	in := f.join(noPolls)
	in.ForceOpen("a")
	s.do("flushall")
	in.ForceOpen("b")
	other := f.join()
	testkit.Equal(t, "admitted", other.playOn("a", "s")+other.playOn("b", "s"), 0)
}

func TestLostSettingsAreMergedWithLaterOnes(t *testing.T) {
	for _, c := range []struct {
		later    func(*instance)
		admitted string // on a, b and c
	}{
		{func(in *instance) { in.ForceOpen("c") }, "0 0 0"},
		{func(in *instance) { in.Release("a") }, "1 0 1"},
		{func(in *instance) { in.Release() }, "1 1 1"},
	} {
		f, s := newFleet(t, rateRule)
		keeper := f.join(brisk)
		keeper.ForceOpen("a", "b")
		keeper.sever()
		s.do("flushall")
		c.later(f.join())
		keeper.mend()
		for _, in := range []*instance{keeper, f.join(brisk)} {
			testkit.Await(t, "the calls admitted are "+c.admitted, func() bool {
				return fmt.Sprint(in.playOn("a", "n"), in.playOn("b", "n"), in.playOn("c", "n")) == c.admitted
			})
		}
	}
}

func TestAnExceptionMadeInAnOutageIsKept(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	in := f.join(brisk)
	in.sever()
	in.ForceOpen()
	in.Release("eu")
	in.mend()
	testkit.Equal(t, "admitted on the exception", f.join().playOn("eu", "s"), 1)
	testkit.Equal(t, "admitted on another", f.join().playOn("us", "s"), 0)
}

// sever begins an outage for one instance, and mend ends it.
func (in *instance) sever() {
	in.tap.severed.Store(true)
	testkit.Await(in.t, "the instance is degraded", func() bool { return in.Stats().Sharing == policy.Degraded })
}

func (in *instance) mend() {
	in.tap.severed.Store(false)
	testkit.Await(in.t, "the instance shares", func() bool { return in.Stats().Sharing == policy.Shared })
}

func TestAnOutageAsAProbeEndsDoesNotLockTheFleet(t *testing.T) {
	for _, step := range "sfn" {
		for _, noticed := range []bool{true, false} {
			f, s := newFleet(t, rateRule)
			f.policy.Timeout.Total = time.Hour // and so the lease
			f.oneCallEach("fffff")
			f.elapse(61 * time.Second)
			in := f.join(brisk)
			end := hold(t, in.Guard)
			if in.tap.severed.Store(true); noticed {
				in.sever()
			}
			end(step)
			in.mend()
			testkit.Await(t, "the lease is free", func() bool { return s.field(circuitKey, "leases") == "" })
			testkit.Equal(t, "the fleet is closed after "+string(step), s.field(circuitKey, "ends") == "0", step == 's')
		}
	}
}

func TestARecoveryInAnOutageStands(t *testing.T) {
	for _, knew := range []bool{true, false} { // of the fleet's open period
		f, s := newFleet(t, rateRule)
		f.oneCallEach("fffff")
		f.elapse(61 * time.Second)
		in := f.join(brisk)
		if knew {
			in.play("n")
		}
		in.sever()
		testkit.Equal(t, "admitted in the outage", in.play("sss"), 3)
		in.mend()
		testkit.Await(t, "the fleet closes", func() bool { return s.field(circuitKey, "ends") == "0" })
		if !knew {
			in.logged("circuit half-open", 0)
		}
		testkit.Equal(t, "state", in.Stats().State, policy.Closed)
	}
}

func TestASuccessInAnOutageDoesNotEndAPeriodEarly(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	in := f.join(brisk)
	in.sever()
	f.oneCallEach("fffff")
	in.play("s")
	in.mend()
	awaitState(policy.Open, in)
}

func TestRedisIsFlushed(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 2, brisk)
	all[0].ForceClosed("")
	all[0].Release("")
	all[0].ForceOpen("manual")
	testkit.Await(t, "the other instance hears", func() bool { return all[1].circuit("manual").Forced })
	// The instances now know of stamps later than any that Redis will give.
	f.elapse(-time.Hour)
	s.do("flushall")
	s.do("script", "flush")
	testkit.Await(t, "the manual setting is put back", func() bool {
		return strings.HasPrefix(s.field("holdfast:v1:{vendor}:forces", "circuit:manual"), "open:")
	})
	testkit.Equal(t, "admitted when forced", f.join().playOn("manual", "s"), 0)
	trip(all[0], all[1])
	awaitCircuit := func(state policy.State) {
		for _, in := range all {
			testkit.Await(t, "the circuit is "+string(state), func() bool { return in.circuit("").State == state })
		}
	}
	awaitCircuit(policy.Open)
	f.elapse(61 * time.Second)
	testkit.Equal(t, "probes", f.oneCallEach("s"), 1)
	awaitCircuit(policy.Closed)
	all[0].logged(warning, 0)
}
