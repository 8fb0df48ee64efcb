package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

func TestSignCanAskForARetry(t *testing.T) {
	errToken := errors.New("no token")
	for name, test := range map[string]struct {
		err             error
		failures, signs int32
	}{
		"once":     {policy.Retryable(errToken), 1, 2},
		"always":   {policy.Retryable(errToken), 100, 4},
		"unmarked": {errToken, 100, 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
				server := conformance.Serve(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
				var signs atomic.Int32
				cfg := presets.Default("api")
				cfg.Retry.Max = time.Millisecond
				cfg.Rules.Sign = func(*http.Request) error {
					if signs.Add(1) <= test.failures {
						return test.err
					}
					return nil
				}
				k := build(cfg, server.Base)
				got := testkit.Do(k.Client, requestWith(t, http.MethodPost, server.URL, "one-shot"))
				if test.failures == 1 {
					testkit.Equal(t, "body", got.Body, "payload")
				} else if !errors.Is(got.Err, errToken) || !policy.NotSent(got.Err) {
					t.Errorf("got %v", got.Err)
				}
				testkit.Equal(t, "signs", signs.Load(), test.signs)
				testkit.Equal(t, "failures", k.Stats().Failures, 0)
			})
		})
	}
}

func TestMarksDoNotPassIntoHooks(t *testing.T) {
	eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
		tokens := conformance.Serve(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
		vendor := conformance.Serve(t, conformance.HTTP1, func(int, http.ResponseWriter, *http.Request) {})
		auth, cfg := build(quick(), tokens.Base), quick()
		cfg.Rules.Sign = func(req *http.Request) error {
			_, _, err := testkit.Fetch(req.Context(), auth.Client, http.MethodPost, tokens.URL+"/token", "refresh")
			return err
		}
		api := build(cfg, vendor.Base)
		ctx := policy.ContextWithCircuit(transport.ContextWithRepeat(t.Context(), true), "reports")
		_, _, err := testkit.Fetch(ctx, api.Client, http.MethodPost, vendor.URL, "payload")
		testkit.Must(t, err)
		testkit.Equal(t, "writes by the hook", tokens.Requests.Load(), 1)
		testkit.Equal(t, "the call's circuit", api.Stats().Circuits[0].Key, "reports")
		testkit.Equal(t, "the hook's circuit", auth.Stats().Circuits[0].Key, strings.TrimPrefix(tokens.URL, "http://"))
	})
}

func TestAConditionalWriteThatMeetsItselfIsInDoubt(t *testing.T) {
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
			server := conformance.Serve(t, p, func(n int, w http.ResponseWriter, _ *http.Request) {
				if n == 1 {
					conformance.Cut()
				}
				w.WriteHeader(http.StatusPreconditionFailed)
			})
			k := build(quick(), server.Base)
			lock := func() testkit.Result {
				req := requestWith(t, http.MethodPut, server.URL, "bytes")
				req.Header.Set("If-None-Match", "*")
				return testkit.Do(k.Client, req)
			}
			if got := lock(); got.Err == nil || policy.NotSent(got.Err) {
				t.Errorf("after a lost reply: %+v", got)
			}
			if got := lock(); got.Err != nil || got.Resp.StatusCode != http.StatusPreconditionFailed {
				t.Errorf("a lock that another holds: %+v", got)
			}
		})
	})
}

func TestAWriteThatWasRedirectedIsNeverNotSent(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(presets.Default("api"), func(_ int, w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				http.Redirect(w, r, "/receipt", http.StatusSeeOther)
				return
			}
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}, func(_ *http.Request, cause error) (*http.Response, error) {
			testkit.Equal(s, "NotSent", policy.NotSent(cause), false)
			return nil, cause
		})
		got := testkit.Do(s.Client, requestWith(s.T, http.MethodPost, s.server.URL, "bytes"))
		if got.Err != nil || got.Resp.StatusCode != http.StatusTooManyRequests || got.Resp.Request.Response == nil {
			s.Errorf("got %+v", got)
		}
		s.wantRequests(2)
	})
}

func TestACancelledContextGivesItsOwnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	server := conformance.Serve(t, conformance.HTTP1, func(int, http.ResponseWriter, *http.Request) {})
	for _, l := range []layout{merged, separated} {
		for _, fallbacks := range [][]transport.FallbackFunc{nil, {decline}} {
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				_, _, err := testkit.Fetch(ctx, l.build(t, quick(), server.Base, fallbacks...).Client, method, server.URL, "")
				if wrapper, ok := errors.AsType[*url.Error](err); !ok || wrapper.Err != context.Canceled { //nolint:errorlint // SDKs compare with ==
					t.Errorf("%s, %s, %d fallbacks: %#v", l, method, len(fallbacks), errors.Unwrap(err))
				}
			}
		}
	}
}

func TestLastGoodAnswersWithinTheDeadlineWhenTheVendorHangs(t *testing.T) {
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		synctest.Test(t, func(t *testing.T) {
			server := conformance.ServeInMemory(t, p, func(n int, w http.ResponseWriter, r *http.Request) {
				if n > 1 {
					conformance.Stall(r)
				}
				conformance.Answer(w, http.StatusOK, "rates")
			})
			client := rig.Transport(t, presets.Default("api"), transport.WithBase(server.Base), fallback.LastGood(fallback.Cache{MaxAge: time.Hour})).Client()
			testkit.Must(t, testkit.Get(t.Context(), client, server.URL))
			testkit.Spread(200, 10, func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				if _, got, err := testkit.Fetch(ctx, client, http.MethodGet, server.URL, ""); got != "rates" || err != nil || ctx.Err() != nil {
					t.Errorf("got %q, %v", got, err)
				}
			})
		})
	})
}

func TestTrailersChangeOnlyWithinTheCallersRead(t *testing.T) {
	for _, declared := range []bool{true, false} {
		everyWay(t, func(s *scene) {
			s.start(presets.Default("api"), func(_ int, w http.ResponseWriter, _ *http.Request) {
				if declared {
					w.Header().Set("Trailer", "Checksum")
				}
				w.WriteHeader(http.StatusBadRequest)
				conformance.Flush(w, "slow")
				time.Sleep(time.Minute / 4)
				w.Header().Set(http.TrailerPrefix+"Checksum", "abc")
			})
			resp := s.open(s.Context(), "")
			defer resp.Body.Close()
			time.Sleep(time.Minute / 3)
			testkit.Equal(s, "before the read", resp.Trailer.Get("Checksum"), "")
			_, err := io.ReadAll(resp.Body)
			testkit.Must(s, err)
			testkit.Equal(s, "after it", resp.Trailer.Get("Checksum"), "abc")
		})
	}
}

func TestUnclosedCallsThroughClientForAreFreed(t *testing.T) {
	for _, cancelled := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			base := testkit.Func(func(*http.Request) (*http.Response, error) { return testkit.Reply(http.StatusOK, "ok"), nil })
			client := rig.Transport(t, presets.Default("api"), transport.WithBase(base)).ClientFor(t.Context())
			leave := func(calls int) int64 {
				for range calls {
					ctx, cancel := context.WithCancel(context.Background())
					if testkit.Open(t, client, testkit.Request(ctx, t, http.MethodGet, rig.URL, nil)); cancelled {
						cancel()
					}
					_ = cancel // or only Total ends it
					time.Sleep(time.Second)
				}
				time.Sleep(time.Minute)
				return testkit.LiveHeap()
			}
			if before, after := leave(100), leave(20_000); after-before > 1<<20 {
				t.Errorf("cancelled %t: %d bytes stay", cancelled, after-before)
			}
		})
	}
}

// A panickyBody panics in Close, and in Read unless it has a reader.
type panickyBody struct{ io.Reader }

func (panickyBody) Close() error { panic("Close") }

func TestABodyThatPanicsOnOurGoroutineDoesNotEndTheProgram(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(presets.Default("api"), func(_ int, _ http.ResponseWriter, r *http.Request) { conformance.Stall(r) },
			func(req *http.Request, cause error) (*http.Response, error) {
				_, _ = req.Body.Read(nil) // opened, and left for the kit to close
				return nil, cause
			})
		blocked := testkit.ReaderFunc(func([]byte) (int, error) {
			time.Sleep(time.Minute)
			return 0, io.EOF
		})
		for _, body := range []panickyBody{{}, {blocked}} {
			req := testkit.Request(s.Context(), s, http.MethodPost, s.server.URL, body)
			req.GetBody = func() (io.ReadCloser, error) { return panickyBody{strings.NewReader("x")}, nil }
			if err := testkit.Do(s.Client, req).Err; err == nil {
				s.Error("the call succeeded")
			}
		}
	})
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), testkit.Func(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: panickyBody{}}, nil
		}))
		testkit.Open(t, r.Client(), testkit.Request(t.Context(), t, http.MethodGet, rig.URL, nil))
		time.Sleep(time.Minute)
		testkit.Equal(t, "calls that ended", r.Stats().Ignored, 1)
	})
}

func TestAHooksOwnWriteLeavesItsRequestSafeToSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth, cfg := rig.New(t, presets.Default("auth"), healthy), presets.Default("api")
		cfg.Rules.Sign = func(req *http.Request) error {
			_, _, err := testkit.Fetch(req.Context(), auth.Client(), http.MethodPost, "https://auth.test/token", "refresh")
			return err
		}
		vendor := holdfasttest.NewVendor(holdfasttest.Refused.Times(1))
		_, _, err := rig.New(t, cfg, vendor).Post(t.Context())
		testkit.Must(t, err)
		testkit.Equal(t, "effects", vendor.Effects(), 1)
	})
}

func TestAConflictAfterALostReplyIsRetriedOnlyForAKey(t *testing.T) {
	for name, test := range map[string]struct {
		method, key    string
		conflict, want int
	}{
		"its key may be in use": {http.MethodPost, "key", 409, 200},
		"it has no key":         {http.MethodPut, "", 409, 409},
		"a conditional read":    {http.MethodGet, "", 412, 412},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), testkit.InTurn(holdfasttest.LostReply, holdfasttest.Status(test.conflict), healthy))
			req := testkit.Request(t.Context(), t, test.method, rig.URL, nil)
			if test.key != "" {
				req.Header.Set("Idempotency-Key", test.key)
			}
			got := testkit.Do(r.Client(), req)
			testkit.Must(t, got.Err)
			testkit.Equal(t, name, got.Resp.StatusCode, test.want)
		})
	}
}
