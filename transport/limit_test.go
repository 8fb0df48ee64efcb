package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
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

func limited(t *testing.T, limit policy.Limit, latency time.Duration) *rig.Rig {
	cfg := presets.Default("api")
	cfg.Limit = limit
	return rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusOK, latency }))
}

func wantLimitError(t *testing.T, err error) {
	t.Helper()
	if _, typed := errors.AsType[*policy.LimitError](err); !typed || !errors.Is(err, policy.ErrLimit) || !policy.NotSent(err) {
		t.Errorf("got %v, want an unsent refusal by the limit", err)
	}
}

func TestQueueIsFairAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Concurrency: 1, Queue: 5}, time.Second)
		start := time.Now()
		var calls []<-chan error
		for range 6 {
			calls = append(calls, r.Start(t.Context()))
		}
		wantLimitError(t, r.Try(t.Context()))
		if got, want := r.Stats().Circuits[0].Limit, (policy.LimitStats{Concurrency: 1, InFlight: 1, Queued: 5}); got != want {
			t.Errorf("limit stats are %+v, want %+v", got, want)
		}
		for i, done := range calls {
			if err := <-done; err != nil || time.Since(start) != time.Duration(i+1)*time.Second {
				t.Errorf("call %d ended after %v with %v", i, time.Since(start), err)
			}
		}
		if s := r.Stats(); s.Limited != 1 || s.Ignored != 1 || s.Failures != 0 {
			t.Errorf("stats are %+v", s.Counters)
		}
	})
}

func TestQueueRespectsDeadlinesAndCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Concurrency: 1}, 20*time.Second)
		first := r.Start(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := r.Start(ctx)
		cancel()
		if err := <-cancelled; !errors.Is(err, context.Canceled) || !policy.NotSent(err) {
			t.Errorf("got %v, want an unsent cancellation", err)
		}
		late, tooLate := r.Start(t.Context()), r.Start(t.Context())
		wantLimitError(t, <-tooLate)
		wantLimitError(t, <-late) // its 10 s could not be enough
		if err := <-first; err != nil {
			t.Error(err)
		}
		if s := r.Stats(); s.Failures != 0 {
			t.Errorf("time spent in our own queue was held against the vendor: %+v", s.Counters)
		}
	})
}

func TestSlotIsHeldUntilTheBodyEnds(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser){
		"read":      func(body io.ReadCloser) { _, _ = io.ReadAll(body) },
		"closed":    func(body io.ReadCloser) { _ = body.Close() },
		"abandoned": func(io.ReadCloser) { time.Sleep(30 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := limited(t, policy.Limit{Concurrency: 1}, 0)
				resp, err := r.Client().Get(rig.URL)
				if err != nil {
					t.Fatal(err)
				}
				time.Sleep(5 * time.Second)
				second := r.Start(t.Context())
				if n := r.Requests(); n != 1 {
					t.Errorf("%d requests while the body was open", n)
				}
				end(resp.Body)
				if err := <-second; err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestQueueDoesNotDrainIntoAnOpenCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry, cfg.Limit = policy.Retry{}, policy.Limit{Concurrency: 1}
		r := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusBadGateway, 10 * time.Millisecond }))
		r.GetMany(100, 100)
		if n := r.Requests(); n > 6 {
			t.Errorf("%d requests, want the five that open the circuit and at most one more", n)
		}
	})
}

func TestRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Rate: 10, Burst: 5}, 0)
		start := time.Now()
		if ok, took := r.GetMany(105, 20), time.Since(start).Round(time.Millisecond); ok != 105 || took != 10*time.Second {
			t.Errorf("%d calls took %v, want 105 in 10s", ok, took)
		}
		// The next token is 100 ms away, so there is no point in waiting.
		start = time.Now()
		wantLimitError(t, r.Try(policy.ContextWithTimeout(t.Context(), 50*time.Millisecond)))
		if time.Since(start) != 0 {
			t.Errorf("the refusal took %v", time.Since(start))
		}
	})
}

func TestUpdateReachesThoseWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Concurrency: 1}, 10*time.Second)
		calls := []<-chan error{r.Start(t.Context()), r.Start(t.Context()), r.Start(t.Context())}
		p := r.Guard().Policy()
		p.Limit = policy.Limit{}
		if err := r.Guard().Update(p); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if n := r.Requests(); n != 3 {
			t.Errorf("%d requests under way, want 3", n)
		}
		for _, done := range calls {
			if err := <-done; err != nil {
				t.Error(err)
			}
		}
	})
}

func TestZenRowsFindsThePlansCapacity(t *testing.T) {
	for states, want := range map[bool]struct {
		took      time.Duration
		throttled int
	}{true: {203 * time.Second, 0}, false: {215 * time.Second, 39}} {
		t.Run(fmt.Sprintf("vendor states its limit: %t", states), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				plan := &testkit.Plan{Slots: func() int { return 20 }, Work: 2 * time.Second, States: states}
				r := rig.New(t, presets.ZenRows(), plan)
				start := time.Now()
				ok := r.GetMany(2000, 100)
				took := time.Since(start)
				t.Logf("%d pages in %v, with %d 429s", ok, took, plan.Throttled())
				if ok != 2000 || plan.Throttled() > want.throttled || took.Round(time.Second) > want.took {
					t.Errorf("want all 2000 within %v, with at most %d 429s", want.took, want.throttled)
				}
			})
		})
	}
}

func TestAdaptiveLimitFallsOnTimeoutsOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Limit.Adaptive = true
		r := rig.New(t, cfg, holdfasttest.Hang)
		hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		for i, ctx := range []context.Context{hurried, t.Context()} {
			_ = r.Try(ctx)
			if got, want := r.Stats().Circuits[0].Limit.Concurrency, 5-i; got != want {
				t.Errorf("the limit is %d, want %d", got, want)
			}
		}
	})
}

// perSecond is a vendor that takes so many requests in each second, as Resend does.
func perSecond(allowed int, throttled *atomic.Int64) holdfasttest.Behavior {
	var mu sync.Mutex
	used := map[int64]int{}
	return func(req *http.Request, _ []byte) (*http.Response, error) {
		mu.Lock()
		second := time.Now().Unix()
		used[second]++
		left := allowed - used[second]
		mu.Unlock()
		resp := testkit.Reply(http.StatusOK, "{}", "Ratelimit-Remaining", strconv.Itoa(max(left, 0)), "Ratelimit-Reset", "1")
		if left < 0 {
			throttled.Add(1)
			resp.StatusCode = http.StatusTooManyRequests
			resp.Header.Set("Retry-After", "1")
		}
		return resp, testkit.Sleep(req.Context(), 50*time.Millisecond)
	}
}

func TestResendCallersPauseTogether(t *testing.T) {
	for allowed, most := range map[int]int64{2: 65, 5: 45} {
		send := func(pause bool) (ok int, throttled int64) {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Resend()
				cfg.Limit.Pause = pause
				var count atomic.Int64
				r := rig.New(t, cfg, perSecond(allowed, &count))
				ok, throttled = r.GetMany(300, 30), count.Load()
			})
			t.Logf("%d a second, pause %t: %d of 300 succeeded, with %d 429s", allowed, pause, ok, throttled)
			return ok, throttled
		}
		ok, with := send(true)
		if ok != 300 || with > most {
			t.Errorf("want all to succeed with the pause, and at most %d 429s", most)
		}
		if _, without := send(false); without < 3*with {
			t.Error("want at least three times as many 429s without it")
		}
	}
}

func TestPauseHoldsAllAndReleasesByDegrees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Resend()
		cfg.Retry = policy.Retry{}
		var requests atomic.Int64
		r := rig.New(t, cfg, holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
			if requests.Add(1) == 1 {
				return testkit.Reply(http.StatusTooManyRequests, "", "Retry-After", "5"), nil
			}
			return testkit.Reply(http.StatusOK, ""), testkit.Sleep(req.Context(), 100*time.Millisecond)
		}))
		_ = r.Try(t.Context())
		wantLimitError(t, r.Try(policy.ContextWithTimeout(t.Context(), 3*time.Second)))
		done := make(chan int)
		go func() { done <- r.GetMany(50, 50) }()
		time.Sleep(4950 * time.Millisecond)
		var seen []int64
		for range 4 {
			seen = append(seen, requests.Load()-1)
			time.Sleep(100 * time.Millisecond)
		}
		if ok := <-done; ok != 50 || !slices.Equal(seen, []int64{0, 1, 3, 7}) {
			t.Errorf("%d succeeded; requests around the end of the pause were %v", ok, seen)
		}
	})
}

func TestHedgingCutsTheTail(t *testing.T) {
	for _, test := range []struct {
		slowShare  float64
		hedgeAfter time.Duration
		p99        time.Duration
		hedges     int64
	}{{0.03, 0, 2 * time.Second, 0}, {0.03, 100 * time.Millisecond, 120 * time.Millisecond, 140}, {1, 100 * time.Millisecond, 2 * time.Second, 500}} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Retry.HedgeAfter = test.hedgeAfter
			random := rand.New(rand.NewPCG(1, 1))
			r := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) {
				if random.Float64() < test.slowShare {
					return http.StatusOK, 2 * time.Second
				}
				return http.StatusOK, 20 * time.Millisecond
			}))
			const calls = 5000
			times := make(chan time.Duration, calls)
			testkit.Spread(calls, 50, func() {
				start := time.Now()
				if err := r.Try(t.Context()); err != nil {
					t.Error(err)
				}
				times <- time.Since(start)
			})
			sorted := make([]time.Duration, calls)
			for i := range sorted {
				sorted[i] = <-times
			}
			slices.Sort(sorted)
			p99, extra := sorted[calls*99/100], r.Requests()-calls
			t.Logf("%.0f%% slow, hedge after %v: p99 %v, %d hedges in %d calls", 100*test.slowShare, test.hedgeAfter, p99, extra, calls)
			wantAbout(t, "hedges", extra, test.hedges)
			if s := r.Stats(); p99 != test.p99 || extra > calls/10 || s.Hedges != extra || s.Successes != calls {
				t.Errorf("want p99 %v and at most a tenth hedged; stats are %+v", test.p99, s.Counters)
			}
		})
	}
}

func TestAdaptiveLimitIsNotFooledBySlowerWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Timeout = policy.Timeout{Total: time.Hour, Attempt: 10 * time.Second}
		cfg.Limit = policy.Limit{Adaptive: true, Concurrency: 50}
		latency := time.Second
		r := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusOK, latency }))
		r.GetMany(1000, 50)
		latency = 6 * time.Second // however few run at once
		if ok, limit := r.GetMany(1000, 50), r.Stats().Circuits[0].Limit.Concurrency; ok != 1000 || limit != 50 {
			t.Errorf("%d succeeded, and the limit ended at %d", ok, limit)
		}
	})
}
