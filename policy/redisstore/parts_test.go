package redisstore_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestAFailingTenantStopsNoOneElse(t *testing.T) {
	for _, before := range []string{"b", "ab", "ba"} {
		f, s := newFleet(t, rateRule)
		all := f.warm(s, 3, noPolls)
		for _, tenant := range before {
			f.oneCallEachAs(string(tenant), "s")
		}
		for _, in := range all {
			testkit.Equal(t, "admitted for the failing tenant", in.playAs("a", "fffffs"), 5)
		}
		testkit.Equal(t, "admitted for another", all[0].playAs("b", "s")+f.oneCallEachAs("b", "s"), 2)
	}
}

func TestSuccessesOfSeveralKindsInOneBatchAreAllRemembered(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	in := f.join(noPolls)
	for _, tenant := range "aaba" {
		in.playAs(string(tenant), "s")
	}
	in.store.Close()
	testkit.Equal(t, "admitted", f.oneCallEachAs("a", "ffffffff")+f.oneCallEachAs("b", "s"), 9)
}

func TestAFleetThatSendsOneKindOfRequestOpensAsOne(t *testing.T) {
	f, _ := newFleet(t, rateRule)
	f.oneCallEachAs("b", "s")
	f.elapse(rateRule.Window)
	testkit.Equal(t, "admitted", f.oneCallEachAs("a", "sssfffs"), 6)
}

func TestADeadRouteStopsNoOtherInTheFleet(t *testing.T) {
	s := newService(t, presets.Twilio())
	testkit.Must(t, s.start().call("POST /v1/calls"))
	s.answer(holdfasttest.Status(http.StatusInternalServerError))
	for range 8 {
		testkit.Equal(t, "failed", s.start().call("POST /v1/messages") != nil, true)
	}
	s.answer(holdfasttest.Status(http.StatusOK))
	testkit.Must(t, s.start().call("POST /v1/calls"))
}

func TestARefusedCredentialStopsNoOtherInTheFleet(t *testing.T) {
	s := newService(t, presets.Twilio())
	s.answer(holdfasttest.Status(http.StatusUnauthorized))
	for range 8 {
		testkit.Equal(t, "failed", s.start().call("POST /v1/messages a") != nil, true)
	}
	s.answer(holdfasttest.Status(http.StatusOK))
	testkit.Must(t, s.start().call("POST /v1/messages b"))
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
			f.oneCallEachAs("b", "s")
			for _, in := range all {
				testkit.Equal(t, "admitted before", in.playAs("a", "fffffs"), 5)
			}
			control(all[0].Guard, keys...)
			testkit.Equal(t, "admitted at once", all[0].playAs("a", "s")+f.oneCallEachAs("a", "s"), 2)
			testkit.Await(t, "admitted elsewhere", func() bool { return all[1].playAs("a", "s") == 1 })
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
	f.oneCallEachAs(secret, "sf")
	var dump strings.Builder
	for _, key := range s.client.Keys(t.Context(), "*").Val() {
		fmt.Fprintln(&dump, key, s.client.HGetAll(t.Context(), key).Val())
	}
	sum := outage.Hash(0, secret)
	for _, text := range []string{secret, fmt.Sprintf("%x", sum), fmt.Sprint(sum)} {
		testkit.Equal(t, "Redis holds "+text, strings.Contains(dump.String(), text), false)
	}
}

// users returns a request for another user each time.
func users() func() string {
	var n atomic.Int64
	return func() string { return fmt.Sprint("POST /v1/users/", n.Add(1)) }
}

func TestAnOutageOfAllThatWasInUseOpensTheFleet(t *testing.T) {
	t.Parallel()
	cfg := presets.Twilio()
	cfg.Retry.Hold = 2 * time.Second
	s, requests := newService(t, cfg), []string{"GET /v1/messages", "GET /v1/calls", "GET /v1/users"}
	all := s.startWarm(4)
	for _, request := range requests {
		testkit.Must(t, all[1].call(request))
	}
	s.answer(holdfasttest.Status(http.StatusServiceUnavailable))
	late := after(15 * time.Second)
	traffic(all[1:], func() bool { return all[0].Stats().State == policy.Open || late() }, requests...)
	testkit.Equal(t, "state of the idle instance", all[0].Stats().State, policy.Open)
}

func TestFailuresOfManyItemsOnManyInstancesOpenTheFleetUnlessAnotherRouteIsWell(t *testing.T) {
	for other, want := range map[string]int64{"POST /v1/users/me": 5, "POST /v1/messages/1": 10} {
		s, next := newService(t, rig.NoHold(presets.Twilio())), users()
		for _, request := range []string{next(), other, next(), next()} {
			testkit.Must(t, s.start().call(request))
		}
		s.answer(holdfasttest.Status(http.StatusInternalServerError))
		s.requests.Store(0)
		for range 10 {
			_ = s.start().call(next())
		}
		testkit.Equal(t, "requests after "+other, s.requests.Load(), want)
	}
}

func TestAHealthyCallIsNotAskedForItsSubject(t *testing.T) {
	var asked atomic.Int64
	cfg := presets.Twilio()
	cfg.Rules.Subject = func(*http.Request, []byte) string { return fmt.Sprint("model ", asked.Add(1)%2) }
	s := newService(t, cfg)
	testkit.Must(t, s.start().call("POST /v1/messages"))
	testkit.Equal(t, "times asked", asked.Load(), 0)

	s.answer(holdfasttest.Status(http.StatusInternalServerError))
	for range 8 {
		_ = s.start().call("POST /v1/messages")
	}
	s.answer(holdfasttest.Status(http.StatusOK))
	testkit.Must(t, s.start().call("POST /v1/messages")) // two subjects say nothing of a third
}
