package redisstore_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestARouteGoesByItsOwnRuleInTheFleet(t *testing.T) {
	t.Parallel()
	cfg := presets.Default("api")
	cfg.Retry = policy.Retry{}
	cfg.Routes = []policy.Route{{Match: "GET /reports", Breaker: &policy.Breaker{Consecutive: 2, Reset: time.Hour}}}
	s := newService(t, cfg)
	all := s.startWarm(3)
	s.answer(testkit.Status(http.StatusInternalServerError))
	for _, c := range all[:2] {
		_ = c.call("GET /v1/messages")
		_ = c.call("GET /reports")
	}
	s.answer(testkit.Status(http.StatusOK))
	open, _ := errors.AsType[*policy.OpenError](all[2].call("GET /reports"))
	if open == nil || time.Until(open.Until) < 59*time.Minute {
		t.Errorf("the route gave %v", open)
	}
	testkit.Must(t, all[2].call("GET /v1/messages"))
}

func TestAnObservingGuardWritesNothing(t *testing.T) {
	t.Parallel()
	cfg := rig.NoHold(presets.Default("api"))
	cfg.Observe, cfg.Limit = true, policy.Limit{Rate: 5, Shared: true, Pause: true}
	f, server := newFleet(t, rateRule)
	s := &service{fleet: f, config: cfg}
	c := s.start()
	for _, status := range []int{http.StatusOK, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		s.answer(testkit.Says(status, "", "Retry-After", "5"))
		for range 30 {
			_ = c.call("GET /v1/messages")
		}
	}
	c.Guard().ForceOpen()
	if keys := fmt.Sprint(server.do("KEYS", "*")); keys != "[]" || s.requests.Load() != 90 || c.Guard().Stats().Rejects == 0 {
		t.Fatalf("Redis has %s after %d requests: %+v", keys, s.requests.Load(), c.Guard().Stats())
	}

	p := c.Guard().Policy()
	p.Observe = false
	testkit.Must(t, c.Guard().Update(p))
	c.Guard().ForceOpen()
	s.config.Observe = false
	if err := s.start().call("GET /v1/messages"); !errors.Is(err, policy.ErrOpen) {
		t.Errorf("once it had stopped observing, another instance got %v", err)
	}
}
