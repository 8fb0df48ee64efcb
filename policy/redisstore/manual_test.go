package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

const forcesKey = "holdfast:v1:{vendor}:forces"

func TestTheLaterSettingWinsWhicheverArrivesFirst(t *testing.T) {
	t.Parallel()
	one := []string{"a"}
	for _, c := range []struct {
		released, opened []string
		admitted         string // on a and b
	}{{nil, nil, "0 0"}, {one, one, "0 1"}, {nil, one, "0 1"}, {one, nil, "0 0"}} {
		f, _ := newFleet(t, rateRule)
		cutOff, operator := f.join(brisk), f.join(brisk)
		cutOff.sever()
		cutOff.Release(c.released...)
		time.Sleep(200 * time.Millisecond) // more than a request takes on its way
		operator.ForceOpen(c.opened...)
		cutOff.mend()
		for _, in := range []*instance{cutOff, operator, f.join()} {
			testkit.Equal(t, fmt.Sprint("admitted in case ", c), fmt.Sprint(in.playOn("a", "n"), in.playOn("b", "n")), c.admitted)
		}
	}
}

func TestASettingThatIsHeldUpOnItsWayKeepsItsDate(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t, rateRule)
	slow, operator := f.warm(s, 1, noPolls, redisstore.WithTimeout(300*time.Millisecond))[0], f.join()
	operator.Stats()
	slow.tap.delay.Store(int64(time.Second))
	slow.Release()
	operator.ForceOpen()
	testkit.Await(t, "the slow instance has heard back", func() bool { return slow.Stats().State == policy.Open })
	testkit.Equal(t, "admitted", f.oneCallEach("s"), 0)
}

func TestSettingsAreObeyedWhileRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	needRedis(t)
	for cause, refuse := range map[string]string{
		"out of memory":       "config|set|maxmemory|1",
		"too few replicas":    "config|set|min-replicas-to-write|1",
		"read-only replica":   "replicaof|127.0.0.1|" + freePort(t),
		"the ACL forbids SET": "acl|setuser|default|-@write",
	} {
		t.Run(cause, func(t *testing.T) {
			f, s := newFleet(t, rateRule)
			cutOff := f.join(brisk)
			cutOff.sever()
			cutOff.Release("manual")
			time.Sleep(200 * time.Millisecond)
			f.oneCallEach("fffff")
			f.join().ForceOpen("manual")
			s.command(refuse)

			in := f.join(brisk)
			testkit.Equal(t, "admitted when forced", in.playOn("manual", "s"), 0)
			testkit.Equal(t, "admitted when open", in.play("s"), 0)
			testkit.Equal(t, "admitted otherwise", in.playOn("other", "sf"), 2)
			in.logged(cause, 1)
			testkit.Equal(t, "admitted when forced and degraded", in.playOn("manual", "s"), 0)

			cutOff.tap.severed.Store(false)
			testkit.Await(t, "a degraded instance obeys", func() bool { return cutOff.playOn("manual", "n") == 0 })
		})
	}
}

func TestASettingIsNotEvicted(t *testing.T) {
	needRedis(t)
	f, s := newFleet(t, rateRule)
	operator := f.join()
	operator.ForceOpen()
	operator.exit()
	s.command("config|set|maxmemory-policy|volatile-lru|maxmemory|1")
	testkit.Await(t, "all that can expire is evicted", func() bool { return s.do("dbsize") == int64(1) })
	s.command("config|set|maxmemory|0")
	testkit.Equal(t, "admitted", f.oneCallEach("s"), 0)
}

func TestASettingOutlivesAnEmptyRestart(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t, rateRule)
	f.join(brisk).ForceOpen()
	s.stop()
	s.start()
	testkit.Await(t, "the setting is put back", func() bool { return strings.HasPrefix(s.field(forcesKey, "all"), "open:") })
	testkit.Equal(t, "admitted", f.oneCallEach("s"), 0)
}
