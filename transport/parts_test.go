package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

// postAs sends a write that is given as "tenant path".
func postAs(r *rig.Rig, call string) testkit.Result {
	tenant, path, _ := strings.Cut(call, " ")
	req := testkit.Request(r.T.Context(), r.T, http.MethodPost, "https://vendor.test"+path, strings.NewReader("a=b"))
	req.Header.Set("Authorization", "Bearer SECRET-"+tenant)
	return testkit.Do(r.Client(), req)
}

func TestOnlyWhatFailsIsShutOut(t *testing.T) {
	failing := holdfasttest.Status(500)
	for name, test := range map[string]struct {
		vendor          holdfasttest.Behavior
		failures        []string // made in turn, until five have been
		refused, spared []string
	}{
		"one route":         {failing, []string{"a /v1/reports/1", "a /v1/reports/2"}, []string{"a /v1/reports/3"}, []string{"a /v1/items", "b /v1/reports/1"}},
		"two routes":        {failing, []string{"a /v1/x", "a /v1/y"}, []string{"a /v1/x", "a /v1/z"}, []string{"a /v2/x"}},
		"three routes":      {failing, []string{"a /x", "a /y", "a /z"}, []string{"a /w"}, []string{"b /x"}},
		"three tenants":     {failing, []string{"a /x", "b /x", "c /x"}, []string{"d /x"}, []string{"a /y"}},
		"three of each":     {failing, []string{"a /x", "b /y", "c /z"}, []string{"d /w"}, nil},
		"a revoked key":     {holdfasttest.Status(401), []string{"a /x"}, []string{"a /y"}, []string{"b /x"}},
		"many revoked keys": {holdfasttest.Status(401), []string{"a /x", "b /y", "c /z", "d /x", "e /x"}, nil, []string{"f /x"}},
		"no connection":     {noConnection, []string{"a /x"}, []string{"b /y"}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Twilio(), test.vendor)
			for i := range 5 {
				postAs(r, test.failures[i%len(test.failures)])
			}
			r.SetVendor(healthy)
			for _, call := range test.spared {
				if got := postAs(r, call); got.Err != nil || got.Took != 50*time.Millisecond {
					t.Errorf("%s: %s got %v after %v", name, call, got.Err, got.Took)
				}
			}
			for _, call := range test.refused {
				if got := postAs(r, call); !errors.Is(got.Err, policy.ErrOpen) || got.Took != 0 {
					t.Errorf("%s: %s got %v after %v, want a refusal", name, call, got.Err, got.Took)
				}
			}
			if said := fmt.Sprint(r.Stats(), &r.Log); strings.Contains(said, "SECRET") {
				t.Errorf("%s: a credential is in %s", name, said)
			}
			r.Guard().Release()
			r.WantState(policy.Closed)
			for _, call := range test.refused {
				testkit.Must(t, postAs(r, call).Err)
			}
		})
	}
}

func TestEachPartRecoversByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		revoked := map[string]bool{"Bearer SECRET-a": true, "Bearer SECRET-b": true}
		r := rig.New(t, presets.Twilio(), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
			if revoked[req.Header.Get("Authorization")] {
				return testkit.Reply(401, ""), nil
			}
			return healthy(req, body)
		}))
		for range 30 {
			for _, call := range []string{"a /x", "c /x", "b /x", "c /x", "c /x"} {
				postAs(r, call)
			}
		}
		delete(revoked, "Bearer SECRET-b")
		time.Sleep(time.Minute)
		postAs(r, "a /x")
		testkit.Must(t, postAs(r, "b /x").Err)
		s := r.Stats()
		if parts := s.Circuits[0].Parts; s.Successes != 91 || len(parts) != 1 || parts[0].State != policy.Open || !strings.HasPrefix(parts[0].Name, "credential ") {
			t.Errorf("the stats are %+v", s)
		}
	})
}

func TestOneTenantsThrottleHoldsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type noisy struct{}
		r := rig.New(t, presets.Default("api"), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
			if req.Context().Value(noisy{}) != nil {
				return testkit.Reply(429, ""), nil
			}
			return healthy(req, body)
		}))
		ctx := context.WithValue(policy.ContextWithTenant(t.Context(), "noisy"), noisy{}, true)
		done := make(chan int64)
		go func() { done <- steadily(50, 20*time.Second, func() (int, string, error) { return r.Get(ctx) }) }()
		for range 100 {
			began := time.Now()
			if err := r.Try(policy.ContextWithTenant(t.Context(), "quiet")); err != nil || time.Since(began) != 50*time.Millisecond {
				t.Fatalf("got %v after %v", err, time.Since(began))
			}
		}
		if n := r.Requests() - 100; n > 25 {
			t.Errorf("%d requests were throttled: the other tenant's successes released them", n)
		}
		<-done
	})
}

func TestTheAlertRuleSparesNothing(t *testing.T) {
	r := rig.New(t, presets.TwilioAlerts(), holdfasttest.Status(401))
	for range 5 {
		postAs(r, "a /x")
	}
	if got := postAs(r, "b /y"); !errors.Is(got.Err, policy.ErrOpen) {
		t.Errorf("got %v", got.Err)
	}
}

func TestTheTableOfPartsIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Twilio(), holdfasttest.Status(401))
		before := testkit.LiveHeap()
		for tenant := range 20_000 {
			postAs(r, strconv.Itoa(tenant)+" /x")
		}
		if grew := testkit.LiveHeap() - before; grew > 1<<20 {
			t.Errorf("the heap grew by %d KiB", grew>>10)
		}
		r.WantState(policy.Closed)
	})
}

func TestCallsWithNoCredentialOpenOnlyTheirOwnPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.GitHub(), picking(func(req *http.Request) holdfasttest.Behavior {
			if req.Header.Get("Authorization") == "" {
				return holdfasttest.Status(http.StatusUnauthorized)
			}
			return holdfasttest.Healthy
		}))
		testkit.Must(t, callWith(r, "GET /user", "good").Err)
		for range 10 {
			callWith(r, "GET /user", "")
		}
		r.WantRequests(5)
		testkit.Must(t, callWith(r, "GET /user", "good").Err)
	})
}

func TestAPartThatIsForgottenIsToldAsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.GitHub(), holdfasttest.Status(http.StatusUnauthorized))
		for range 5 {
			callWith(r, "GET /user", "dead")
		}
		r.WantState(policy.Open)
		time.Sleep(time.Hour)
		r.WantState(policy.Closed)
		testkit.Equal(t, "closings", len(r.Events(policy.Recovered)), 1)
	})
}

func TestADeadKeyInTheQueryIsShutOutAlone(t *testing.T) {
	for _, name := range []string{"apikey", "api_key", "key", "access_token"} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Twilio(), holdfasttest.Status(401))
			for page := range 5 {
				callWith(r, fmt.Sprintf("GET /x?page=%d&%s=dead", page, name), "")
			}
			r.SetVendor(healthy)
			testkit.Must(t, callWith(r, "GET /x?"+name+"=good", "").Err)
			if err := callWith(r, "GET /y?"+name+"=dead", "").Err; !errors.Is(err, policy.ErrOpen) {
				t.Errorf("the dead %s got %v", name, err)
			}
		})
	}
}

func TestTheFailedProbesOfPartsShutOutNoOneElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Twilio(), holdfasttest.Status(401))
		for range 5 {
			postAs(r, "dead /x")
		}
		for range 30 {
			time.Sleep(time.Minute)
			postAs(r, "dead /x")
		}
		r.SetVendor(healthy)
		testkit.Must(t, postAs(r, "good /x").Err)
	})
}

func TestCallsFromBeforeAPartOpenedDoNotOpenItAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(presets.Twilio())
		cfg.Breaker.Reset = 5 * time.Second
		failing := holdfasttest.Status(500)
		r := rig.New(t, cfg, holdfasttest.NewVendor(failing.After(10*time.Second).Times(5), failing.For(time.Second)))
		for range 5 {
			go postAs(r, "a /x")
		}
		synctest.Wait()
		testkit.Spread(10, 1, func() { postAs(r, "a /x") })
		r.WantState(policy.Open)
		time.Sleep(cfg.Breaker.Reset)
		testkit.Must(t, postAs(r, "a /x").Err)
		time.Sleep(6 * time.Second) // the slow ones fail
		r.WantState(policy.Closed)
	})
}
