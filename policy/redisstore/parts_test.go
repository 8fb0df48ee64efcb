package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

func TestOneInstancesFailingTenantStopsNoOneElse(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 3, noPolls)
	testkit.Equal(t, "admitted on the broken instance", all[0].playAs("a", "sfffff"), 5)
	testkit.Equal(t, "a stray failure elsewhere", all[1].playAs("b", "f"), 1)
	testkit.Equal(t, "its other tenants", all[0].playAs("b", "s"), 1)
	testkit.Equal(t, "that tenant elsewhere", all[2].playAs("a", "s")+f.oneCallEachAs("a", "s"), 2)
}

func TestATenantThatFailsEverywhereIsShutOutAlone(t *testing.T) {
	f, s := newFleet(t, rateRule)
	all := f.warm(s, 3, noPolls)
	testkit.Equal(t, "admitted", f.oneCallEachAs("a", "fffffs"), 5)
	awaitState(policy.Open, all...)
	for _, in := range all {
		testkit.Equal(t, "the failing tenant", in.playAs("a", "s"), 0)
		testkit.Equal(t, "another", in.playAs("b", "sfs"), 3)
		in.logged("circuit opened", 1)
	}

	f.elapse(61 * time.Second)
	testkit.Equal(t, "probes that fail", f.oneCallEachAs("a", "fff"), 1)
	f.elapse(61 * time.Second)
	prober := f.join()
	_, err := policy.Do(policy.ContextWithTenant(t.Context(), "a"), prober.Guard, func(context.Context) (int, error) {
		testkit.Equal(t, "admitted during the probe", f.oneCallEachAs("a", "ss"), 0)
		return 0, nil
	})
	testkit.Must(t, err)
	awaitState(policy.Closed, all...)
	testkit.Equal(t, "admitted afterwards", all[0].playAs("a", "s")+f.oneCallEachAs("a", "s"), 2)
}

func TestARunOnOneTenantOpensItAmidOthersSuccesses(t *testing.T) {
	rule := rateRule
	rule.Consecutive = 6
	for script, want := range map[string]int{"fffffffff": 0, "ffffffsff": 1} {
		f, _ := newFleet(t, rule)
		for _, step := range script {
			testkit.Equal(t, "the healthy tenant", f.oneCallEachAs("b", "ss"), 2)
			f.oneCallEachAs("a", string(step))
		}
		testkit.Equal(t, "admitted after "+script, f.oneCallEachAs("a", "s"), want)
	}
}

func TestFailuresOfManyTenantsOpenTheCircuit(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	for _, tenant := range "abcde" {
		f.oneCallEachAs(string(tenant), "f")
	}
	testkit.Equal(t, "admitted for yet another", f.oneCallEachAs("z", "s"), 0)
}

func TestManualControlCoversParts(t *testing.T) {
	for _, control := range []func(*policy.Guard, ...string){(*policy.Guard).Release, (*policy.Guard).ForceClosed} {
		for _, keys := range [][]string{nil, {""}} {
			f, s := newFleet(t, rateRule)
			all := f.warm(s, 2, noPolls)
			f.oneCallEachAs("a", "fffff")
			awaitState(policy.Open, all...)
			control(all[0].Guard, keys...)
			testkit.Equal(t, "admitted at once", all[0].playAs("a", "s")+f.oneCallEachAs("a", "s"), 2)
			awaitState(policy.Closed, all...)
			testkit.Equal(t, "admitted elsewhere", all[1].playAs("a", "s"), 1)
		}
	}
}

func TestSlowCallsOpenTheFleet(t *testing.T) {
	rule := rateRule
	rule.Slow = time.Millisecond
	f, _ := newFleet(t, rule)
	for range 5 {
		_, err := policy.Do(t.Context(), f.join().Guard, func(ctx context.Context) (int, error) { return 0, testkit.Sleep(ctx, 2*rule.Slow) })
		testkit.Must(t, err)
	}
	testkit.Equal(t, "admitted", f.oneCallEach("s"), 0)
}

func TestRedisHoldsNoCredential(t *testing.T) {
	const secret = "hunter2"
	f, s := newFleet(t, rateRule)
	f.oneCallEachAs(secret, "fffffs")
	var dump strings.Builder
	for _, key := range s.client.Keys(t.Context(), "*").Val() {
		fmt.Fprintln(&dump, key, s.client.HGetAll(t.Context(), key).Val())
	}
	sum := outage.Hash(0, secret)
	for text, want := range map[string]bool{secret: false, fmt.Sprintf("%x", sum): false, fmt.Sprintf("%x", outage.Conceal(sum)): true} {
		testkit.Equal(t, "Redis holds "+text, strings.Contains(dump.String(), text), want)
	}
}
