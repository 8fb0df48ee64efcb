package redisstore_test

import (
	"context"
	"strings"
	"testing"
	"time"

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
	equal(t, "admitted before", a.play("s")+b.play("s"), 2)

	begin()
	equal(t, "healthy calls admitted", a.play("sssss")+b.play("sssss"), 10)
	equal(t, "admitted by a dead vendor's circuit", a.playOn("dead", "fffffff")+b.playOn("dead", "f"), 6)
	eventually(t, "the other guard is degraded", siblingIs(policy.Degraded))
	awaitSharing(policy.Degraded, a, b)
	a.ForceOpen("manual")
	equal(t, "admitted when forced", a.playOn("manual", "s"), 0)

	end()
	awaitSharing(policy.Shared, a, b)
	eventually(t, "the other guard shares", siblingIs(policy.Shared))
	eventually(t, "the setting made in the outage arrives", func() bool { return b.circuit("manual").Forced })
	equal(t, "admitted before the fleet opens", a.playOn("next", "fff")+b.playOn("next", "ff"), 5)
	equal(t, "admitted by a new instance", f.join().playOn("next", "s"), 0)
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
	equal(t, "admitted", in.play("sffffff"), 5)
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
		equal(t, name+": admitted after a good probe", halfOpen.play("ss"), 2)
		equal(t, name+": admitted while open", open.play("s"), 0)
	}
}

func TestTheLatestManualSettingOutlivesAnOlderCopy(t *testing.T) {
	const key = "holdfast:v1:{vendor}:forces"
	f, s := newFleet(t, rateRule)
	in := f.join(brisk)
	in.ForceOpen()
	older := s.client.HGetAll(context.Background(), key).Val()
	in.Release()
	must(t, s.client.HSet(context.Background(), key, older).Err())
	eventually(t, "the release is put back", func() bool { return s.field(key, "all") == "released" })
	in.logged("circuit opened", 0)
}

func TestAManualChangeAfterAFlushKeepsTheOthers(t *testing.T) {
	f, s := newFleet(t, rateRule)
	in := f.join(noPolls)
	in.ForceOpen("a")
	s.do("flushall")
	in.ForceOpen("b")
	other := f.join()
	equal(t, "admitted", other.playOn("a", "s")+other.playOn("b", "s"), 0)
}

func TestRedisIsFlushed(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 2, brisk)
	all[0].ForceClosed("")
	all[0].Release("")
	all[0].ForceOpen("manual")
	eventually(t, "the other instance hears", func() bool { return all[1].circuit("manual").Forced })
	// The instances now know of stamps later than any that Redis will give.
	f.elapse(-time.Hour)
	s.do("flushall")
	if s.mini == nil {
		s.do("script", "flush")
	}
	eventually(t, "the manual setting is put back", func() bool {
		return s.field("holdfast:v1:{vendor}:forces", "circuit:manual") == "open"
	})
	equal(t, "admitted when forced", f.join().playOn("manual", "s"), 0)
	trip(all[0], all[1])
	awaitCircuit := func(state policy.State) {
		for _, in := range all {
			eventually(t, "the circuit is "+string(state), func() bool { return in.circuit("").State == state })
		}
	}
	awaitCircuit(policy.Open)
	f.elapse(61 * time.Second)
	equal(t, "probes", f.oneCallEach("s"), 1)
	awaitCircuit(policy.Closed)
	all[0].logged(warning, 0)
}
