package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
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

func TestACallersDeadlineCountsOnlyIfItWasFair(t *testing.T) {
	for name, test := range map[string]struct {
		usual, now, allowed time.Duration // no usual latency is known if it is zero
		failures            int64
	}{
		"an unknown vendor":       {0, 2 * time.Second, time.Second, 0},
		"one that is always slow": {2 * time.Second, 2 * time.Second, time.Second, 0},
		"a quick one that hangs":  {50 * time.Millisecond, time.Hour, 800 * time.Millisecond, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.OpenRouter(), holdfasttest.Status(200).After(test.usual))
			if test.usual > 0 {
				r.GetMany(10, 1)
			}
			r.SetVendor(holdfasttest.Status(200).After(test.now))
			for range 3 {
				ctx, cancel := context.WithTimeout(t.Context(), test.allowed)
				_, _, _ = r.Post(ctx)
				cancel()
			}
			testkit.Equal(t, name, r.Stats().Failures, test.failures)
		})
	}
}

func TestABodyThatIsFlowingAtTotalIsNoFailure(t *testing.T) {
	download := testkit.Func(func(req *http.Request) (*http.Response, error) {
		resp := testkit.Reply(200, "")
		resp.Body = io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) { return 1, testkit.Sleep(req.Context(), 700*time.Millisecond) }))
		return resp, nil
	})
	upload := testkit.Func(func(req *http.Request) (*http.Response, error) {
		defer req.Body.Close()
		for {
			_, _ = req.Body.Read(make([]byte, 1<<10))
			if err := testkit.Sleep(req.Context(), 700*time.Millisecond); err != nil {
				return nil, err
			}
		}
	})
	for payload, vendor := range map[string]http.RoundTripper{"": download, testkit.Noise(1 << 20): upload} {
		for _, l := range []layout{merged, separated} {
			synctest.Test(t, func(t *testing.T) {
				kit := l.build(t, presets.Default("api"), vendor)
				for range 6 {
					_, _, err := testkit.Fetch(t.Context(), kit.Client, http.MethodPut, rig.URL, payload)
					if !errors.Is(err, policy.ErrTimeout) || !strings.Contains(err.Error(), "total timeout") {
						t.Errorf("got %v", err)
					}
				}
				if s := kit.Stats(); s.Ignored != 6 || s.Retries != 0 {
					t.Errorf("%s, %d bytes sent: %+v", l, len(payload), s.Counters)
				}
			})
		}
	}
}

func TestAWaitInsideSignIsNotTheVendors(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Rules.Sign = func(req *http.Request) error { return testkit.Sleep(req.Context(), time.Hour) }
			kit := l.build(t, cfg, healthy)
			for range 6 {
				if err := testkit.Get(t.Context(), kit.Client, rig.URL); !errors.Is(err, policy.ErrTimeout) || !policy.NotSent(err) {
					t.Errorf("got %v", err)
				}
			}
			if s := kit.Stats(); s.Ignored != 6 || s.Retries != 0 {
				t.Errorf("%s: %+v", l, s.Counters)
			}
		})
	}
}

func TestAVendorThatOnlyThrottlesIsNotFlooded(t *testing.T) {
	for _, cfg := range []transport.Config{presets.Default("api"), rig.NoHold(presets.Default("api"))} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, cfg, holdfasttest.Status(429))
			steadily(50, 200*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
			if t.Logf("%d requests for 10,000 calls", r.Requests()); r.Requests() > 10_500 {
				t.Fail()
			}
			r.WantState(policy.Closed)
		})
	}
}

// behindRedirects sends /v1/things on twice, each time after hop, to last.
func behindRedirects(hop time.Duration, last holdfasttest.Behavior) holdfasttest.Behavior {
	next := map[string]string{"/v1/things": "/moved", "/moved": "/again"}
	return func(req *http.Request, body []byte) (*http.Response, error) {
		if to, ok := next[req.URL.Path]; ok {
			return holdfasttest.Status(302, "Location", to).After(hop)(req, body)
		}
		return last(req, body)
	}
}

func TestADeadBackendBehindRedirectsIsNotFlooded(t *testing.T) {
	for _, goroutines := range []int{1, 50} {
		for _, l := range []layout{merged, separated} {
			synctest.Test(t, func(t *testing.T) {
				vendor := testkit.InTurn(behindRedirects(time.Millisecond, unavailable))
				kit := l.build(t, presets.Default("api"), vendor)
				testkit.Spread(1000, goroutines, func() { _ = testkit.Get(t.Context(), kit.Client, rig.URL) })
				if s := kit.Stats(); len(vendor.Seen()) > 300 || s.Fires != 1000 || s.Successes != 0 {
					t.Errorf("%s, %d goroutines: %d requests; %+v", l, goroutines, len(vendor.Seen()), s.Counters)
				}
			})
		}
	}
}

func TestRedirectsAreOneCallUnderOneTotal(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		synctest.Test(t, func(t *testing.T) {
			kit := l.build(t, rig.NoHold(presets.Default("api")), behindRedirects(12*time.Second, holdfasttest.Status(200).After(12*time.Second)))
			began := time.Now()
			if err := testkit.Get(t.Context(), kit.Client, rig.URL); !errors.Is(err, policy.ErrTimeout) || time.Since(began) != 30*time.Second {
				t.Errorf("%s: got %v after %v", l, err, time.Since(began))
			}
			kit.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
			testkit.Must(t, testkit.Get(t.Context(), kit.Client, rig.URL))
			time.Sleep(time.Second)
			if s := kit.Stats(); s.Fires != 2 || s.Successes != 1 {
				t.Errorf("%s: a redirect that is not followed is a success, but %+v", l, s.Counters)
			}
		})
	}
}

func TestOneDeadServiceUnderManyNamesIsNotFlooded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), unavailable)
		var n atomic.Int64
		testkit.Spread(40_000, 200, func() { _ = testkit.Get(t.Context(), r.Client(), fmt.Sprintf("https://h%d.test/", n.Add(1)%5000)) })
		if t.Logf("%d requests for 40,000 calls", r.Requests()); r.Requests() > 62_000 || len(r.Events(policy.BudgetSpent)) == 0 {
			t.Errorf("%d events", len(r.Events(policy.BudgetSpent)))
		}
	})
}

func TestARetryThatRunsOutOfTimeLeavesTheEarlierAnswer(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		synctest.Test(t, func(t *testing.T) {
			kit := l.build(t, presets.Default("api"), holdfasttest.Answer(503, "why").After(16*time.Second))
			if status, body, err := testkit.Fetch(t.Context(), kit.Client, http.MethodGet, rig.URL, ""); status != 503 || body != "why" || err != nil {
				t.Errorf("%s: got %d %q %v", l, status, body, err)
			}
		})
	}
}

func TestALimitThatIsOnlyAGuessRefusesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.ZenRows(), &testkit.Plan{Slots: func() int { return 50 }, Work: 35 * time.Second, States: true})
		testkit.Equal(t, "calls that succeeded", r.GetMany(50, 50), 50)
	})
}

func TestZenRowsRecoversFromLostRequests(t *testing.T) {
	for _, states := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			plan := &testkit.Plan{Slots: func() int { return 20 }, Work: 5 * time.Second, States: states}
			r := rig.New(t, presets.ZenRows(), plan)
			lostFrom := time.Now().Add(2 * time.Minute)
			time.AfterFunc(time.Until(lostFrom), func() { r.SetVendor(holdfasttest.Hang) })
			time.AfterFunc(time.Until(lostFrom)+30*time.Second, func() { r.SetVendor(plan) })
			var lastLoss atomic.Int64
			steadily(2, 15*time.Minute, func() (int, string, error) {
				began := time.Since(lostFrom)
				status, body, err := r.Get(t.Context())
				if status != http.StatusOK {
					lastLoss.Store(max(lastLoss.Load(), int64(began)))
				}
				return status, body, err
			})
			last := time.Duration(lastLoss.Load())
			if t.Logf("the last call that was lost began after %v", last); last > 6*time.Minute {
				t.Error("want all well within Total, Reset and a minute")
			}
		})
	}
}

func TestARequestInsideDoObeysItsOwnCircuit(t *testing.T) {
	r := rig.New(t, presets.Default("api"), holdfasttest.Status(200))
	r.Guard().ForceOpen("vendor.test")
	_, err := policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (int, error) { return 0, r.Try(ctx) })
	if r.WantRequests(0); !errors.Is(err, policy.ErrOpen) {
		t.Errorf("got %v", err)
	}
}

func TestSlowAnswersOpenTheCircuitButOurOwnWaitsDoNot(t *testing.T) {
	for latency, want := range map[time.Duration]policy.State{900 * time.Millisecond: policy.Closed, 1100 * time.Millisecond: policy.Open} {
		for _, l := range []layout{merged, separated} {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Default("api")
				cfg.Breaker.Slow, cfg.Limit.Concurrency = time.Second, 1
				cfg.Rules.Sign = func(req *http.Request) error { return testkit.Sleep(req.Context(), time.Second) }
				kit := l.build(t, cfg, holdfasttest.Status(200).After(latency))
				testkit.Spread(5, 5, func() {
					resp := testkit.Open(t, kit.Client, testkit.Request(t.Context(), t, http.MethodGet, rig.URL, nil))
					time.Sleep(2 * time.Second) // a slow reader
					resp.Body.Close()
				})
				if s := kit.Stats(); s.State != want || s.Successes != 5 || (s.Slow == 5) != (want == policy.Open) {
					t.Errorf("%s, %v: %+v", l, latency, s)
				}
			})
		}
	}
}
