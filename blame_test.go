package holdfast_test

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

	"github.com/jarcoal/httpmock"

	"github.com/holdfast/holdfast/internal/testkit"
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
			r := newRig(t, cfg, func() (int, time.Duration) {
				if time.Now().Before(hangsFrom) {
					return http.StatusOK, 20 * time.Millisecond
				}
				return http.StatusOK, time.Hour
			})
			var callers sync.WaitGroup
			for range 5 * 5 * 60 {
				callers.Go(func() { _ = r.fetch(t.Context()) })
				time.Sleep(time.Second / 5)
			}
			callers.Wait()
			if toHung := r.requests.Load() - 300; r.opened.Load() == 0 || toHung > 50 {
				t.Errorf("%+v: opened %d times, and sent %d requests to the hung vendor", limit, r.opened.Load(), toHung)
			}
		})
	}
}

func TestOverloadOfASlowVendorIsNotItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Concurrency: 5}, 8*time.Second)
		served := r.get(t, 1000, 100)
		if s := r.Stats(); s.Failures != 0 || int64(served) != r.requests.Load() {
			t.Errorf("%d of %d requests were of use; %+v", served, r.requests.Load(), s.Counters)
		}
	})
}

func TestFailureStandsWhenItsRetryIsCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, presets.Default("api"), func() (int, time.Duration) { return http.StatusServiceUnavailable, 300 * time.Millisecond })
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			_ = r.fetch(ctx)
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
		m := newMocked(t, cfg, status(503))
		if code, body, err := m.get(); code != 503 || body != "Service Unavailable" || err != nil || m.Stats().Failures != 1 || m.Stats().Retries != 0 {
			t.Errorf("got %d %q %v; %+v", code, body, err, m.Stats().Counters)
		}
		m.wantRequests(1)
	})
}

func TestThrottledWriteIsNotResentAtTheLastMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMocked(t, presets.Twilio(), status(429).HeaderSet(http.Header{"Retry-After": {"28"}}))
		start := time.Now()
		if code, _, err := m.post(t.Context()); code != 429 || time.Since(start) != 0 {
			t.Errorf("got %d, %v after %v; want the 429 at once", code, err, time.Since(start))
		}
	})
}

func TestCallerThatLeavesBodiesOpenDoesNotOpenTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		m := newMocked(t, presets.Default("api"), func(req *http.Request) (*http.Response, error) {
			if calls++; calls%100 == 0 {
				return status(500)(req)
			}
			return status(200)(req)
		})
		for range 1000 {
			if _, err := m.Client().Post(vendorURL, "text/plain", nil); err != nil { //nolint:bodyclose // the point of the test
				t.Fatal(err)
			}
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		m.wantState(policy.Closed)
	})
}

func TestFailedUploadDoesNotBorrowItsSourcesNotSent(t *testing.T) {
	var took atomic.Int64
	m := newMocked(t, presets.Default("api"), httpmock.Responder(func(req *http.Request) (*http.Response, error) {
		defer req.Body.Close()
		n, err := io.Copy(io.Discard, req.Body)
		took.Add(n)
		return nil, err
	}))
	body := io.MultiReader(strings.NewReader("record\n"), iotest.ErrReader(policy.ErrOpen))
	_, err := m.Client().Post(vendorURL, "text/plain", body) //nolint:bodyclose // it fails
	if took.Load() == 0 || !errors.Is(err, policy.ErrOpen) || policy.NotSent(err) {
		t.Errorf("the vendor took %d bytes, and NotSent(%v) is %v", took.Load(), err, policy.NotSent(err))
	}
}

func TestShortFixedWaitsDoNotFloodADeadVendor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Breaker, cfg.Retry.Waits = policy.Breaker{}, []time.Duration{250 * time.Millisecond, time.Second}
		r := newRig(t, cfg, func() (int, time.Duration) { return http.StatusServiceUnavailable, 20 * time.Millisecond })
		r.get(t, 1000, 50)
		if n := r.requests.Load(); n > 1500 {
			t.Errorf("%d requests for 1,000 calls", n)
		}
	})
}

func TestErrorBodySurvivesAHedgeThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry.HedgeAfter = time.Second
		m := newMocked(t, cfg, status(200))
		for range 10 {
			_, _, _ = m.get()
		}
		var attempts atomic.Int64
		m.answer(func(req *http.Request) (*http.Response, error) {
			if attempts.Add(1) > 1 {
				return hang(req)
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
		})
		if code, body, err := m.get(); code != 503 || body != "why" || err != nil {
			t.Errorf("got %d %q %v", code, body, err)
		}
	})
}

func TestOverloadOfAVendorWithSlowBodiesIsNotItsFailure(t *testing.T) {
	for _, bodyTime := range []time.Duration{5 * time.Second, 18 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Limit.Concurrency = 5
			m := newMocked(t, cfg, func(req *http.Request) (*http.Response, error) {
				resp := testkit.Reply(200, "")
				resp.Body = io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) {
					return 0, cmp.Or(testkit.Sleep(req.Context(), bodyTime), io.EOF)
				}))
				return resp, nil
			})
			testkit.Spread(500, 100, func() { _, _, _ = m.get() })
			if s := m.Stats(); s.Failures != 0 || int(s.Successes) != m.mock.GetTotalCallCount() {
				t.Errorf("%v: %d requests; %+v", bodyTime, m.mock.GetTotalCallCount(), s.Counters)
			}
		})
	}
}

func TestTimeoutAfterALongPauseIsNoFailureOfAnUnknownVendor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMocked(t, presets.Resend(), status(429).HeaderSet(http.Header{"Retry-After": {"24"}}).Then(hang))
		if _, _, err := m.get(); !errors.Is(err, policy.ErrTimeout) || m.Stats().Failures != 0 {
			t.Errorf("got %v; %+v", err, m.Stats().Counters)
		}
	})
}
