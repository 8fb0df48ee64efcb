package transport_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

// These tests are for calls in which both the vendor and the kit had a part.

func TestHungVendorBehindAFullQueueOpensTheCircuit(t *testing.T) {
	for _, limit := range []policy.Limit{{Concurrency: 10}, {Adaptive: true}} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Limit = limit
			hangsFrom := time.Now().Add(time.Minute)
			r := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) {
				if time.Now().Before(hangsFrom) {
					return http.StatusOK, 20 * time.Millisecond
				}
				return http.StatusOK, time.Hour
			}))
			var callers sync.WaitGroup
			for range 5 * 5 * 60 {
				callers.Go(func() { _ = r.Try(t.Context()) })
				time.Sleep(time.Second / 5)
			}
			callers.Wait()
			if toHung := r.Requests() - 300; len(r.Events(policy.Opened)) == 0 || toHung > 50 {
				t.Errorf("%+v: opened %d times, and sent %d requests to the hung vendor", limit, len(r.Events(policy.Opened)), toHung)
			}
		})
	}
}

func TestOverloadOfASlowVendorIsNotItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Concurrency: 5}, 8*time.Second)
		served := r.GetMany(1000, 100)
		if s := r.Stats(); s.Failures != 0 || int64(served) != r.Requests() {
			t.Errorf("%d of %d requests were of use; %+v", served, r.Requests(), s.Counters)
		}
	})
}

func TestFailureStandsWhenItsRetryIsCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.NoHold(presets.Default("api")), testkit.Varying(func() (int, time.Duration) { return http.StatusServiceUnavailable, 300 * time.Millisecond }))
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			_ = r.Try(ctx)
			cancel()
		}
		if s := r.Stats(); s.Failures != 5 || s.Rejects != 15 {
			t.Errorf("stats are %+v, want 5 failures and then refusals", s.Counters)
		}
	})
}

func TestRefusedRetryLeavesTheVendorsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit = policy.Limit{Rate: 1, Queue: -1}
		r := rig.New(t, cfg, holdfasttest.Status(503))
		if code, body, err := r.Get(t.Context()); code != 503 || body != "Service Unavailable" || err != nil || r.Stats().Failures != 1 || r.Stats().Retries != 0 {
			t.Errorf("got %d %q %v; %+v", code, body, err, r.Stats().Counters)
		}
		r.WantRequests(1)
	})
}

func TestThrottledWriteIsNotResentAtTheLastMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Twilio(), holdfasttest.Status(429, "Retry-After", "28"))
		start := time.Now()
		if code, _, err := r.Post(t.Context()); code != 429 || time.Since(start) != 0 {
			t.Errorf("got %d, %v after %v; want the 429 at once", code, err, time.Since(start))
		}
	})
}

func TestCallerThatLeavesBodiesOpenDoesNotOpenTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		r := rig.New(t, presets.Default("api"), testkit.Func(func(req *http.Request) (*http.Response, error) {
			if calls++; calls%100 == 0 {
				return holdfasttest.Status(500)(req, nil)
			}
			return holdfasttest.Status(200)(req, nil)
		}))
		for range 1000 {
			if _, err := r.Client().Post(rig.URL, "text/plain", nil); err != nil { //nolint:bodyclose // the point of the test
				t.Fatal(err)
			}
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		r.WantState(policy.Closed)
	})
}

func TestFailedUploadDoesNotBorrowItsSourcesNotSent(t *testing.T) {
	var took atomic.Int64
	r := rig.New(t, presets.Default("api"), testkit.Func(func(req *http.Request) (*http.Response, error) {
		defer req.Body.Close()
		n, err := io.Copy(io.Discard, req.Body)
		took.Add(n)
		return nil, err
	}))
	body := io.MultiReader(strings.NewReader("record\n"), iotest.ErrReader(policy.ErrOpen))
	_, err := r.Client().Post(rig.URL, "text/plain", body) //nolint:bodyclose // it fails
	if took.Load() == 0 || !errors.Is(err, policy.ErrOpen) || policy.NotSent(err) {
		t.Errorf("the vendor took %d bytes, and NotSent(%v) is %v", took.Load(), err, policy.NotSent(err))
	}
}

func TestShortFixedWaitsDoNotFloodADeadVendor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Breaker, cfg.Retry.Waits = policy.Breaker{}, []time.Duration{250 * time.Millisecond, time.Second}
		r := rig.New(t, cfg, testkit.Varying(func() (int, time.Duration) { return http.StatusServiceUnavailable, 20 * time.Millisecond }))
		r.GetMany(1000, 50)
		if n := r.Requests(); n > 1500 {
			t.Errorf("%d requests for 1,000 calls", n)
		}
	})
}

func TestErrorBodySurvivesAHedgeThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry.HedgeAfter = time.Second
		r := rig.New(t, cfg, holdfasttest.Status(200))
		for range 10 {
			_, _, _ = r.Get(t.Context())
		}
		var attempts atomic.Int64
		r.SetVendor(testkit.Func(func(req *http.Request) (*http.Response, error) {
			if attempts.Add(1) > 1 {
				return holdfasttest.Hang(req, nil)
			}
			time.Sleep(2 * time.Second)
			resp := testkit.Reply(503, "why")
			text := resp.Body
			resp.Body = io.NopCloser(testkit.ReaderFunc(func(p []byte) (int, error) {
				if err := req.Context().Err(); err != nil {
					return 0, err
				}
				return text.Read(p)
			}))
			return resp, nil
		}))
		if code, body, err := r.Get(t.Context()); code != 503 || body != "why" || err != nil {
			t.Errorf("got %d %q %v", code, body, err)
		}
	})
}

func TestOverloadOfAVendorWithSlowBodiesIsNotItsFailure(t *testing.T) {
	for _, bodyTime := range []time.Duration{5 * time.Second, 18 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Limit.Concurrency = 5
			r := rig.New(t, cfg, testkit.Func(func(req *http.Request) (*http.Response, error) {
				resp := testkit.Reply(200, "")
				resp.Body = io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) {
					return 0, cmp.Or(testkit.Sleep(req.Context(), bodyTime), io.EOF)
				}))
				return resp, nil
			}))
			testkit.Spread(500, 100, func() { _, _, _ = r.Get(t.Context()) })
			if s := r.Stats(); s.Failures != 0 || s.Successes != r.Requests() {
				t.Errorf("%v: %d requests; %+v", bodyTime, r.Requests(), s.Counters)
			}
		})
	}
}

func TestTimeoutAfterALongPauseIsNoFailureOfAnUnknownVendor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Resend(), testkit.InTurn(holdfasttest.Status(429, "Retry-After", "24"), holdfasttest.Hang))
		if _, _, err := r.Get(t.Context()); !errors.Is(err, policy.ErrTimeout) || r.Stats().Failures != 0 {
			t.Errorf("got %v; %+v", err, r.Stats().Counters)
		}
	})
}

func TestAnErrorFromSignIsNoFailureInsideDo(t *testing.T) {
	cfg := presets.Default("api")
	cfg.Rules.Sign = func(*http.Request) error { return errors.New("no token") }
	r := rig.New(t, cfg, healthy)
	_, _ = policy.Do(t.Context(), r.Guard(), func(ctx context.Context) (int, error) { return 0, r.Try(ctx) })
	if s := r.Stats(); s.Failures != 0 || s.Ignored != 1 {
		t.Errorf("the counters are %+v", s.Counters)
	}
}
