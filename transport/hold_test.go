package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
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

var (
	healthy      = holdfasttest.Status(200).After(50 * time.Millisecond)
	unavailable  = holdfasttest.Status(503).After(10 * time.Millisecond)
	noConnection = holdfasttest.Fail(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
)

// downFor returns a vendor that answers as down does for d from now, and is then healthy.
func downFor(d time.Duration, down holdfasttest.Behavior) holdfasttest.Behavior {
	back := time.Now().Add(d)
	return func(req *http.Request, body []byte) (*http.Response, error) {
		if time.Now().Before(back) {
			return down(req, body)
		}
		return healthy(req, body)
	}
}

// steadily starts call so many times a second for d, and returns how many did not get a 200.
func steadily(perSecond int, d time.Duration, call func() (int, string, error)) (lost int64) {
	var calls sync.WaitGroup
	var failed atomic.Int64
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second / time.Duration(perSecond)) {
		calls.Go(func() {
			if status, _, _ := call(); status != http.StatusOK {
				failed.Add(1)
			}
		})
	}
	calls.Wait()
	return failed.Load()
}

// warm returns a Rig whose vendor has been healthy for a while.
func warm(t *testing.T, cfg transport.Config) *rig.Rig {
	r := rig.New(t, cfg, healthy)
	r.GetMany(100, 5)
	return r
}

func TestHoldWorksWithTheLayersApart(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		for _, limit := range []policy.Limit{{}, {Rate: 40}} {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Default("api")
				cfg.Limit = limit
				vendor := testkit.InTurn(downFor(10*time.Second, unavailable))
				kit := l.build(t, cfg, vendor)
				lost := steadily(20, 15*time.Second, func() (int, string, error) {
					return testkit.Fetch(t.Context(), kit.Client, http.MethodGet, rig.URL, "")
				})
				if wasted := len(vendor.Seen()) - 300; lost != 0 || wasted > 25 {
					t.Errorf("%s, %+v: %d calls lost, and %d requests wasted", l, limit, lost, wasted)
				}
			})
		}
	}
}

func TestAQueueOfWritesDoesNotDrainIntoAnOutage(t *testing.T) {
	for _, l := range []layout{merged, separated} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Twilio()
			cfg.Limit.Rate = 20
			kit := l.build(t, cfg, downFor(5*time.Second, unavailable))
			var lost atomic.Int64
			var calls sync.WaitGroup
			for range 100 {
				calls.Go(func() {
					if status, _, _ := testkit.Fetch(t.Context(), kit.Client, http.MethodPost, rig.URL, "sms"); status != http.StatusOK {
						lost.Add(1)
					}
				})
			}
			if calls.Wait(); lost.Load() > 10 {
				t.Errorf("%s: %d of 100 writes were lost", l, lost.Load())
			}
		})
	}
}

func TestHeldCallGivesUpInTimeAndSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		r.SetVendor(unavailable)
		first := time.Now()
		answered := make(chan int)
		go func() { status, _, _ := r.Get(t.Context()); answered <- status }()
		time.Sleep(9 * time.Second)

		var held *policy.HeldError
		for held == nil { // any one may be chosen as a probe
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			began := time.Now()
			err := r.Try(ctx)
			cancel()
			if held, _ = errors.AsType[*policy.HeldError](err); held != nil &&
				(!errors.Is(err, policy.ErrHeld) || !policy.NotSent(err) || held.Cause != "status 503" || time.Since(began) >= 500*time.Millisecond) {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		done := r.Start(ctx)
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled call got %v", err)
		}
		if status := <-answered; status != http.StatusServiceUnavailable || time.Since(first) > 27*time.Second+10*time.Millisecond {
			t.Errorf("a call with an answer of its own got %d after %v", status, time.Since(first))
		}
	})
}

func TestALongOutageOpensTheCircuitWhenItOutlastsHold(t *testing.T) {
	for name, test := range map[string]struct {
		vendor  holdfasttest.Behavior
		breaker bool
		opens   int
	}{
		"503": {unavailable, true, 1}, "no breaker": {unavailable, false, 0}, "429": {holdfasttest.Status(429), true, 0},
		"503 behind redirects": {behindRedirects(time.Millisecond, unavailable), true, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			if cfg.Retry.Hold = 10 * time.Second; !test.breaker {
				cfg.Breaker = policy.Breaker{}
			}
			r, began := warm(t, cfg), time.Now()
			r.SetVendor(test.vendor)
			steadily(20, 40*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
			opened := r.Events(policy.Opened)
			if len(opened) != test.opens || (test.opens == 1 && (opened[0].Time.Sub(began)-11*time.Second).Abs() > 1100*time.Millisecond) {
				t.Errorf("%s: opened %+v", name, opened)
			}
			if took := time.Since(began); took > 50*time.Second {
				t.Errorf("%s: the last call ended after %v, so calls still wait", name, took)
			}
		})
	}
}

func TestAHoldIsReportedOnceIfItLasts(t *testing.T) {
	for outage, lines := range map[time.Duration]int{500 * time.Millisecond: 0, 8 * time.Second: 2} {
		synctest.Test(t, func(t *testing.T) {
			r, began := warm(t, presets.Default("api")), time.Now()
			r.SetVendor(downFor(outage, unavailable))
			var during policy.Stats
			time.AfterFunc(outage-100*time.Millisecond, func() { during = r.Stats() })
			steadily(50, 15*time.Second, func() (int, string, error) { return r.Get(t.Context()) })
			c := during.Circuits[0]
			if c.State != policy.Closed || c.Waiting == 0 || len(c.Parts) != 1 || !c.Parts[0].HeldSince.Equal(began) || c.Parts[0].Cause != "status 503" {
				t.Errorf("during the hold the circuit was %+v", c)
			}
			if after := r.Stats(); after.Held < int64(c.Waiting) || after.Circuits[0].Parts != nil || r.Log.Count("\n") != lines {
				t.Errorf("after %v the stats are %+v, and the log:\n%s", outage, after, &r.Log)
			}
			if ended := r.Events(policy.HoldEnded); lines > 0 && (len(r.Events(policy.Holding)) != 1 || len(ended) != 1 || ended[0].Held != r.Stats().Held) {
				t.Errorf("the events are %+v and %+v", r.Events(policy.Holding), ended)
			}
		})
	}
}

// heapOfWaitingCallers returns the heap that n calls take while they wait, with no library.
func heapOfWaitingCallers(t *testing.T, n int) int64 {
	ctx, cancel := context.WithCancel(t.Context())
	defer synctest.Wait()
	defer cancel()
	before := testkit.LiveHeap()
	for range n {
		go testkit.Fetch(ctx, &http.Client{Transport: testkit.Func(waitUnread)}, http.MethodPost, rig.URL, "payload") //nolint:errcheck // cancelled
	}
	synctest.Wait()
	return testkit.LiveHeap() - before
}

func waitUnread(req *http.Request) (*http.Response, error) { return holdfasttest.Hang(req, nil) }

func TestTenThousandHeldCallsAreSmallAndTheNextIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Twilio(), holdfasttest.Status(429, "Retry-After", "15"))
		var calls sync.WaitGroup
		post := func() {
			if status, _, err := r.Post(t.Context()); status != http.StatusOK {
				t.Errorf("got %d, %v", status, err)
			}
		}
		for range 4 {
			calls.Go(post)
			synctest.Wait()
		}
		own := heapOfWaitingCallers(t, 10_000)
		before, goroutines := testkit.LiveHeap(), runtime.NumGoroutine()
		for range 10_000 {
			calls.Go(post)
		}
		synctest.Wait()
		grew := testkit.LiveHeap() - before - own
		t.Logf("10,000 held calls add %d KiB of heap", grew>>10)
		if extra := runtime.NumGoroutine() - goroutines - 10_000; grew > 32<<20 || extra > 5 || r.Stats().Circuits[0].Waiting != 10_000 {
			t.Errorf("%d calls are held, with %d more goroutines", r.Stats().Circuits[0].Waiting, extra)
		}
		began := time.Now()
		if _, _, err := r.Post(t.Context()); !errors.Is(err, policy.ErrLimit) || !policy.NotSent(err) || time.Since(began) != 0 {
			t.Errorf("one more got %v after %v", err, time.Since(began))
		}
		r.WantRequests(4)
		r.SetVendor(healthy)
		calls.Wait()
	})
}

func TestALoneCall(t *testing.T) {
	busy := func() holdfasttest.Behavior {
		script := testkit.InTurn(holdfasttest.Fail(&net.OpError{Op: "read", Err: syscall.ECONNRESET}), downFor(5*time.Second, holdfasttest.Status(409)))
		return func(req *http.Request, _ []byte) (*http.Response, error) {
			req.Body = nil
			return script.RoundTrip(req)
		}
	}
	for name, test := range map[string]struct {
		vendor   func() holdfasttest.Behavior
		status   int
		requests int64 // at most
	}{
		"503 for 40 s":             {func() holdfasttest.Behavior { return downFor(40*time.Second, unavailable) }, 200, 14},
		"no connection for 65 s":   {func() holdfasttest.Behavior { return downFor(65*time.Second, noConnection) }, 200, 19},
		"its first gets no answer": {func() holdfasttest.Behavior { return downFor(time.Second, holdfasttest.Hang) }, 200, 2},
		"no answers for 30 s":      {func() holdfasttest.Behavior { return downFor(30*time.Second, holdfasttest.Hang) }, 200, 3},
		"409 after a lost reply":   {busy, 200, 9},
		"500":                      {func() holdfasttest.Behavior { return holdfasttest.Status(500) }, 500, 4},
		"409 for another reason":   {func() holdfasttest.Behavior { return holdfasttest.Status(409) }, 409, 4},
	} {
		synctest.Test(t, func(t *testing.T) {
			keys := map[string]bool{}
			var mu sync.Mutex
			vendor := test.vendor()
			r := rig.New(t, presets.Stripe(), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
				mu.Lock()
				keys[req.Header.Get("Idempotency-Key")] = true
				mu.Unlock()
				return vendor(req, body)
			}))
			if status, _, err := r.Post(t.Context()); status != test.status || r.Requests() > test.requests || len(keys) != 1 {
				t.Errorf("%s: got %d, %v, in %d requests with %d keys", name, status, err, r.Requests(), len(keys))
			}
		})
	}
}

func TestAttemptsIsAHardCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry.Attempts = 6
		r := rig.New(t, cfg, unavailable)
		_ = r.Try(t.Context())
		r.WantRequests(6)
	})
}

func TestASlowAnswerIsNotLostToBeingThoughtStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		r.SetVendor(holdfasttest.Status(200).After(25 * time.Second))
		for _, call := range []func(context.Context) (int, string, error){r.Post, r.Get} {
			began := time.Now()
			if status, _, err := call(t.Context()); status != http.StatusOK || time.Since(began) != 25*time.Second {
				t.Errorf("got %d, %v after %v", status, err, time.Since(began))
			}
		}
		r.WantRequests(100 + 1 + 5) // reads have been quick, so others go beside it after 2, 4, 8 and 16 s
	})
}

func TestASlowVendorResumesInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := holdfasttest.Status(200).After(12 * time.Second)
		r := rig.New(t, presets.Default("api"), slow)
		r.GetMany(10, 10)
		r.SetVendor(unavailable)
		time.AfterFunc(3*time.Second, func() { r.SetVendor(slow) })
		if lost := steadily(20, time.Minute, func() (int, string, error) { return r.Get(t.Context()) }); lost != 0 {
			t.Errorf("%d calls were lost", lost)
		}
	})
}

func TestAFallbackIsTakenAtOnceUnlessItDeclines(t *testing.T) {
	for _, declines := range []bool{false, true} {
		for _, l := range []layout{merged, separated} {
			synctest.Test(t, func(t *testing.T) {
				vendor := testkit.InTurn(healthy, downFor(10*time.Second, unavailable))
				kit := l.build(t, presets.Default("api"), vendor, func(_ *http.Request, cause error) (*http.Response, error) {
					if declines {
						return nil, cause
					}
					return testkit.Reply(200, "spare"), nil
				})
				var waited atomic.Int64
				lost := steadily(20, 20*time.Second, func() (int, string, error) {
					defer func(began time.Time) { waited.Add(int64(time.Since(began))) }(time.Now())
					return testkit.Fetch(t.Context(), kit.Client, http.MethodGet, rig.URL, "")
				})
				if s := kit.Stats(); lost != 0 || (waited.Load() > int64(time.Minute)) != declines || (s.Fallbacks == 0) != declines || s.Rejects != 0 {
					t.Errorf("%s, declines %t: %d lost, waited %v; %+v", l, declines, lost, time.Duration(waited.Load()), s.Counters)
				}
			})
		}
	}
}

func TestOldFailuresHoldNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Twilio())
		r.SetVendor(unavailable)
		testkit.Spread(4, 1, func() { _, _, _ = r.Post(t.Context()) })
		time.Sleep(29 * time.Second)
		r.SetVendor(holdfasttest.Status(200).After(2 * time.Second))
		began := time.Now()
		testkit.Spread(100, 100, func() { _, _, _ = r.Post(t.Context()) })
		if s := r.Stats(); s.Successes != 200 || time.Since(began) != 2*time.Second {
			t.Errorf("after %v the stats are %+v", time.Since(began), s.Counters)
		}
	})
}

func TestAnOutageWithADistantRetryAfterHoldsNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Stripe())
		r.SetVendor(downFor(5*time.Second, holdfasttest.Status(503, "Retry-After", "3600")))
		if lost := steadily(10, 20*time.Second, func() (int, string, error) { return r.Get(t.Context()) }); lost > 50 {
			t.Errorf("%d calls were lost, though only 50 met the outage", lost)
		}
	})
}

func TestAVendorThatOnlySlowsDownLosesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("a"))
		r.SetVendor(holdfasttest.Status(200).After(14 * time.Second))
		if lost := steadily(10, time.Minute, func() (int, string, error) { return r.Get(t.Context()) }); lost != 0 {
			t.Errorf("%d calls were lost", lost)
		}
	})
}

func TestAFullQueueRefusesNoCallOnceTheVendorIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("a")
		cfg.Limit.Queue = 500
		r := warm(t, cfg)
		r.SetVendor(downFor(2*time.Second, unavailable))
		// At most the calls of the outage, and of one gap between probes, less those that had room.
		if lost := steadily(1000, 5*time.Second, func() (int, string, error) { return r.Get(t.Context()) }); lost > 2000+550-500 {
			t.Errorf("%d calls were lost", lost)
		}
	})
}

// net/http sends a keyed write again by itself when a reused connection drops.
func TestA429AfterAHiddenResendDoesNotProveThatNothingWasDone(t *testing.T) {
	var arrivals atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch arrivals.Add(1) {
		case 1:
		case 2:
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	cfg := presets.Default("a")
	cfg.Retry.Attempts = 1
	tr, err := transport.New(cfg, transport.WithBase(server.Client().Transport))
	if err != nil {
		t.Fatal(err)
	}
	var report *policy.Report
	for range 2 {
		var ctx context.Context
		ctx, report = policy.ContextWithReport(t.Context())
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader("x"))
		req.Header.Set("Idempotency-Key", "k")
		if resp, err := tr.Client().Do(req); err == nil {
			_ = resp.Body.Close()
		}
	}
	if report.Effect() != policy.EffectPerhaps {
		t.Errorf("after %d arrivals: %v", arrivals.Load()-1, report)
	}
}

func TestManyThrottledKeysLeaveRoomForAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), picking(func(req *http.Request) holdfasttest.Behavior {
			if req.Header.Get("Authorization") != "good" {
				return holdfasttest.Throttle(time.Hour)
			}
			return holdfasttest.Healthy
		}))
		for n := range 4 * 1100 {
			callWith(r, "GET /v1/things", fmt.Sprint("key", n/4))
			callWith(r, "GET /v1/things", "good")
		}
		time.Sleep(10 * time.Minute)
		r.SetVendor(downFor(10*time.Second, holdfasttest.Status(http.StatusServiceUnavailable)))
		if lost := steadily(50, 10*time.Second, func() (int, string, error) { return r.Post(t.Context()) }); lost > 20 {
			t.Errorf("%d of 500 writes were lost", lost)
		}
	})
}

func TestACrowdAtAColdStartRidesOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := holdfasttest.Status(http.StatusServiceUnavailable).After(50 * time.Millisecond)
		r := rig.New(t, presets.Default("api"), downFor(3*time.Second, down))
		testkit.Equal(t, "calls that succeeded", r.GetMany(3000, 3000), 3000)
	})
}

func TestALoneCallWaitsNoLongerThanHold(t *testing.T) {
	cfg := presets.OpenAI() // its Total is far longer
	for range 50 {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := rig.New(t, cfg, holdfasttest.Refused).Try(t.Context())
			if took := time.Since(began); !policy.NotSent(err) || took > cfg.Retry.Hold {
				t.Errorf("after %v: %v", took, err)
			}
		})
	}
}
