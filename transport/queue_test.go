package transport_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestOpeningEmptiesTheQueueAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Rate: 1}, 0)
		r.GetMany(1, 1)
		var queued []<-chan error
		for range 20 {
			queued = append(queued, r.Start(t.Context()))
		}
		opened := time.Now()
		r.Guard().ForceOpen()
		for _, done := range queued {
			if err := <-done; !errors.Is(err, policy.ErrOpen) || !policy.NotSent(err) || time.Since(opened) != 0 {
				t.Fatalf("got %v after %v", err, time.Since(opened))
			}
		}
		if s := r.Stats(); s.Rejects != 20 || s.Ignored != 0 {
			t.Errorf("stats are %+v", s.Counters)
		}
	})
}

func TestCallsInsideDoObeyTheLimits(t *testing.T) {
	for want, limit := range map[time.Duration]policy.Limit{4 * time.Second: {Concurrency: 2}, 8 * time.Second: {Rate: 1}} {
		synctest.Test(t, func(t *testing.T) {
			r, start := limited(t, limit, time.Second), time.Now()
			_, _ = policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (int, error) {
				testkit.Spread(8, 8, func() {
					if err := r.Try(ctx); err != nil {
						t.Error(err)
					}
				})
				return 0, nil
			})
			if took, held := time.Since(start), r.Stats().Circuits[0].Limit.InFlight; took != want || held != 0 {
				t.Errorf("%+v: took %v, want %v; %d places still held", limit, took, want, held)
			}
		})
	}
}

func TestHookSharesThePlaceOfItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit.Concurrency = 1
		var r *rig.Rig
		cfg.Rules.Sign = func(req *http.Request) (err error) {
			if req.URL.Path != "/token" {
				_, _, err = testkit.Fetch(req.Context(), r.Client(), http.MethodGet, "https://vendor.test/token", "")
			}
			return err
		}
		r = rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusOK, time.Second }))
		if served := r.GetMany(3, 3); served != 3 {
			t.Errorf("%d of 3 calls succeeded", served)
		}
	})
}

func TestQueueFollowsTheSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // it begins at midnight
		cfg := presets.Default("api")
		cfg.Timeout.Total = 0
		cfg.Schedule = []policy.Period{{From: "00:00", To: "00:01", Limit: &policy.Limit{Rate: 0.001}}}
		r, start := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusOK, 0 })), time.Now()
		if served := r.GetMany(3, 3); served != 3 || time.Since(start) != time.Minute {
			t.Errorf("%d calls succeeded in %v, want 3 as the period ends", served, time.Since(start))
		}
	})
}

func TestLongerDeadlineNeverShortensTheWait(t *testing.T) {
	var waited time.Duration
	for _, allowed := range []time.Duration{10, 149, 150, 151, 179, 180} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.ZenRows()
			cfg.Limit = policy.Limit{Concurrency: 1}
			r := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusOK, time.Minute }))
			first, start := r.Start(t.Context()), time.Now()
			wantLimitError(t, r.Try(policy.ContextWithTimeout(t.Context(), allowed*time.Second)))
			if time.Since(start) <= waited {
				t.Errorf("with %d s it waited %v, and with less it waited %v", allowed, time.Since(start), waited)
			}
			waited = time.Since(start)
			if err := <-first; err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTimeInTheQueueBringsNoHedge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit.Concurrency, cfg.Retry.HedgeAfter = 2, 105*time.Millisecond
		r := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusOK, 20 * time.Millisecond }))
		if r.GetMany(200, 200); r.Stats().Hedges != 0 {
			t.Errorf("%d hedges, though each attempt took 20 ms", r.Stats().Hedges)
		}
	})
}

func TestHedgeDoesNotWaitForItsRivalsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit.Concurrency, cfg.Retry.HedgeAfter = 1, time.Second
		r := rig.New(t, cfg, holdfasttest.Status(200))
		for range 10 {
			_, _, _ = r.Get(t.Context())
		}
		r.SetVendor(testkit.InTurn(holdfasttest.Status(429, "Retry-After", "10").After(2*time.Second), holdfasttest.Status(200)))
		start := time.Now()
		if code, _, err := r.Get(t.Context()); code != 200 || time.Since(start) < 12*time.Second || r.Stats().Hedges != 0 {
			t.Errorf("got %d, %v after %v; %+v", code, err, time.Since(start), r.Stats().Counters)
		}
	})
}

func TestCallInsideDoWaitsForAPauseThatBeganMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Resend()
		cfg.Retry = policy.Retry{}
		r := rig.New(t, cfg, testkit.InTurn(holdfasttest.Status(429, "Retry-After", "10"), holdfasttest.Status(200)))
		start := time.Now()
		code, err := policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (int, error) {
			_, _, _ = r.Get(t.Context()) // another caller's
			time.Sleep(time.Second)
			code, _, err := r.Post(ctx)
			return code, err
		})
		if err != nil || time.Since(start) < 10*time.Second {
			t.Errorf("got %d, %v after %v", code, err, time.Since(start))
		}
	})
}

func TestRetriesKeepTheirOrderInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Retry.Waits, cfg.Limit.Concurrency = []time.Duration{time.Second}, 1
		down := holdfasttest.Status(http.StatusServiceUnavailable)
		vendor := testkit.InTurn(down, down, down, holdfasttest.Healthy.After(3*time.Second), holdfasttest.Healthy)
		r := rig.New(t, cfg, vendor)
		var calls sync.WaitGroup
		for _, path := range []string{"/1", "/2", "/3", "/slow", "/new"} {
			calls.Go(func() { callWith(r, "GET "+path, "") })
			time.Sleep(10 * time.Millisecond)
		}
		calls.Wait()
		var order string
		for _, arrival := range vendor.Seen()[4:] {
			order += arrival.URL.Path
		}
		testkit.Equal(t, "the order", order, "/1/2/3/new")
	})
}

func TestARequestKeepsItsPlaceAfterItsHookHasSharedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit.Concurrency = 1
		var r *rig.Rig
		cfg.Rules.Sign = func(req *http.Request) error {
			if req.URL.Path == "/token" {
				return nil
			}
			return testkit.Get(req.Context(), r.Client(), "https://vendor.test/token")
		}
		vendor := &testkit.Plan{Slots: func() int { return 1 }, Work: time.Second}
		r = rig.New(t, cfg, vendor)
		testkit.Equal(t, "calls served", r.GetMany(3, 3), 3)
		testkit.Equal(t, "requests over the limit", vendor.Throttled(), 0)
	})
}
