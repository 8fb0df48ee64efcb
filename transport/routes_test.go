package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func routed(routes ...policy.Route) transport.Config {
	cfg := presets.Default("api")
	cfg.Routes = routes
	return cfg
}

// send makes a request that is given as "METHOD /path".
func send(ctx context.Context, t *testing.T, client *http.Client, line string) testkit.Result {
	method, path, _ := strings.Cut(line, " ")
	req := testkit.Request(ctx, t, http.MethodGet, "https://Vendor.test:443"+path, nil)
	req.Method = method
	return testkit.Do(client, req)
}

func TestWhichRouteARequestTakes(t *testing.T) {
	for line, want := range map[string]string{
		"POST /v1/reports/7":     "POST /v1/reports/{id}",
		"POST /v1/reports/a%2Fb": "POST /v1/reports/{id}",
		"POST /v1/reports/all":   "POST /v1/reports/all",
		"GET /v1/reports/7":      "",
		"POST /v1/reports/7/8":   "",
		"POST /v1//reports/7":    "POST /v1/reports/{id}",
		" /v1/items?page=2":      "GET /v1/items",
		"HEAD /v1/items":         "GET /v1/items",
		"PUT /files/a/b":         "vendor.test/files/",
		"PUT /files":             "vendor.test/files/",
		"GET ":                   "",
	} {
		r := rig.New(t, routed(
			policy.Route{Match: "POST /v1/reports/{id}"}, policy.Route{Match: "POST /v1/reports/all"},
			policy.Route{Match: "GET /v1/items"}, policy.Route{Match: "vendor.test/files/"},
		), holdfasttest.Status(200))
		testkit.Must(t, send(t.Context(), t, r.Client(), line).Err)
		circuits := r.Stats().Circuits
		if used := circuits[len(circuits)-1]; used.Key != strings.TrimSpace("vendor.test "+want) || used.Successes != 1 {
			t.Errorf("%s went to %+v", line, circuits)
		}
	}
}

func TestARouteHasItsOwnSectionsAndCircuit(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		synctest.Test(t, func(t *testing.T) {
			cfg := routed(
				policy.Route{Match: "POST /reports/{id}", Timeout: &policy.Timeout{Total: 2 * time.Minute}, Breaker: &policy.Breaker{Consecutive: 1}},
				policy.Route{Match: "POST /search", Repeatable: true},
			)
			vendor := testkit.InTurn(holdfasttest.Hang, holdfasttest.Hang, holdfasttest.Status(500))
			kit := l.build(t, cfg, vendor)
			call := func(line string) testkit.Result { return send(t.Context(), t, kit.Client, line) }
			testkit.Equal(t, "the route's timeout", call("POST /reports/1").Took, 2*time.Minute)
			testkit.Equal(t, "the route's breaker", errors.Is(call("POST /reports/1").Err, policy.ErrOpen), true)
			testkit.Equal(t, "the policy's timeout", call("POST /other").Took, 30*time.Second)
			call("POST /search")
			testkit.Equal(t, "requests", len(vendor.Seen()), 2+4)
			send(transport.ContextWithRepeat(t.Context(), false), t, kit.Client, "POST /search")
			testkit.Equal(t, "requests, when the caller knows better", len(vendor.Seen()), 2+4+1)
		})
	}
}

func TestRoutesChangeLiveAndComeBeforePeriods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(routed())
		cfg.Schedule = []policy.Period{{Timeout: &policy.Timeout{Total: 5 * time.Second}}}
		r := rig.New(t, cfg, holdfasttest.Hang)
		for _, want := range []time.Duration{5 * time.Second, time.Minute, 5 * time.Second} {
			if cfg.Routes = []policy.Route{{Match: "/slow"}}; want == time.Minute {
				cfg.Routes[0].Timeout = &policy.Timeout{Total: want}
			}
			testkit.Must(t, r.Guard().Update(cfg.Policy))
			testkit.Equal(t, "timeout", send(t.Context(), t, r.Client(), "POST /slow").Took, want)
		}
		testkit.Equal(t, "lines that name the change", r.Log.Count("Routes[0].Timeout.Total"), 2)
	})
}

func TestARouteInsideDoKeepsItsSections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, routed(policy.Route{Match: "POST /quick", Timeout: &policy.Timeout{Total: time.Second}}), holdfasttest.Hang)
		took, _ := policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (time.Duration, error) {
			return send(ctx, t, r.Client(), "POST /quick").Took, nil
		})
		testkit.Equal(t, "timeout", took, time.Second)
	})
}

func TestRoutesShareTheLimitsUnlessTheyHaveTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := routed(policy.Route{Match: "/shared"}, policy.Route{Match: "/own", Limit: &policy.Limit{Rate: 1}})
		cfg.Limit.Rate = 1
		r := rig.New(t, cfg, holdfasttest.Status(200))
		var waits []time.Duration
		for _, line := range []string{"GET /plain", "GET /own", "GET /shared", "GET /plain"} {
			waits = append(waits, send(t.Context(), t, r.Client(), line).Took)
		}
		testkit.Equal(t, "waits", fmt.Sprint(waits), "[0s 0s 1s 1s]")
	})
}

func TestManualControlOfACircuitCoversItsRoutes(t *testing.T) {
	r := rig.New(t, rig.NoHold(routed(policy.Route{Match: "POST /a", Breaker: &policy.Breaker{Consecutive: 1}})), holdfasttest.Status(500))
	refused := func() bool { return errors.Is(send(t.Context(), t, r.Client(), "POST /a").Err, policy.ErrOpen) }
	r.Guard().ForceOpen("vendor.test")
	got := []bool{refused()}
	r.Guard().Release("vendor.test")
	got = append(got, refused(), refused())
	r.Guard().ForceClosed("vendor.test")
	got = append(got, refused(), refused())
	testkit.Equal(t, "refusals", fmt.Sprint(got), "[true false true false false]")
}

func TestABadPatternIsNamed(t *testing.T) {
	for match, want := range map[string]string{
		"":                        "is empty",
		"v1/reports {id}":         "lower case",
		"GET /v1/{id":             "bad wildcard",
		"get /v1":                 "lower case",
		"GET https://vendor.test": "a scheme",
		"GET /search?q=1":         "a query",
		"/v1/a ":                  "a space",
		"GET /v1/{kind}/new":      `and "GET /v1/reports/{id}" match some of the same`,
		"GET /v1/reports/{id}":    "must not conflict",
	} {
		_, err := transport.New(routed(policy.Route{Match: "GET /v1/reports/{id}"}, policy.Route{Match: match}))
		if text := fmt.Sprint(err); !strings.Contains(text, "Routes[1].Match") || !strings.Contains(text, strconv.Quote(match)) || !strings.Contains(text, want) || strings.Contains(text, ".go") {
			t.Errorf("%q: got %v", match, err)
		}
	}
}

func perTenant(limit policy.Limit) transport.Config {
	cfg := presets.Default("api")
	cfg.Limit, cfg.Limit.PerTenant = limit, true
	return cfg
}

func TestOneTenantNeverDelaysAnother(t *testing.T) {
	type noisy struct{}
	for name, test := range map[string]struct {
		limit  policy.Limit
		answer holdfasttest.Behavior // for the noisy tenants
	}{
		"a backlog for the rate":  {policy.Limit{Rate: 20, Queue: 50}, healthy},
		"a backlog for the slots": {policy.Limit{Concurrency: 1, Queue: 50}, healthy.After(time.Second)},
		"a pause":                 {policy.Limit{Pause: true, Queue: 50}, holdfasttest.Status(429, "Retry-After", "10")},
		"a run of 429s":           {policy.Limit{Queue: 50}, holdfasttest.Status(429)},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, perTenant(test.limit), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
				if req.Context().Value(noisy{}) != nil {
					return test.answer(req, body)
				}
				return healthy(req, body)
			}))
			var others sync.WaitGroup
			for i := range 5 {
				ctx := context.WithValue(policy.ContextWithTenant(t.Context(), strconv.Itoa(i)), noisy{}, true)
				others.Go(func() { steadily(50, 10*time.Second, func() (int, string, error) { return r.Get(ctx) }) })
			}
			for range 10 {
				time.Sleep(time.Second)
				if got := send(policy.ContextWithTenant(t.Context(), "quiet"), t, r.Client(), "GET /v1/things"); got.Err != nil || got.Took != 50*time.Millisecond {
					t.Errorf("%s: got %v after %v", name, got.Err, got.Took)
				}
			}
			if others.Wait(); r.Stats().Limited == 0 {
				t.Errorf("%s: the noisy tenants met no limit", name)
			}
		})
	}
}

func TestTenantsShareTheVendorsHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, perTenant(policy.Limit{Rate: 10}), unavailable)
		var calls sync.WaitGroup
		for i := range 1000 {
			calls.Go(func() { _ = r.Try(policy.ContextWithTenant(t.Context(), strconv.Itoa(i%200))) })
			time.Sleep(50 * time.Millisecond)
		}
		if calls.Wait(); r.Requests() > 35 {
			t.Errorf("200 tenants sent a dead vendor %d requests", r.Requests())
		}
	})
}

func TestTenantsTakeBoundedMemoryAndAreForgotten(t *testing.T) {
	onlyInFull(t)
	synctest.Test(t, func(t *testing.T) {
		tr := rig.Transport(t, perTenant(policy.Limit{Rate: 1, Concurrency: 5}), transport.WithBase(holdfasttest.Status(200)))
		before := testkit.LiveHeap()
		callAs := func(tenant int) {
			testkit.Must(t, testkit.Get(policy.ContextWithTenant(t.Context(), strconv.Itoa(tenant)), tr.Client(), rig.URL))
		}
		for tenant := range 100_000 {
			callAs(tenant)
		}
		busy := testkit.LiveHeap() - before
		time.Sleep(time.Hour)
		for tenant := range 100_000 {
			callAs(-1 - tenant)
			time.Sleep(100 * time.Millisecond)
		}
		later := testkit.LiveHeap() - before
		if t.Logf("100,000 busy tenants take %d MiB, and %d MiB once they have gone", busy>>20, later>>20); busy > 80<<20 || later > 8<<20 {
			t.Fail()
		}
		testkit.Equal(t, "calls", tr.Stats().Successes, 200_000)
	})
}
