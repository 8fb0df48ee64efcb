package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

// The data here is what released versions wrote. It must stay readable as it is.
func TestVersion1DataIsRead(t *testing.T) {
	f, s := newFleet(t, rateRule)
	now := "1800000030000000"
	f.stopped.Store(&now)
	for _, command := range []string{
		"hset|holdfast:v1:{vendor}:circuit:open.example%3A8443|epoch|0|opened|1800000000000000|ends|1800000060000000|cause|status 503",
		"hset|holdfast:v1:{vendor}:circuit:probing|epoch|0|opened|1799999940000000|ends|1800000000000000|passed|0|prober||leases|K3J5:1800000031000000",
		"hset|holdfast:v1:{vendor}:circuit:failing|epoch|1799999000000000|ends|0|buckets|1799999990000000:2:1 1800000020000000:2:2" +
			"|run|2|run_start|1800000020000000|run_times|1800000020000000 1800000021000000" +
			"|failer|Q7ZD|failed|1800000021000000|other_failed|0|a_later_field|?",
		"hset|holdfast:v1:{vendor}:circuit:wiped|epoch|0|ends|1800000060000000",
		"zadd|holdfast:v1:{vendor}:changes|1800000000000000|open.example%3A8443",
	} {
		s.command(command)
	}
	in := f.join()
	testkit.Equal(t, "admitted when open", in.playOn("open.example:8443", "s"), 0)
	in.logged(`cause="status 503"`, 1)
	testkit.Equal(t, "admitted when probing", in.playOn("probing", "s"), 0)
	testkit.Equal(t, "state when probing", in.circuit("probing").State, policy.HalfOpen)
	testkit.Equal(t, "admitted when failing", in.playOn("failing", "fs"), 1)

	s.command("hset|holdfast:v1:{vendor}:forces|stamp|1800000001000000|wiped|1800000001000000|all|closed:1800000001000000" +
		"|circuit:a+b|open:1800000001000001|circuit:wiped|released:1800000001000002")
	in = f.join()
	testkit.Equal(t, "admitted when forced open", in.playOn("a b", "s"), 0)
	testkit.Equal(t, "admitted when forced closed", in.playOn("any", "fffffff"), 7)
	testkit.Equal(t, "admitted when wiped", in.playOn("wiped", "s"), 1)
	in.logged("unreadable", 0)
}

func (s *server) command(words string) {
	var args []any
	for word := range strings.SplitSeq(words, "|") {
		args = append(args, word)
	}
	s.do(args...)
}

func TestEveryKeyIsNamespacedAndExpiresOnceReleased(t *testing.T) {
	f, s := newFleet(t, rateRule)
	f.oneCallEach("fffff")
	in := f.join()
	in.playOn("healthy", "s")
	in.ForceOpen("manual")
	in.Release("manual")
	kinds := map[string]bool{}
	for _, key := range s.client.Keys(context.Background(), "*").Val() {
		rest, ok := strings.CutPrefix(key, "holdfast:v1:{vendor}:")
		if life := s.client.PTTL(context.Background(), key).Val(); !ok || life <= 0 || life > 7*24*time.Hour {
			t.Errorf("key %q lives for %v", key, life)
		}
		kind, _, _ := strings.Cut(rest, ":")
		kinds[kind] = true
	}
	testkit.Equal(t, "kinds of key", fmt.Sprint(kinds), "map[changes:true circuit:true forces:true receipt:true]")
}

func TestAnUnreadableValueIsReportedOnceAndIgnored(t *testing.T) {
	t.Parallel()
	const stem = "holdfast:v1:{vendor}:"
	f, s := newFleet(t, rateRule)
	damage := []string{
		"set|circuit:|junk", "rpush|circuit:|junk", "hset|circuit:|junk|junk", "set|forces|junk", "hset|forces|all|open:1",
		"hset|forces|stamp|1|all|ajar:1", "hset|forces|stamp|1|circuit:|open", "set|changes|junk", "zadd|changes|1e300|junk",
	}
	for _, field := range []string{
		"ends|soon", "ends|-1", "ends|nan", "ends|99999999999999999999", "run|1.5", "buckets|1:2", "buckets|1:2:3", "leases|x", "shares|1:x", "spared|x",
		"run_times|1 x", "well|x", "rules|x",
		"cause|" + strings.Repeat("x", 2000),
	} {
		damage = append(damage, "hset|circuit:|epoch|0|"+field)
	}
	for _, command := range damage {
		s.do("flushall")
		s.command(strings.Replace(command, "|", "|"+stem, 1))
		a := f.join()
		a.Stats() // so that it is the first to read
		b := f.join()
		trip(a, b)
		testkit.Equal(t, command+": admitted once open", f.oneCallEach("s"), 0)
		a.logged("level=WARN msg=\"unreadable value", 1)
		b.logged("unreadable", 0)
		a.logged(warning, 0)
		a.exit()
		b.exit()
	}
}
