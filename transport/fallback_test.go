package transport_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

// backedUp returns the Default preset, with fallbacks, in front of a vendor.
func backedUp(t *testing.T, vendor holdfasttest.Behavior, fallbacks ...transport.FallbackFunc) *rig.Rig {
	return rig.New(t, presets.Default("api"), vendor, withFallbacks(fallbacks)...)
}

func spareAnswer(*http.Request, error) (*http.Response, error) {
	return testkit.Reply(200, "spare"), nil
}

func answerWithBody(req *http.Request, _ error) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	return testkit.Reply(200, string(body)), err
}

func TestWhenAFallbackRuns(t *testing.T) {
	for name, c := range map[string]struct {
		vendor            holdfasttest.Behavior
		open              bool
		cause             string // empty if none should run
		notSent           bool
		failures, rejects int64
	}{
		"200":         {vendor: holdfasttest.Status(200)},
		"404":         {vendor: holdfasttest.Status(404)},
		"malformed":   {vendor: holdfasttest.Fail(errors.New("net/http: invalid header field"))},
		"503":         {vendor: holdfasttest.Status(503), cause: "answered 503", failures: 1},
		"429":         {vendor: holdfasttest.Status(429), cause: "answered 429", notSent: true},
		"timeout":     {vendor: holdfasttest.Hang, cause: "timeout", failures: 1},
		"unreachable": {vendor: holdfasttest.Fail(&net.OpError{Op: "dial", Err: io.EOF}), cause: "dial", notSent: true, failures: 1},
		"refused":     {open: true, cause: "open", notSent: true, rejects: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var causes []error
				r := backedUp(t, c.vendor, func(req *http.Request, cause error) (*http.Response, error) {
					causes = append(causes, cause)
					return testkit.Reply(200, "spare"), req.Context().Err()
				})
				if c.open {
					r.Guard().ForceOpen()
				}
				_, body, err := r.Post(t.Context())
				if s := r.Stats(); s.Fires != 1 || s.Failures != c.failures || s.Rejects != c.rejects || s.Fallbacks != int64(len(causes)) {
					t.Errorf("the counters are %+v", s.Counters)
				}
				switch {
				case c.cause == "" && len(causes) == 0:
				case c.cause == "" || len(causes) != 1 || body != "spare":
					t.Errorf("got %q, %v after fallbacks for %v", body, err, causes)
				case !strings.Contains(causes[0].Error(), c.cause) || policy.NotSent(causes[0]) != c.notSent:
					t.Errorf("the cause is %v, with NotSent %t", causes[0], policy.NotSent(causes[0]))
				}
			})
		})
	}
}

func TestFallbacksDoNotKeepTheCircuitClosed(t *testing.T) {
	r := backedUp(t, holdfasttest.Status(503), spareAnswer)
	for range 8 {
		req, _ := http.NewRequest(http.MethodPost, rig.URL, nil)
		resp, err := r.RoundTrip(req)
		if err != nil || resp.Header.Get(transport.FallbackHeader) != "true" || resp.Request != req {
			t.Fatalf("got %+v, %v", resp, err)
		}
		resp.Body.Close()
	}
	if s := r.Stats(); s.State != policy.Open || s.Failures != 5 || s.Rejects != 3 || s.Fallbacks != 8 || s.Successes != 0 {
		t.Errorf("the stats are %+v", s)
	}
}

func TestFallbacksRunInOrder(t *testing.T) {
	broken := errors.New("broken")
	fail := func(*http.Request, error) (*http.Response, error) { return nil, broken }
	for want, fallbacks := range map[string][]transport.FallbackFunc{
		"503 Service Unavailable <nil>":        {decline, nil, decline},
		"200 spare <nil>":                      {decline, spareAnswer, answerWithBody},
		"200 payload <nil>":                    {fail, answerWithBody},
		"503; the fallback failed too: broken": {fail, decline},
	} {
		code, body, err := backedUp(t, holdfasttest.Status(503), fallbacks...).Post(t.Context())
		if got := fmt.Sprint(code, " ", body, " ", err); !strings.HasSuffix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	r := backedUp(t, nil, fail)
	r.Guard().ForceOpen()
	if _, _, err := r.Post(t.Context()); !errors.Is(err, policy.ErrOpen) || !errors.Is(err, broken) || policy.NotSent(err) {
		t.Errorf("got %v, want both errors, and no promise that the fallback sent nothing", err)
	}
}

func TestFallbackBodiesAreClosedOnce(t *testing.T) {
	readSome := func(req *http.Request, cause error) (*http.Response, error) {
		_, _ = req.Body.Read(make([]byte, 3))
		_ = req.Body.Close()
		return nil, cause
	}
	for want, fallbacks := range map[string][]transport.FallbackFunc{
		"spare": {spareAnswer}, "payload": {readSome, answerWithBody}, "": {decline},
	} {
		for _, open := range []bool{false, true} {
			for _, oneShot := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					var bodies []*testkit.Body
					track := func(text string) io.ReadCloser {
						bodies = append(bodies, &testkit.Body{Reader: strings.NewReader(text)})
						return bodies[len(bodies)-1]
					}
					r := backedUp(t, func(*http.Request, []byte) (*http.Response, error) {
						return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: track("")}, nil
					}, fallbacks...)
					if open {
						r.Guard().ForceOpen()
					}
					req, _ := http.NewRequest(http.MethodPut, rig.URL, track("payload"))
					if !oneShot {
						req.GetBody = func() (io.ReadCloser, error) { return track("payload"), nil }
					}
					var got []byte
					if resp, err := r.RoundTrip(req); err == nil {
						got, _ = io.ReadAll(resp.Body)
						resp.Body.Close()
					}
					synctest.Wait()
					for i, body := range bodies {
						if n := body.Closes.Load(); n != 1 || string(got) != want {
							t.Errorf("open %t, one-shot %t: got %q, want %q; body %d was closed %d times", open, oneShot, got, want, i, n)
						}
					}
				})
			}
		}
	}
}

func TestFallbackNeverGetsPartOfALongBody(t *testing.T) {
	long := strings.Repeat("x", 2<<20)
	r := backedUp(t, holdfasttest.Status(503), answerWithBody)
	if _, err := r.Client().Post(rig.URL, "", io.MultiReader(strings.NewReader(long))); !strings.Contains(fmt.Sprint(err), "ReplayBytes") {
		t.Errorf("a body that was sent and not kept gave %v", err)
	}
	r.Guard().ForceOpen()
	resp, err := r.Client().Post(rig.URL, "", io.MultiReader(strings.NewReader(long)))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, _ := io.ReadAll(resp.Body); string(got) != long {
		t.Errorf("after a refusal the fallback got %d bytes", len(got))
	}
}

func TestFallbackHasATimeoutOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := backedUp(t, holdfasttest.Hang, func(req *http.Request, _ error) (*http.Response, error) { return holdfasttest.Hang(req, nil) })
		start := time.Now()
		if _, _, err := r.Get(t.Context()); !errors.Is(err, policy.ErrTimeout) || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v, want a timeout after twice 30s", err, time.Since(start))
		}

		r = backedUp(t, holdfasttest.Hang, spareAnswer)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, _, err := r.Post(ctx); !errors.Is(err, context.DeadlineExceeded) || r.Stats().Fallbacks != 0 {
			t.Errorf("a caller whose time was up got %v", err)
		}
	})
}

func TestFallbackThatUsesItsOwnTransportRunsOnce(t *testing.T) {
	var r *rig.Rig
	runs := 0
	r = backedUp(t, holdfasttest.Status(503), func(req *http.Request, _ error) (*http.Response, error) {
		if runs++; runs > 5 {
			return nil, errors.New("endless")
		}
		req.URL = &url.URL{Scheme: "https", Host: "other.test"}
		return r.RoundTrip(req)
	})
	if code, _, err := r.Post(t.Context()); code != 503 || runs != 1 || r.Stats().Fires != 2 {
		t.Errorf("got %d, %v after %d runs and %d calls", code, err, runs, r.Stats().Fires)
	}
}

func TestFailedFallbackTellsTheTruth(t *testing.T) {
	for name, c := range map[string]struct {
		fallback transport.FallbackFunc
		timeout  bool
	}{
		"wraps the cause": {func(_ *http.Request, cause error) (*http.Response, error) {
			return nil, fmt.Errorf("the backup broke off, after %w", cause)
		}, false},
		"hangs":     {func(req *http.Request, _ error) (*http.Response, error) { return holdfasttest.Hang(req, nil) }, true},
		"no status": {func(*http.Request, error) (*http.Response, error) { return new(http.Response), nil }, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := backedUp(t, holdfasttest.Hang, c.fallback)
				r.Guard().ForceOpen()
				_, _, err := r.Post(t.Context())
				urlErr, _ := errors.AsType[*url.Error](err)
				if !errors.Is(err, policy.ErrOpen) || policy.NotSent(err) || urlErr.Timeout() != c.timeout {
					t.Errorf("got %v, not sent %t", err, policy.NotSent(err))
				}
			})
		})
	}
}

func TestAFallbackThatIsOfNoUseLeavesASlowAnswerAlone(t *testing.T) {
	const slow = 18 * time.Second // by then its retries have begun a hold, and the fallback has been asked
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		for _, failAfter := range []time.Duration{0, 3 * time.Second, time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				var asked atomic.Int32
				r := rig.New(t, presets.Default("api"), holdfasttest.Healthy, transport.WithFallback(func(req *http.Request, _ error) (*http.Response, error) {
					asked.Add(1)
					return nil, cmp.Or(testkit.Sleep(req.Context(), failAfter), errors.New("the spare is down"))
				}))
				call := func() testkit.Result {
					req := testkit.Request(t.Context(), t, method, rig.URL, nil)
					req.Header.Set("Idempotency-Key", "key")
					return testkit.Do(r.Client(), req)
				}
				testkit.Must(t, call().Err)
				r.SetVendor(holdfasttest.Healthy.After(slow))
				began := time.Now()
				if err := call().Err; err != nil || time.Since(began) != slow || asked.Load() != 1 {
					t.Errorf("%s, with a fallback that fails after %v and ran %d times: got %v after %v", method, failAfter, asked.Load(), err, time.Since(began))
				}
			})
		}
	}
}

func TestASecondaryIsBlamedForAStreamThatBreaksLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := rig.New(t, presets.Default("secondary"), testkit.Func(func(*http.Request) (*http.Response, error) {
			resp, began := testkit.Reply(http.StatusOK, "", "Content-Type", "text/event-stream"), time.Now()
			resp.Body = io.NopCloser(testkit.ReaderFunc(func(p []byte) (int, error) {
				time.Sleep(time.Second)
				if time.Since(began) > 40*time.Second {
					return 0, io.ErrUnexpectedEOF
				}
				return copy(p, "data: word\n\n"), nil
			}))
			return resp, nil
		}))
		r := backedUp(t, holdfasttest.Refused, func(req *http.Request, _ error) (*http.Response, error) { return secondary.RoundTrip(req) })
		_ = r.Try(t.Context())
		testkit.Equal(t, "the secondary's failures", secondary.Stats().Failures, 1)
	})
}

func keyedPost(ctx context.Context, t *testing.T) *http.Request {
	req := testkit.Request(ctx, t, http.MethodPost, rig.URL, strings.NewReader("order"))
	req.Header.Set("Idempotency-Key", "key")
	return req
}

func TestAnUnsafeReadThatASecondaryHadIsNotSentAgain(t *testing.T) {
	for name, down := range map[string]time.Duration{"the primary returns": 3 * time.Second, "it stays down": time.Hour} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				secondary := rig.New(t, presets.Default("secondary"), holdfasttest.Fail(io.ErrUnexpectedEOF))
				r := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(holdfasttest.Refused.For(down)),
					fallback.Failover(fallback.Secondary{Transport: secondary.Transport, URL: "https://secondary.test"}))
				status, _, _ := r.Get(transport.ContextWithRepeat(t.Context(), false))
				if secondary.Requests() > 1 || (secondary.Requests() == 1 && status == http.StatusOK) {
					t.Errorf("the secondary had it %d times, and the primary answered %d", secondary.Requests(), status)
				}
			})
		})
	}
}

func TestAWriteThatAStandbyHadMayHaveBeenSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := rig.New(t, presets.Default("secondary"), holdfasttest.Healthy.After(time.Minute))
		r := rig.New(t, presets.Default("api"), holdfasttest.Refused, fallback.Failover(fallback.Secondary{
			Transport: secondary.Transport, URL: "https://secondary.test", MayPayTwice: func(*http.Request) bool { return true },
		}))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if _, _, err := r.Post(ctx); policy.NotSent(err) && secondary.Requests() > 0 {
			t.Errorf("the secondary had %d requests, but this is NotSent: %v", secondary.Requests(), err)
		}
	})
}

func TestAFallbacksRedirectTakesNoCredentials(t *testing.T) {
	vendor := holdfasttest.NewVendor()
	var leaked string
	cfg := rig.NoHold(presets.Anthropic())
	cfg.Retry.Attempts = 1
	r := rig.New(t, cfg, testkit.Func(func(req *http.Request) (*http.Response, error) {
		if req.URL.Host == "vendor.test" {
			return testkit.Reply(http.StatusServiceUnavailable, ""), nil
		}
		leaked = req.Header.Get("X-Api-Key")
		return vendor.RoundTrip(req)
	}), transport.WithFallback(func(*http.Request, error) (*http.Response, error) {
		return testkit.Reply(http.StatusFound, "", "Location", "https://files.test/"), nil
	}))
	req := testkit.Request(t.Context(), t, http.MethodGet, rig.URL, nil)
	req.Header.Set("X-Api-Key", "secret")
	testkit.Do(r.Client(), req)
	testkit.Equal(t, "the key at the other host", leaked, "")
}

func TestAFallbackLeavesAWritesRefusalAlone(t *testing.T) {
	const slow = 18 * time.Second
	for name, takes := range map[string]time.Duration{"held up": time.Hour, "replaced": 20 * time.Second} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, presets.Default("api"), holdfasttest.Healthy, transport.WithFallback(func(req *http.Request, _ error) (*http.Response, error) {
					if err := testkit.Sleep(req.Context(), takes); err != nil {
						return nil, err
					}
					return testkit.Reply(http.StatusAccepted, ""), nil
				}))
				testkit.Must(t, testkit.Do(r.Client(), keyedPost(t.Context(), t)).Err)
				r.SetVendor(holdfasttest.Status(http.StatusPaymentRequired).After(slow))
				began := time.Now()
				got, status := testkit.Do(r.Client(), keyedPost(t.Context(), t)), 0
				if got.Resp != nil {
					status = got.Resp.StatusCode
				}
				if status != http.StatusPaymentRequired || time.Since(began) > slow+2*time.Second {
					t.Errorf("got %d, %v after %v; the vendor said 402 after %v", status, got.Err, time.Since(began), slow)
				}
			})
		})
	}
}

func TestAFallbackThatSentNothingLeavesAKeyedWriteItsRetries(t *testing.T) {
	for _, withFallback := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			spare := rig.New(t, presets.Default("spare"), holdfasttest.Healthy)
			spare.Guard().ForceOpen()
			var opts []transport.Option
			if withFallback {
				opts = append(opts, transport.WithFallback(func(req *http.Request, _ error) (*http.Response, error) { return spare.RoundTrip(req) }))
			}
			r := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(holdfasttest.Status(http.StatusServiceUnavailable).For(3*time.Second)), opts...)
			if got := testkit.Do(r.Client(), keyedPost(t.Context(), t)); got.Err != nil || got.Resp.StatusCode != http.StatusOK {
				t.Errorf("with a fallback %v, which sent %d requests: %v", withFallback, spare.Requests(), got.Err)
			}
		})
	}
}

func TestASlowReadFallsBackAfterARedirect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), picking(func(req *http.Request) holdfasttest.Behavior {
			if req.URL.Path == "/moved" {
				return holdfasttest.Healthy.After(time.Hour)
			}
			return holdfasttest.Status(http.StatusFound, "Location", "/moved").After(300 * time.Millisecond)
		}), transport.WithFallback(func(*http.Request, error) (*http.Response, error) { return testkit.Reply(http.StatusOK, "spare"), nil }))
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		testkit.Must(t, r.Try(ctx))
	})
}

func TestAFallbackThatFailsLeavesASlowUnsafeReadItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Healthy.After(1900*time.Millisecond),
			transport.WithFallback(func(*http.Request, error) (*http.Response, error) { return nil, errors.New("not in the cache") }))
		ctx, cancel := context.WithTimeout(transport.ContextWithRepeat(t.Context(), false), 2*time.Second)
		defer cancel()
		testkit.Must(t, r.Try(ctx))
	})
}

func TestAReportKnowsWhatAStandbyMayHaveSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := holdfasttest.NewVendor(holdfasttest.Fail(io.ErrUnexpectedEOF))
		r := rig.New(t, presets.Default("api"), holdfasttest.Status(http.StatusBadRequest).After(6*time.Second), fallback.Failover(fallback.Secondary{
			Transport: secondary, URL: "https://secondary.test", MayPayTwice: func(*http.Request) bool { return true },
		}))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		ctx, report := policy.ContextWithReport(ctx)
		_, _, _ = r.Post(ctx)
		testkit.Equal(t, "the secondary's requests", secondary.Requests(), 1)
		testkit.Equal(t, "effect", report.Effect(), policy.EffectPerhaps)
	})
}

type listError []string

func (listError) Error() string { return "a list" }

func TestAFallbackCanDeclineAnErrorThatCannotBeCompared(t *testing.T) {
	r := rig.New(t, presets.Default("api"), holdfasttest.Fail(listError{}),
		transport.WithFallback(func(_ *http.Request, cause error) (*http.Response, error) { return nil, cause }))
	if _, _, err := r.Post(t.Context()); strings.Contains(err.Error(), "fallback") {
		t.Errorf("got %v", err)
	}
}

// The primary is refused while the standby has the write, so the fallbacks are asked again behind it.
func TestNoSecondaryGetsAWriteThatAStandbyHasJustLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := holdfasttest.Fail(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
		primary := holdfasttest.NewVendor(refused.After(10500*time.Millisecond).Times(1), refused.Times(100))
		standby, secondary := holdfasttest.NewVendor(holdfasttest.Fail(io.ErrUnexpectedEOF).After(4*time.Second).Times(3)), holdfasttest.NewVendor()
		r := rig.New(t, presets.Default("api"), primary,
			fallback.Failover(fallback.Secondary{Transport: secondary, URL: "https://secondary.test"}),
			fallback.Failover(fallback.Secondary{Transport: standby, URL: "https://standby.test", MayPayTwice: func(*http.Request) bool { return true }}))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		_, _, _ = r.Post(ctx)
		testkit.Equal(t, "the standby had it", standby.Requests() > 0, true)
		testkit.Equal(t, "the secondary's requests", secondary.Requests(), 0)
	})
}

func TestAFallbackLeavesTheRefusalOfASecondAttemptAlone(t *testing.T) {
	// The fallback's time comes at 18 s.
	for _, first := range []holdfasttest.Behavior{holdfasttest.Hang, unavailable.After(11 * time.Second), unavailable.After(19 * time.Second)} {
		synctest.Test(t, func(t *testing.T) {
			vendor := holdfasttest.NewVendor(first.Times(1), holdfasttest.Status(403).Times(1), holdfasttest.Hang)
			r := rig.New(t, presets.Default("api"), vendor, transport.WithFallback(func(*http.Request, error) (*http.Response, error) {
				return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
			}))
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			status, _, err := r.Get(ctx)
			testkit.Must(t, err)
			testkit.Equal(t, "status", status, http.StatusForbidden)
		})
	}
}

func TestAStandbyThatMayHaveActedIsNotAskedAgain(t *testing.T) {
	for name, primary := range map[string]holdfasttest.Behavior{
		"refused": holdfasttest.Refused, "throttled": holdfasttest.Throttle(time.Second), "slow": holdfasttest.Status(500).After(15 * time.Second),
	} {
		synctest.Test(t, func(t *testing.T) {
			standby := holdfasttest.NewVendor(holdfasttest.LostReply)
			var told error
			r := rig.New(t, presets.Default("api"), primary,
				fallback.Failover(fallback.Secondary{Transport: standby, URL: "https://standby.test", MayPayTwice: func(*http.Request) bool { return true }}),
				transport.WithFallback(func(_ *http.Request, cause error) (*http.Response, error) {
					told = cause
					return nil, cause
				}))
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			_, _, err := r.Post(ctx)
			if standby.Effects() != 1 || !errors.Is(err, syscall.ECONNRESET) || policy.NotSent(err) || told == nil || policy.NotSent(told) {
				t.Errorf("%s: the standby acted %d times, the next fallback was told %v, and the caller %v", name, standby.Effects(), told, err)
			}
		})
	}
}

// holdWrites makes enough writes fail for the next to be held.
func holdWrites(r *rig.Rig) {
	r.SetVendor(unavailable)
	testkit.Spread(4, 1, func() { _, _, _ = r.Post(r.T.Context()) })
}

func failoverTo(secondary http.RoundTripper) transport.Option {
	return fallback.Failover(fallback.Secondary{Transport: secondary, URL: "https://secondary.test"})
}

func TestAHeldWriteFailsOverAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := holdfasttest.NewVendor()
		r := rig.New(t, presets.Default("api"), nil, failoverTo(secondary))
		holdWrites(r)
		if got := callWith(r, "POST /v1/things", ""); got.Err != nil || got.Took != 0 || secondary.Effects() != 1 {
			t.Errorf("got %v after %v, and the secondary acted %d times", got.Err, got.Took, secondary.Effects())
		}
	})
}

func TestAHeldWriteThatASecondaryMayHaveMadeIsNotSentToThePrimary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		primary, secondary := holdfasttest.NewVendor(), holdfasttest.NewVendor(holdfasttest.LostReply)
		r := rig.New(t, presets.Default("api"), nil, failoverTo(secondary))
		holdWrites(r)
		r.SetVendor(primary)
		_, _, err := r.Post(t.Context())
		if err == nil || policy.NotSent(err) || primary.Effects() != 0 || secondary.Effects() != 1 {
			t.Errorf("got %v; the primary acted %d times, and the secondary %d", err, primary.Effects(), secondary.Effects())
		}
	})
}

func TestAWriteInDoubtDoesNotFailOverBetweenItsRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := holdfasttest.NewVendor()
		r := rig.New(t, presets.Default("api"), testkit.InTurn(holdfasttest.LostReply, holdfasttest.Refused), failoverTo(secondary))
		_, _, _ = testkit.Fetch(t.Context(), r.Client(), http.MethodPut, rig.URL, "value")
		testkit.Equal(t, "the secondary's requests", secondary.Requests(), 0)
	})
}

func TestAWriteThatAFallbackMayHaveMadeIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig.Rig
		var sentBefore atomic.Int64
		r = backedUp(t, holdfasttest.Healthy, func(*http.Request, error) (*http.Response, error) {
			sentBefore.CompareAndSwap(0, r.Requests())
			return nil, io.ErrUnexpectedEOF
		})
		testkit.Must(t, testkit.Do(r.Client(), keyedPost(t.Context(), t)).Err)
		r.SetVendor(unavailable.After(18 * time.Second)) // so the fallback runs while the first attempt is silent
		testkit.Do(r.Client(), keyedPost(t.Context(), t))
		r.WantRequests(int(sentBefore.Load()))
	})
}

func TestAReadOutlastsAnOutageThoughItsFallbackFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := holdfasttest.NewVendor(holdfasttest.Broken)
		r := rig.New(t, presets.Default("api"), downFor(10*time.Second, holdfasttest.Refused), failoverTo(secondary))
		testkit.Equal(t, "reads served", r.GetMany(3, 3), 3)
		testkit.Equal(t, "the secondary's requests, one for each", secondary.Requests(), 3)
	})
}

func TestTheFallbackOfAHeldRetryIsToldOfTheCallsOwnFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := backedUp(t, unavailable, func(req *http.Request, cause error) (*http.Response, error) {
			if _, ok := errors.AsType[*transport.StatusError](cause); !ok {
				t.Errorf("the cause is %v", cause)
			}
			return spareAnswer(req, cause)
		})
		testkit.Equal(t, "answers", r.GetMany(3, 3), 3) // together, they begin a hold before any has run out of attempts
	})
}

func TestAFallbackIsToldWhyAnAnswerBrokeOff(t *testing.T) {
	cfg := presets.Default("api")
	cfg.Rules.Inspect = readWhole
	var told error
	r := rig.New(t, cfg, testkit.Func(func(*http.Request) (*http.Response, error) {
		resp := testkit.Reply(http.StatusOK, "{}")
		resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
		return resp, nil
	}), transport.WithFallback(func(_ *http.Request, cause error) (*http.Response, error) {
		told = cause
		return nil, cause
	}))
	_, _, _ = r.Post(t.Context())
	if !errors.Is(told, io.ErrUnexpectedEOF) || policy.NotSent(told) {
		t.Errorf("the cause is %v", told)
	}
}

func TestAFallbacksWriteIsNotSafeToRepeatBecauseTheCallersIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := rig.New(t, presets.Default("secondary"), holdfasttest.LostReply)
		r := backedUp(t, nil, func(req *http.Request, _ error) (*http.Response, error) {
			write := func() { _, _, _ = secondary.Post(context.WithoutCancel(req.Context())) }
			write()
			time.AfterFunc(time.Second, write) // when the call has ended
			return testkit.Reply(http.StatusAccepted, ""), nil
		})
		r.Guard().ForceOpen()
		_, _, _ = r.Post(transport.ContextWithRepeat(t.Context(), true))
		time.Sleep(time.Minute)
		secondary.WantRequests(2)
	})
}

func TestAFallbackThatFailsLeavesAnUnsentWriteInDoubt(t *testing.T) {
	// An error that the cause happens to wrap is still the fallback's own.
	for _, failure := range []error{io.ErrUnexpectedEOF, io.EOF} {
		synctest.Test(t, func(t *testing.T) {
			cfg := presets.Default("api")
			cfg.Retry.Attempts = 1
			r := rig.New(t, cfg, holdfasttest.Fail(&net.OpError{Op: "dial", Err: io.EOF}),
				transport.WithFallback(func(*http.Request, error) (*http.Response, error) { return nil, failure }))
			ctx, report := policy.ContextWithReport(t.Context())
			_, _, err := r.Post(ctx)
			if _, again := report.TryAgain(); again || policy.NotSent(err) || report.Calls()[0].Effect != policy.EffectPerhaps {
				t.Errorf("after %v, NotSent is %t and TryAgain %t for %v", failure, policy.NotSent(err), again, report)
			}
		})
	}
}

func TestAWriteIsNotSentOnlyIfItsSecondaryCanVouchForEveryAttempt(t *testing.T) {
	throttle := holdfasttest.Throttle(time.Hour)
	for name, c := range map[string]struct {
		secondary func(*testing.T) http.RoundTripper
		notSent   bool
	}{
		"the kit's": {func(t *testing.T) http.RoundTripper { return rig.New(t, presets.Default("eu"), throttle) }, true},
		"another":   {func(*testing.T) http.RoundTripper { return throttle }, false},
		"the kit's, under a wrapper that tries twice": {func(t *testing.T) http.RoundTripper {
			kit := rig.New(t, presets.Default("eu"), testkit.InTurn(holdfasttest.LostReply, throttle))
			return testkit.Func(func(req *http.Request) (*http.Response, error) {
				_, _ = kit.RoundTrip(req) //nolint:bodyclose // it fails
				again := req.Clone(req.Context())
				again.Body, _ = req.GetBody()
				return kit.RoundTrip(again)
			})
		}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("us"), healthy, failoverTo(c.secondary(t)))
			r.Guard().ForceOpen()
			_, _, err := r.Post(t.Context())
			if err == nil || policy.NotSent(err) != c.notSent {
				t.Errorf("%s: NotSent is %t for %v", name, policy.NotSent(err), err)
			}
		})
	}
}

func TestAReadThatASecondaryRedirectedWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vendor := testkit.InTurn(holdfasttest.Status(http.StatusSeeOther, "Location", "/next"), holdfasttest.Throttle(time.Hour))
		following := testkit.Func(rig.New(t, presets.Default("eu"), vendor).Client().Do)
		r := rig.New(t, presets.Default("us"), healthy, failoverTo(following))
		r.Guard().ForceOpen()
		if err := r.Try(t.Context()); err == nil || policy.NotSent(err) {
			t.Errorf("got %v", err)
		}
	})
}
