package transport_test

// These are cases in which a library can do worse than none.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// succeeds makes a call that is given as "METHOD /path" or "METHOD /path body".
func succeeds(r *rig.Rig, call string) bool {
	method, rest, _ := strings.Cut(call, " ")
	path, body, _ := strings.Cut(rest, " ")
	status, _, err := testkit.Fetch(r.T.Context(), r.Client(), method, "https://vendor.test"+path, body)
	return status == http.StatusOK && err == nil
}

// lostOf starts n calls, gap apart, and returns how many failed that do not contain "bad".
func lostOf(r *rig.Rig, n int, gap time.Duration, call func(i int) string) int {
	var lost atomic.Int64
	var callers sync.WaitGroup
	for i := range n {
		next := call(i)
		callers.Go(func() {
			if !succeeds(r, next) && !strings.Contains(next, "bad") {
				lost.Add(1)
			}
		})
		time.Sleep(gap)
	}
	callers.Wait()
	return int(lost.Load())
}

// badOnes gives fault to the requests that contain "bad", and serves the others.
func badOnes(fault holdfasttest.Behavior) holdfasttest.Behavior {
	return func(req *http.Request, body []byte) (*http.Response, error) {
		if strings.Contains(req.URL.Path+string(body), "bad") {
			return fault(req, body)
		}
		return healthy(req, body)
	}
}

// name returns a word for i that has no digit.
func name(i int) string {
	return strings.Map(func(digit rune) rune { return 'k' + digit - '0' }, strconv.Itoa(i))
}

func TestPartialFaultsCostNoGoodCall(t *testing.T) {
	serverError := holdfasttest.Status(500).After(10 * time.Millisecond)
	// pick returns bad for a share of calls, and otherwise good. Each gets the call's name.
	pick := func(share float64, bad, good string) func(int) string {
		dice := rand.New(rand.NewPCG(1, 1))
		return func(i int) string {
			if dice.Float64() < share {
				return strings.ReplaceAll(bad, "NAME", name(i))
			}
			return strings.ReplaceAll(good, "NAME", name(i))
		}
	}
	for title, test := range map[string]struct {
		fault    holdfasttest.Behavior
		calls    int
		gap      time.Duration
		call     func(int) string
		mostLost int
	}{
		"a burst of writes, 1% of which fail at once": {holdfasttest.Status(500), 5000, 0, pick(0.01, "POST /orders bad", "POST /orders good"), 0},
		"one shard in four":                           {unavailable, 6000, 10 * time.Millisecond, pick(0.25, "GET /items/badNAME", "GET /items/NAME"), 45},
		"one route, under names that have no digits":  {serverError, 4000, 30 * time.Millisecond, pick(0.5, "GET /users/NAME/badge", "GET /users/NAME/notes"), 0},
		"one GraphQL operation, with most calls":      {serverError, 6000, 20 * time.Millisecond, pick(0.6, "POST /graphql bad", "POST /graphql good"), 0},
		"one bad item each second, and a good one in ten": {serverError, 1800, time.Second, func(i int) string {
			if i%10 == 9 {
				return "GET /items/" + strconv.Itoa(i)
			}
			return "GET /items/bad"
		}, 0},
	} {
		t.Run(title, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Default("api")
				cfg.Rules.Subject = func(req *http.Request, body []byte) string {
					if req.URL.Path != "/graphql" {
						return ""
					}
					return string(body)
				}
				r := rig.New(t, cfg, badOnes(test.fault))
				if lost := lostOf(r, test.calls, test.gap, test.call); lost > test.mostLost {
					t.Errorf("%d good calls were lost, want at most %d\n%s", lost, test.mostLost, &r.Log)
				}
			})
		})
	}
}

func TestBadNeighboursInALoopCostNoGoodItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), badOnes(holdfasttest.Status(500)))
		for i := range 2000 {
			if i >= 200 && i < 205 {
				succeeds(r, "GET /items/bad"+strconv.Itoa(i))
			} else if !succeeds(r, "GET /items/"+strconv.Itoa(i)) {
				t.Fatalf("item %d was lost\n%s", i, &r.Log)
			}
		}
	})
}

func TestADeadShardGetsFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), badOnes(unavailable))
		dice, doomed := rand.New(rand.NewPCG(1, 1)), 0
		lost := lostOf(r, 4000, 20*time.Millisecond, func(i int) string {
			if dice.IntN(8) > 0 {
				return "GET /items/" + name(i)
			}
			doomed++
			return "GET /items/bad" + name(i)
		})
		if requests := int(r.Requests()) - (4000 - doomed); lost > 0 || requests > 5*doomed {
			t.Errorf("%d good calls were lost, and %d doomed ones sent %d requests", lost, doomed, requests)
		}
	})
}

func TestASlowPutIsNeverOvertaken(t *testing.T) {
	for _, method := range []string{http.MethodPut, http.MethodDelete} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Retry.HedgeAfter = time.Second
			r := rig.New(t, cfg, healthy)
			lostOf(r, 30, time.Second, func(int) string { return method + " /value v0" })
			r.SetVendor(testkit.InTurn(holdfasttest.Status(200).After(6*time.Second), healthy))
			if !succeeds(r, method+" /value v1") {
				t.Error("the call failed")
			}
			r.WantRequests(31)
		})
	}
}

func TestASlowPostWithNoKeyIsNeverOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := transport.ContextWithRepeat(t.Context(), true)
		r := rig.New(t, presets.Default("api"), testkit.InTurn(healthy, healthy.After(6*time.Second), healthy))
		for range 2 {
			_, _, err := r.Post(ctx)
			testkit.Must(t, err)
		}
		r.WantRequests(2)
	})
}

func TestWritesThatHungInABlipOpenNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Breaker.Consecutive = 20
		r := rig.New(t, cfg, badOnes(holdfasttest.Hang))
		lost := lostOf(r, 446, 5*time.Millisecond, func(i int) string {
			if i < 25 {
				return "POST /orders bad"
			}
			if i == 146 {
				time.Sleep(31 * time.Second)
			}
			return "POST /orders good"
		})
		testkit.Equal(t, "good calls lost", lost, 0)
		r.WantState(policy.Closed)
	})
}

func TestAHealthySlowRouteIsLeftAlone(t *testing.T) {
	for call, latency := range map[string]time.Duration{"GET /report": 12 * time.Second, "POST /report rows": 25 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), holdfasttest.Status(200).After(latency).When(func(req *http.Request) bool { return req.URL.Path == "/report" }))
			lost := lostOf(r, 246, 500*time.Millisecond, func(i int) string { return [...]string{"GET /status", call}[i%2] })
			testkit.Equal(t, "calls lost", lost, 0)
			r.WantRequests(246)
		})
	}
}

// Where only some calls can be retried, those take places that the others would have had. No
// more are lost in all, but more of them are writes. docs/guarantees.md says so.
func TestAVendorThatShedsLoadLosesNoMoreThanWithNoLibrary(t *testing.T) {
	const calls, perSecond = 6000, 100
	for _, mix := range [][]string{{"POST /orders order"}, {"POST /orders order", "GET /items", "GET /prices"}} {
		lostUnder := func(cfg transport.Config) (lost int) {
			synctest.Test(t, func(t *testing.T) {
				capacity, dice := rate.NewLimiter(perSecond*2/3, 10), rand.New(rand.NewPCG(1, 1))
				r := rig.New(t, cfg, holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
					if !capacity.Allow() {
						return unavailable(req, body)
					}
					return healthy(req, body)
				}))
				lost = lostOf(r, calls, 0, func(i int) string {
					time.Sleep(time.Duration(dice.ExpFloat64() * float64(time.Second) / perSecond))
					return mix[i%len(mix)]
				})
			})
			return lost
		}
		if ours, bare := lostUnder(presets.Default("api")), lostUnder(transport.Config{Policy: policy.Policy{Name: "bare"}}); ours > bare {
			t.Errorf("%v: %d calls were lost, and %d with no library", mix, ours, bare)
		}
	}
}

func TestAChainOfServicesMultipliesRetriesByLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last := rig.New(t, presets.Default("vendor"), badOnes(unavailable))
		first := last
		for range 2 {
			next := first
			first = rig.New(t, presets.Default("service"), holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
				if testkit.Do(next.Client(), testkit.Request(req.Context(), t, req.Method, req.URL.String(), nil)).Resp == nil {
					return testkit.Reply(503, ""), nil
				}
				return badOnes(unavailable)(req, nil)
			}))
		}
		lostOf(first, 20, time.Second, func(i int) string { return "GET /items/" + strconv.Itoa(i) })
		succeeds(first, "GET /items/bad")
		if requests := last.Requests() - 20; requests > 25 {
			t.Errorf("one bad item brought the vendor %d requests", requests)
		}
	})
}

func TestWhatIsKeptOfFailuresIsBoundedAndFreed(t *testing.T) {
	for title, url := range map[string]func(i int) string{
		"pages on 1,000 hosts": func(i int) string { return fmt.Sprintf("https://%s.test/%s/%s", name(i%1000), name(i/1000%7), name(i)) },
		"pages on one host":    func(i int) string { return fmt.Sprintf("https://vendor.test/%s/%s", name(i/5), name(i%5)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			dice := rand.New(rand.NewPCG(1, 1))
			vendor := testkit.Varying(func() (int, time.Duration) { return [...]int{200, 200, 500}[dice.IntN(3)], time.Millisecond })
			client := rig.Transport(t, presets.Default("crawler"), transport.WithBase(vendor)).Client()
			var n atomic.Int64
			before := testkit.LiveHeap()
			testkit.Spread(30_000, 100, func() { _ = testkit.Get(t.Context(), client, url(int(n.Add(1)))) })
			busy := testkit.LiveHeap() - before
			time.Sleep(time.Hour)
			idle := testkit.LiveHeap() - before
			t.Logf("%s: %d KiB, and %d KiB an hour later", title, busy>>10, idle>>10)
			if busy > 40<<20 || idle > 20<<20 {
				t.Fail()
			}
			client.CloseIdleConnections() // it must still be live above
		})
	}
}

func TestASlowReadIsNotLostToTheRefusalOfItsSecondAttempt(t *testing.T) {
	for want, first := range map[int]holdfasttest.Behavior{http.StatusOK: healthy.After(20 * time.Second), http.StatusGone: holdfasttest.Hang} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), testkit.InTurn(first, holdfasttest.Status(http.StatusGone)))
			if status, _, err := r.Get(t.Context()); status != want || err != nil {
				t.Errorf("got %d, %v, want %d", status, err, want)
			}
		})
	}
}

func TestAHostWithNoHTTPSIsStillReachedOverHTTP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
			if req.URL.Scheme == "https" {
				return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
			}
			return healthy(req, body)
		}))
		var pages atomic.Int64
		lost := steadily(1, time.Minute, func() (int, string, error) {
			page := fmt.Sprint("://vendor.test/pages/", pages.Add(1))
			_ = testkit.Get(t.Context(), r.Client(), "https"+page) // it is refused
			return testkit.Fetch(t.Context(), r.Client(), http.MethodGet, "http"+page, "")
		})
		testkit.Equal(t, "calls lost", lost, 0)
	})
}

// A helper with "defer cancel()" that returns the response does this, and so does an errgroup.
func TestABodyThatHasArrivedCanBeReadAfterItsContextEnds(t *testing.T) {
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		synctest.Test(t, func(t *testing.T) {
			server := conformance.ServeInMemory(t, p, func(_ int, w http.ResponseWriter, _ *http.Request) { conformance.Answer(w, http.StatusOK, "hello") })
			for name, rt := range map[string]http.RoundTripper{"bare": server.Base, "ours": rig.New(t, presets.Default("api"), server.Base)} {
				for _, cancelAfter := range []time.Duration{time.Millisecond, 5 * time.Second} { // before its deadline, and after
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					resp := testkit.Open(t, &http.Client{Transport: rt}, testkit.Request(ctx, t, http.MethodGet, server.URL, nil))
					time.Sleep(cancelAfter)
					cancel()
					time.Sleep(time.Second)
					body, err := io.ReadAll(resp.Body)
					testkit.Must(t, resp.Body.Close())
					if string(body) != "hello" || err != nil {
						t.Errorf("%s, cancelled after %v: got %q, %v", name, cancelAfter, body, err)
					}
				}
			}
		})
	})
}

func TestACancelEndsAReadWhateverTheBase(t *testing.T) {
	for _, readAfter := range []time.Duration{0, 2 * time.Second} { // before the cancel, and after
		synctest.Test(t, func(t *testing.T) {
			server := conformance.ServeInMemory(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, req *http.Request) {
				_, _ = io.WriteString(w, strings.Repeat("x", 200<<10))
				<-req.Context().Done()
			})
			r := rig.New(t, presets.Default("api"), hidingCancels(server.Base))
			ctx, cancel := context.WithCancel(t.Context())
			resp := testkit.Open(t, r.Client(), testkit.Request(ctx, t, http.MethodGet, server.URL, nil))
			defer resp.Body.Close()
			time.AfterFunc(time.Second, cancel)
			began := time.Now()
			time.Sleep(readAfter)
			_, err := io.ReadAll(resp.Body)
			if took := time.Since(began); !errors.Is(err, context.Canceled) || took > 3*time.Second {
				t.Errorf("got %v after %v", err, took)
			}
		})
	}
}

func TestAnUnreadBodyIsFreedWhateverTheBase(t *testing.T) {
	for _, cancelAfter := range []time.Duration{0, 2 * time.Second} { // before its deadline, and after
		synctest.Test(t, func(t *testing.T) {
			var freed atomic.Bool
			server := conformance.ServeInMemory(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, strings.Repeat("x", 4<<20))
				freed.Store(true)
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			cfg := presets.Default("api")
			resp := testkit.Open(t, rig.New(t, cfg, hidingCancels(server.Base)).Client(), testkit.Request(ctx, t, http.MethodGet, server.URL, nil))
			defer resp.Body.Close()
			time.Sleep(cancelAfter)
			cancel()
			time.Sleep(cfg.Timeout.Total + time.Second)
			testkit.Equal(t, "the connection was freed", freed.Load(), true)
		})
	}
}

func TestAStreamThatFlowsEndsWithItsContextWhateverTheBase(t *testing.T) {
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		synctest.Test(t, func(t *testing.T) {
			server := conformance.ServeInMemory(t, p, func(_ int, w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				for n := 0; n < 1000 && req.Context().Err() == nil; n++ {
					_, _ = io.WriteString(w, "data: x\n\n")
					_ = http.NewResponseController(w).Flush()
					time.Sleep(7 * time.Millisecond)
				}
			})
			ctx, cancel := context.WithCancel(t.Context())
			resp := testkit.Open(t, rig.New(t, presets.Default("api"), hidingCancels(server.Base)).Client(), testkit.Request(ctx, t, http.MethodGet, server.URL, nil))
			defer resp.Body.Close()
			cancel()
			time.Sleep(time.Second)
			began := time.Now()
			_, err := io.Copy(io.Discard, resp.Body)
			if took := time.Since(began); took > time.Second || !errors.Is(err, context.Canceled) {
				t.Errorf("after %v: %v", took, err)
			}
			time.Sleep(time.Second) // for the handler to end
		})
	})
}

// hidingCancels keeps the caller's context from net/http, as a cache that shares a fetch does.
func hidingCancels(base http.RoundTripper) http.RoundTripper {
	return testkit.Func(func(req *http.Request) (*http.Response, error) {
		return base.RoundTrip(req.WithContext(context.WithoutCancel(req.Context())))
	})
}

func TestAStreamThatIsReadAfterACancelNeedsItsFinalEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := conformance.ServeInMemory(t, conformance.HTTP2, func(_ int, w http.ResponseWriter, _ *http.Request) {
			const event = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, event)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(100 * time.Millisecond)
			_, _ = io.WriteString(w, event)
		})
		ctx, cancel := context.WithCancel(t.Context())
		req := testkit.Request(ctx, t, http.MethodPost, server.URL+"/v1/chat/completions", strings.NewReader(`{"stream":true}`))
		resp := testkit.Open(t, rig.New(t, presets.OpenAI(), server.Base).Client(), req)
		defer resp.Body.Close()
		time.Sleep(time.Second)
		cancel()
		if body, err := io.ReadAll(resp.Body); err == nil {
			t.Errorf("it ended cleanly: %q", body)
		}
	})
}

func TestWritesThatTimeOutLongAfterABlipOpenNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Breaker.Window = 10 * time.Second // so the successes are forgotten by then
		r := rig.New(t, cfg, holdfasttest.NewVendor(holdfasttest.Hang.Times(20)))
		lostOf(r, 50, 10*time.Millisecond, func(int) string { return "POST /orders" })
		testkit.Equal(t, "timeouts", r.Stats().Timeouts, 20)
		r.WantState(policy.Closed)
	})
}
