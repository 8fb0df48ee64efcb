package redisstore_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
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
	s.answer(holdfasttest.Status(http.StatusInternalServerError))
	for _, c := range all[:2] {
		_ = c.call("GET /v1/messages")
		_ = c.call("GET /reports")
	}
	s.answer(holdfasttest.Status(http.StatusOK))
	open, _ := errors.AsType[*policy.OpenError](all[2].call("GET /reports"))
	if open == nil || time.Until(open.Until) < 59*time.Minute {
		t.Errorf("the route gave %v", open)
	}
	testkit.Must(t, all[2].call("GET /v1/messages"))
}

func TestAnObservingGuardWritesNothing(t *testing.T) {
	t.Parallel()
	cfg := rig.NoHold(presets.Default("api"))
	cfg.Breaker.Consecutive = 20
	cfg.Observe, cfg.Limit = true, policy.Limit{Rate: 5, Shared: true, Pause: true}
	f, server := newFleet(t, rateRule)
	s := &service{fleet: f, config: cfg}
	c := s.start()
	for _, status := range []int{http.StatusOK, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		s.answer(holdfasttest.Answer(status, "", "Retry-After", "5"))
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

func TestForceOpenCoversRoutesOnANewInstance(t *testing.T) {
	t.Parallel()
	for _, operatorHasRoutes := range []bool{true, false} {
		cfg := presets.Default("api")
		routes := []policy.Route{{Match: "POST /reports"}}
		if operatorHasRoutes {
			cfg.Routes = routes
		}
		s := newService(t, cfg)
		s.start().Guard().ForceOpen("127.0.0.1")
		s.config.Routes = routes
		if err := s.start().call("GET /other"); !errors.Is(err, policy.ErrOpen) {
			t.Fatalf("a call on no route got %v", err)
		}
		if err := s.start().call("POST /reports"); !errors.Is(err, policy.ErrOpen) {
			t.Errorf("operator has routes %v: the first call got %v", operatorHasRoutes, err)
		}
	}
}

func TestForceOpenStopsARoutesRetries(t *testing.T) {
	t.Parallel()
	for _, request := range []string{"GET /other", "GET /reports"} {
		cfg := presets.Default("api")
		cfg.Routes = []policy.Route{{Match: "GET /reports"}}
		cfg.Timeout.Total, cfg.Retry.Hold = 3*time.Second, 3*time.Second
		s := newService(t, cfg)
		c := s.start()
		s.answer(holdfasttest.Status(503))
		done := make(chan error)
		go func() { done <- c.call(request) }()
		testkit.Await(t, "a first attempt", func() bool { return s.requests.Load() > 0 })
		c.Guard().ForceOpen("127.0.0.1")
		time.Sleep(50 * time.Millisecond)
		before := s.requests.Load()
		if <-done == nil {
			t.Errorf("%s succeeded", request)
		}
		if n := s.requests.Load() - before; n != 0 {
			t.Errorf("%s: %d requests after ForceOpen", request, n)
		}
	}
}
