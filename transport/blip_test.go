package transport_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestABlipLosesNoMoreWritesThanItRefuses(t *testing.T) {
	for _, c := range []struct{ successes, failures, perSecond int }{{1, 4, 10}, {4, 4, 1}, {5, 20, 1}, {10, 20, 1000}} {
		synctest.Test(t, func(t *testing.T) {
			gap := time.Second / time.Duration(c.perSecond)
			r := rig.New(t, presets.Twilio(), holdfasttest.Status(200))
			r.GetMany(c.successes, 1)
			r.SetVendor(holdfasttest.NewVendor(holdfasttest.Status(503).After(50 * time.Millisecond).For(time.Duration(c.failures)*gap - 1)))
			if lost := steadily(c.perSecond, 70*gap, func() (int, string, error) { return r.Post(t.Context()) }); lost > int64(c.failures) {
				t.Errorf("%+v: %d were lost", c, lost)
			}
			r.WantState(policy.Closed)
		})
	}
}

func TestImpatientCallersOpenNothingInAShortOutage(t *testing.T) {
	for _, down := range []holdfasttest.Behavior{holdfasttest.Status(503), holdfasttest.Refused} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(holdfasttest.Healthy.After(20*time.Millisecond).For(3*time.Second), down.For(10*time.Second)))
			lost := steadily(1, 90*time.Second, func() (int, string, error) {
				ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
				defer cancel()
				return r.Get(ctx)
			})
			if lost > 12 {
				t.Errorf("%d were lost in 10 s", lost)
			}
		})
	}
}

func TestFailuresThatGoOnAmidSuccessesStillOpenTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Twilio(), holdfasttest.Status(200))
		for range 90 {
			r.SetVendor(holdfasttest.Status(200))
			_, _, _ = r.Post(t.Context())
			r.SetVendor(holdfasttest.Status(http.StatusServiceUnavailable))
			_, _, _ = r.Post(t.Context())
			_, _, _ = r.Post(t.Context())
			time.Sleep(time.Second)
		}
		if len(r.Events(policy.Opened)) == 0 {
			t.Errorf("got %+v", r.Stats())
		}
	})
}

func TestAThrottleWithNoTenantSaysNothingOfTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := presets.Default("api").Policy
		p.Limit = policy.Limit{PerTenant: true, Concurrency: 10}
		g := rig.Guard(t, p)
		do := func(tenant string, result error) error {
			_, err := policy.Do(policy.ContextWithTenant(t.Context(), tenant), g, func(context.Context) (int, error) { return 0, result })
			return err
		}
		for range 5 {
			go func() { _ = do("", policy.Throttled(errors.New("slow down"), 20*time.Second)) }()
		}
		time.Sleep(time.Second)
		if began := time.Now(); do("b", nil) != nil || time.Since(began) > 0 {
			t.Errorf("a tenant waited %v", time.Since(began))
		}
		time.Sleep(3 * time.Minute)
		for range 6 {
			_ = do("a", errors.New("broken"))
		}
		testkit.Must(t, do("b", nil))
	})
}

func TestOneTenantCannotFillAHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit = policy.Limit{PerTenant: true, Concurrency: 5, Queue: 50}
		r := warm(t, cfg)
		r.SetVendor(downFor(5*time.Second, noConnection))
		lost := make(chan int64)
		go func() {
			lost <- steadily(100, time.Second, func() (int, string, error) { return r.Get(policy.ContextWithTenant(t.Context(), "a")) })
		}()
		time.Sleep(2007 * time.Millisecond)
		testkit.Must(t, r.Try(policy.ContextWithTenant(t.Context(), "b")))
		if n := <-lost; n < 40 {
			t.Errorf("only %d of the busy tenant's calls were refused", n)
		}
	})
}

func TestCallsThatAHoldLeftShortOfTimeOpenNothing(t *testing.T) {
	for range 5 {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(
				holdfasttest.Healthy.After(2500*time.Millisecond).For(20*time.Second), holdfasttest.Healthy.After(25*time.Second)))
			lost := steadily(10, 100*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
			if opened := r.Events(policy.Opened); len(opened) > 0 || lost > 120 {
				t.Errorf("%d were lost: %v", lost, opened)
			}
		})
	}
}

// writes offers unsafe writes at a steady rate, each with the given time, and returns how many were lost.
func writes(t *testing.T, r *rig.Rig, perSecond int, d, patience time.Duration) int64 {
	return steadily(perSecond, d, func() (int, string, error) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		return r.Post(ctx)
	})
}

func TestHeldWritesStayAwayFromAVendorThatFailsSlowly(t *testing.T) {
	slowly := holdfasttest.Status(http.StatusGatewayTimeout).After(3 * time.Second)
	synctest.Test(t, func(t *testing.T) {
		cold := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(holdfasttest.Status(503).For(10*time.Second), slowly.For(8*time.Second)))
		if lost := writes(t, cold, 20, 20*time.Second, time.Minute); lost > 50 {
			t.Errorf("a new process lost %d of 400", lost)
		}
		for _, down := range []holdfasttest.Behavior{holdfasttest.Hang, slowly} {
			r := rig.New(t, presets.Default("api"), healthy)
			writes(t, r, 20, 5*time.Second, time.Minute)
			r.SetVendor(down)
			if writes(t, r, 20, time.Minute, 3*time.Second); r.Requests() > 200 {
				t.Errorf("%d impatient writes were sent", r.Requests()-100)
			}
		}
	})
}

func TestASlowFirstAnswerAfterAnOutageReleasesNoFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		var running, peak atomic.Int64
		ready := time.Now().Add(19 * time.Second)
		r.SetVendor(holdfasttest.NewVendor(holdfasttest.Status(503).For(15*time.Second), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
			peak.Store(max(peak.Load(), running.Add(1)))
			defer running.Add(-1)
			return holdfasttest.Healthy.After(max(time.Until(ready), 50*time.Millisecond))(req, body)
		})))
		if writes(t, r, 50, 20*time.Second, time.Minute); peak.Load() > 600 {
			t.Errorf("%d ran at once", peak.Load())
		}
	})
}

func TestAnOccasional429CostsNoThroughput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit.Pause = true
		r := rig.New(t, cfg, holdfasttest.Throttle(time.Second).Share(0.01).After(100*time.Millisecond))
		if lost := writes(t, r, 50, 2*time.Minute, time.Minute); lost > 0 {
			t.Errorf("%d of 6,000 were lost", lost)
		}
	})
}

func TestAVendorThatIsVerySlowAfterABlipGetsItsHeldWritesInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		r.SetVendor(holdfasttest.NewVendor(holdfasttest.Status(503).For(time.Second), holdfasttest.Healthy.After(12*time.Second)))
		if lost := writes(t, r, 20, time.Minute, time.Minute); lost > 20 {
			t.Errorf("%d of 1,200 were lost, where no library would lose 20", lost)
		}
	})
}
