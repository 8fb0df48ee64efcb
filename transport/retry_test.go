package transport_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A diary keeps what handlers note.
type diary[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (d *diary[T]) add(v T) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, v)
}

func (d *diary[T]) all() []T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.entries)
}

func TestProcessedPostRepeatsOnlyWithAKey(t *testing.T) {
	for _, path := range []string{"/hang", "/reset", "/502"} {
		for name, want := range map[string]int{"no key": 1, "blank key": 1, "own key": 4, "added key": 4} {
			t.Run(path[1:]+"/"+name, func(t *testing.T) {
				everyWay(t, func(s *scene) {
					cfg := rig.NoHold(presets.Default("api"))
					cfg.Timeout.Attempt = 2 * time.Second
					cfg.Rules.NeedsKey = func(*http.Request) bool { return name == "added key" }
					var writes diary[string]
					s.start(cfg, func(n int, w http.ResponseWriter, r *http.Request) {
						body, _ := io.ReadAll(r.Body)
						writes.add(string(body) + strings.TrimSpace(r.Header.Get("Idempotency-Key")))
						byPath(n, w, r)
					})
					req := withHeader(s, "Idempotency-Key", map[string]string{"blank key": " ", "own key": "k"}[name])
					req.URL.Path = path
					if _, err := s.Do(req); policy.NotSent(err) {
						s.Errorf("%v claims that nothing was sent", err)
					}
					got := writes.all()
					if len(got) != want || len(slices.Compact(got)) != 1 || !strings.HasPrefix(got[0], "payload") || (got[0] == "payload") != (want == 1) {
						s.Errorf("the server saw %q, want %d alike", writes.all(), want)
					}
				})
			})
		}
	}
}

func TestNetHTTPDoesNotResendOnAReusedConnection(t *testing.T) {
	never := func(*http.Request) bool { return false }
	for name, test := range map[string]struct{ method, body, key string }{
		"GET":                     {http.MethodGet, "", ""},
		"GET with a body":         {http.MethodGet, "query", ""},
		"POST with a key":         {http.MethodPost, "payload", "Idempotency-Key"},
		"empty POST with a key":   {http.MethodPost, "", "Idempotency-Key"},
		"POST with the other key": {http.MethodPost, "payload", "X-Idempotency-Key"},
	} {
		for _, l := range []layout{merged, separated} {
			t.Run(name+"/"+string(l), func(t *testing.T) {
				server := conformance.Serve(t, conformance.HTTP1, byPath)
				cfg := rig.NoHold(presets.Default("api"))
				cfg.Rules.Repeatable = never
				k := l.build(t, cfg, server.Base)
				if status, _, err := testkit.Fetch(t.Context(), k.Client, http.MethodGet, server.URL+"/200", ""); status != http.StatusOK {
					t.Fatal(status, err)
				}
				req := testkit.Request(t.Context(), t, test.method, server.URL+"/reset", strings.NewReader(test.body))
				if test.key != "" {
					req.Header.Set(test.key, "k")
				}
				if _, err := k.Do(req); err == nil || policy.NotSent(err) || server.Requests.Load() != 2 {
					t.Errorf("got %v, and the server saw it %d times", err, server.Requests.Load()-1)
				}
			})
		}
	}
}

func TestUnsafeRequestIsResentOnlyIfHTTP2TurnedItAway(t *testing.T) {
	type fates = []conformance.Fate
	const away, refused, broken = conformance.GoneAway, conformance.Refused, conformance.ProtocolError
	for name, test := range map[string]struct {
		fates       fates
		processed   int
		ok, notSent bool
	}{
		"GOAWAY":                 {fates: fates{away}, processed: 1, ok: true},
		"REFUSED_STREAM":         {fates: fates{refused, refused, away}, processed: 1, ok: true},
		"always refused":         {fates: slices.Repeat(fates{refused}, 20), notSent: true},
		"PROTOCOL_ERROR":         {fates: fates{broken}, processed: 1},
		"GOAWAY, PROTOCOL_ERROR": {fates: fates{away, broken}, processed: 1},
	} {
		for kind, request := range map[string]func(url string) *http.Request{
			"POST": func(url string) *http.Request {
				return testkit.Request(t.Context(), t, http.MethodPost, url, strings.NewReader("payload"))
			},
			"one-shot POST": func(url string) *http.Request {
				return testkit.Request(t.Context(), t, http.MethodPost, url, &testkit.Body{Reader: strings.NewReader("payload")})
			},
			"unsafe GET": func(url string) *http.Request {
				return testkit.Request(transport.ContextWithRepeat(t.Context(), false), t, http.MethodGet, url, nil)
			},
		} {
			for _, l := range []layout{merged, separated} {
				t.Run(name+"/"+kind+"/"+string(l), func(t *testing.T) {
					server := conformance.ServeFrames(t, test.fates...)
					cfg := rig.NoHold(presets.Default("api"))
					cfg.Retry.Max = time.Millisecond
					g := rig.Guard(t, cfg.Policy)
					client := &http.Client{Transport: transport.Chain(server.Base, layers(g, &cfg.Rules)...)}
					if l == separated {
						client.Transport = separate(g, &cfg.Rules, server.Base)
					}
					_, err := client.Do(request(server.URL))
					if got := server.Processed(); len(got) != test.processed || (err == nil) != test.ok || policy.NotSent(err) != test.notSent {
						t.Errorf("processed %q; error %v, NotSent %t", got, err, policy.NotSent(err))
					}
				})
			}
		}
	}
}

func TestPostIsResentIfItsConnectionClosedWhileIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := conformance.ServeInMemory(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
			time.Sleep(time.Second)
		})
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { time.Sleep(2 * time.Second) }})
		k := merged.build(t, rig.NoHold(presets.Default("api")), server.Base)
		for range 2 {
			if _, _, err := testkit.Fetch(ctx, k.Client, http.MethodPost, server.URL, ""); err != nil {
				t.Error(err)
			}
		}
		if server.Requests.Load() != 2 || k.Stats().Retries != 1 {
			t.Errorf("%d requests and %d retries", server.Requests.Load(), k.Stats().Retries)
		}
	})
}

type deadConn struct {
	net.Conn
	dead atomic.Bool
}

func (c *deadConn) Write(p []byte) (int, error) {
	if c.dead.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func TestPostIsResentIfItsConnectionTookNoByte(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	var conns diary[*deadConn]
	base := server.Client().Transport.(*http.Transport)
	base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		mortal := &deadConn{Conn: conn}
		conns.add(mortal)
		return mortal, err
	}
	k := merged.build(t, rig.NoHold(presets.Default("api")), base)
	for range 2 {
		if _, _, err := testkit.Fetch(t.Context(), k.Client, http.MethodPost, server.URL, "payload"); err != nil {
			t.Fatal(err)
		}
		conns.all()[0].dead.Store(true)
	}
}

func TestNotSentSpeaksForEveryAttempt(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(rig.NoHold(presets.Default("api")), func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			conformance.Stall(r)
		})
		_, _, err := s.fetch(s.Context(), http.MethodPost, "/")
		if urlErr, _ := errors.AsType[*url.Error](err); !errors.Is(err, policy.ErrTimeout) || !urlErr.Timeout() || policy.NotSent(err) {
			s.Errorf("got %v, NotSent %t", err, policy.NotSent(err))
		}
		s.wantRequests(2)
	})
}

func TestNotSentIsFalseAfterARedirect(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(rig.NoHold(presets.Default("api")), func(_ int, w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://other.test/", http.StatusSeeOther)
		})
		s.ForceOpen("other.test")
		if _, _, err := s.fetch(s.Context(), http.MethodPost, "/"); !errors.Is(err, policy.ErrOpen) || policy.NotSent(err) {
			s.Errorf("got %v, NotSent %t", err, policy.NotSent(err))
		}
	})
}

func TestTransportAboveAnotherBelievesAllItsAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		base := holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
			if attempts++; attempts == 1 {
				return testkit.Reply(http.StatusBadGateway, ""), nil
			}
			return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
		})
		inner := merged.build(t, rig.NoHold(presets.Default("inner")), base)
		outer := merged.build(t, transport.Config{Policy: policy.Policy{Name: "outer"}}, inner.Transport)
		if _, _, err := testkit.Fetch(t.Context(), outer.Client, http.MethodPut, "http://vendor.test/", "payload"); err == nil || policy.NotSent(err) {
			t.Errorf("got %v, NotSent %t", err, policy.NotSent(err))
		}
	})
}

// throttling notes when each request comes, and answers it with a 429.
func throttling(times *diary[time.Time], retryAfter string) conformance.Handler {
	return func(_ int, w http.ResponseWriter, _ *http.Request) {
		times.add(time.Now())
		w.Header().Set("Retry-After", retryAfter)
		conformance.Answer(w, http.StatusTooManyRequests, "slow down")
	}
}

func TestRetryAfterIsAFloor(t *testing.T) {
	const never, second = -1, time.Second
	for name, test := range map[string]struct {
		header      string
		total       time.Duration
		least, most time.Duration // the first wait
	}{
		"seconds":      {"5", time.Hour, 5 * second, 6 * second},
		"an hour":      {"3600", 2 * time.Hour, time.Hour, 66 * time.Minute},
		"no deadline":  {"3600", 0, never, never},
		"past the end": {"5", second, never, never},
		"huge":         {"99999999999999999999999", time.Hour, never, never},
		"a date":       {"Sat, 01 Jan 2000 00:00:07 GMT", time.Hour, 7 * second, 8 * second},
		"in the past":  {"Fri, 31 Dec 1999 00:00:00 GMT", time.Hour, second / 2, second},
		"negative":     {"-5", time.Hour, second / 2, second},
		"zero":         {"0", time.Hour, second / 2, second},
		"junk":         {"soon", time.Hour, second / 2, second},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(s *scene) {
				cfg := rig.NoHold(presets.Default("api"))
				cfg.Timeout.Total, cfg.Retry.Attempts = test.total, 2
				var times diary[time.Time]
				s.start(cfg, throttling(&times, test.header))
				start := time.Now()
				if status, body, err := s.get("/"); status != http.StatusTooManyRequests || body != "slow down" || err != nil {
					s.Errorf("got %d %q %v", status, body, err)
				}
				wait := time.Since(start)
				if wait == 0 && len(times.all()) == 1 {
					wait = never
				}
				if wait < test.least || wait > test.most {
					s.Errorf("waited %v", wait)
				}
			})
		})
	}
}

func TestEveryWaitIsWithinBounds(t *testing.T) {
	for _, base := range []time.Duration{0, 1} {
		everyWay(t, func(s *scene) {
			var times diary[time.Time]
			s.start(transport.Config{Policy: policy.Policy{Name: "api", Retry: policy.Retry{Attempts: 100, Base: base}}},
				func(_ int, w http.ResponseWriter, _ *http.Request) {
					times.add(time.Now())
					w.WriteHeader(http.StatusServiceUnavailable)
				})
			_, _, _ = s.get("/")
			s.wantRequests(100)
			step, seen := map[time.Duration]time.Duration{0: 100 * time.Millisecond, 1: 1}[base], times.all()
			for i := 1; i < len(seen); i, step = i+1, min(2*step, 10*time.Second) {
				if wait := seen[i].Sub(seen[i-1]); wait < step/2 || wait > step {
					s.Errorf("wait %d is %v, want up to half off %v", i, wait, step)
				}
			}
		})
	}
}

func TestThrottledCallersSpreadOut(t *testing.T) {
	everyWay(t, func(s *scene) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Retry.Attempts = 2
		var times diary[time.Time]
		s.start(cfg, throttling(&times, "2"))
		start := time.Now()
		testkit.Spread(50, 50, func() { _, _, _ = s.get("/") })
		s.wantRequests(100)
		retries := times.all()[50:]
		if first, last := retries[0].Sub(start), retries[49].Sub(start); first < 2*time.Second || last-first < 250*time.Millisecond {
			s.Errorf("the retries came from %v to %v", first, last)
		}
	})
}

func TestCancelledDuringAWait(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(rig.NoHold(presets.Default("api")), throttling(new(diary[time.Time]), "10"))
		cause, start := errors.New("shutting down"), time.Now()
		_, _, err := s.fetch(cancelledAfter(s.Context(), time.Second, cause), http.MethodPost, "/")
		if !errors.Is(err, context.Canceled) || !errors.Is(err, cause) || !policy.NotSent(err) || time.Since(start) != time.Second {
			s.Errorf("got %v after %v, NotSent %t", err, time.Since(start), policy.NotSent(err))
		}

		req, cancel := withHeader(s, "X", ""), make(chan struct{})
		req.Cancel = cancel //nolint:staticcheck // deprecated, but net/http still honours it
		time.AfterFunc(time.Second, func() { close(cancel) })
		_, _ = s.Do(req)
		s.wantRequests(2)
	})
}

func TestPermanentErrorsGetOneAttempt(t *testing.T) {
	secure, plain := conformance.Serve(t, conformance.HTTP2, byPath), conformance.Serve(t, conformance.HTTP1, byPath)
	says := func(text string) func(error) bool {
		return func(err error) bool { return strings.Contains(err.Error(), text) && policy.NotSent(err) }
	}
	for name, test := range map[string]struct {
		url, header string
		is          func(error) bool
	}{
		"untrusted certificate": {secure.URL, "", func(err error) bool {
			_, ok := errors.AsType[*tls.CertificateVerificationError](err)
			return ok && policy.NotSent(err)
		}},
		"https to a plain server": {"https" + plain.URL[4:], "", func(err error) bool { return errors.Is(err, http.ErrSchemeMismatch) }},
		"bad header value":        {plain.URL, "\n", says("invalid header field value")},
		"unknown scheme":          {"gopher" + plain.URL[4:], "", says("unsupported protocol scheme")},
		"no host":                 {"http:///path", "", says("no Host")},
		"bad port":                {"http://127.0.0.1:99999/", "", says("invalid port")},
	} {
		for _, l := range []layout{merged, separated} {
			t.Run(name+"/"+string(l), func(t *testing.T) {
				cfg := rig.NoHold(presets.Default("api"))
				cfg.Rules.CheckRetry = func(context.Context, *http.Response, error) (bool, error) { return true, nil }
				k := l.build(t, cfg, new(http.Transport))
				req := testkit.Request(t.Context(), t, http.MethodGet, test.url, nil)
				req.Header.Set("X", test.header)
				if _, err := k.Do(req); err == nil || !test.is(err) || k.Stats().Retries != 0 {
					t.Errorf("got %v after %d retries, NotSent %t", err, k.Stats().Retries, policy.NotSent(err))
				}
			})
		}
	}
}

func TestHooksFromRetryableHTTP(t *testing.T) {
	everyWay(t, func(s *scene) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Rules.Backoff = retryablehttp.DefaultBackoff
		cfg.Rules.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			if _, ok := err.(*url.Error); err != nil && !ok { //nolint:errorlint // as go-retryablehttp does
				s.Errorf("the hook got a %T", err)
			}
			if resp != nil && resp.StatusCode == http.StatusAccepted {
				body, _ := io.ReadAll(resp.Body)
				return string(body) == "answer", resp.Body.Close()
			}
			return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
		}
		s.start(cfg, byPath)
		for _, step := range []struct {
			method, path string
			retries      int64
		}{{"GET", "/202", 3}, {"POST", "/202", 0}, {"GET", "/503", 3}, {"POST", "/503", 0}, {"GET", "/200", 0}, {"PUT", "/reset", 3}} {
			start, before := time.Now(), s.Stats().Retries
			_, body, err := s.fetch(s.Context(), step.method, step.path)
			retries, waited := s.Stats().Retries-before, time.Duration(step.retries/3)*700*time.Millisecond
			if retries != step.retries || time.Since(start) != waited || (err == nil && body != "answer") {
				s.Errorf("%v: got %q %v after %d retries and %v", step, body, err, retries, time.Since(start))
			}
		}
		s.ForceClosed()
		start := time.Now()
		if s.open(s.Context(), "/stall").Body.Close(); time.Since(start) != 0 {
			s.Errorf("a hook that does not read the body held the response for %v", time.Since(start))
		}
	})
}

func TestLongOneShotBodyIsSentOnce(t *testing.T) {
	everyWay(t, func(s *scene) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Rules.ReplayBytes = 10_000
		s.start(cfg, byPath)
		for _, step := range []struct {
			bytes    int
			requests int64
		}{{10_000, 4}, {10_001, 5}} {
			body := &testkit.Body{Reader: strings.NewReader(testkit.Noise(step.bytes))}
			if _, err := s.Do(testkit.Request(s.Context(), s, http.MethodPut, s.server.URL+"/503", body)); err != nil {
				s.Error(err)
			}
			s.wantRequests(step.requests)
			conformance.WantClosedOnce(s.T, body)
		}
	})
}

func TestGivingUpIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports atomic.Int64
		g := rig.Guard(t, policy.Policy{Name: "job", Retry: policy.Retry{Attempts: 2, ReportGiveUp: true}},
			policy.WithListener(func(policy.Event) { reports.Add(1) }))
		server := conformance.ServeInMemory(t, conformance.HTTP1, byPath)
		client := &http.Client{Transport: separate(g, new(transport.Rules), server.Base)}
		get := func(ctx context.Context) (int, error) {
			status, _, _ := testkit.Fetch(ctx, client, http.MethodGet, server.URL+"/503", "")
			return status, errors.New("no list")
		}
		if _, _ = get(t.Context()); reports.Load() != 1 {
			t.Errorf("%d reports", reports.Load())
		}
		if _, _ = policy.Do(t.Context(), g, get); reports.Load() != 2 {
			t.Errorf("%d more reports inside Do", reports.Load()-1)
		}
	})
}

func TestARetryDoesNotWaitForTheConnectionOfALongErrorBody(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(presets.Default("api"), func(n int, w http.ResponseWriter, _ *http.Request) {
			if n == 1 {
				w.WriteHeader(http.StatusServiceUnavailable)
				_, _ = w.Write(make([]byte, 1<<20))
			}
		})
		s.server.Base.MaxConnsPerHost = 1
		began := time.Now()
		if status, _, err := s.get("/"); status != http.StatusOK || time.Since(began) > time.Second {
			s.Errorf("got %d, %v after %v", status, err, time.Since(began))
		}
	})
}

func TestARetryThatTheLimitsRefuseCostsNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Retry.Budget, cfg.Limit = 1, policy.Limit{Rate: 2, Per: time.Hour, PerTenant: true}
		r := rig.New(t, cfg, testkit.InTurn(unavailable, unavailable, healthy))
		_ = r.Try(policy.ContextWithCost(policy.ContextWithTenant(t.Context(), "spent"), 2))
		r.WantRequests(1)
		status, _, _ := r.Get(policy.ContextWithTenant(t.Context(), "other"))
		testkit.Equal(t, "the status after a retry", status, http.StatusOK)
	})
}

func TestAWriteIsNotRetriedWithoutItsBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), testkit.InTurn(unavailable, healthy))
		req := requestWith(t, http.MethodPut, rig.URL, "own reader")
		req.GetBody = func() (io.ReadCloser, error) { return nil, errors.New("the file is gone") }
		got := testkit.Do(r.Client(), req)
		testkit.Must(t, got.Err)
		testkit.Equal(t, "status", got.Resp.StatusCode, http.StatusServiceUnavailable)
		r.WantRequests(1)
	})
}

func TestAnUploadWhoseSourceFailsIsInDoubtAndNotRetried(t *testing.T) {
	// The source is another download, so its errors look like those of the request itself.
	for _, failure := range []error{io.ErrUnexpectedEOF, &net.AddrError{Err: "missing port"}} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), healthy)
			req := testkit.Request(t.Context(), t, http.MethodPut, rig.URL, nil)
			req.GetBody = func() (io.ReadCloser, error) {
				return io.NopCloser(io.MultiReader(strings.NewReader("part"), iotest.ErrReader(failure))), nil
			}
			req.Body, _ = req.GetBody()
			if err := testkit.Do(r.Client(), req).Err; !errors.Is(err, failure) || policy.NotSent(err) {
				t.Errorf("NotSent is %t for %v", policy.NotSent(err), err)
			}
			r.WantRequests(1)
		})
	}
}

// The server may have had as much as the length states, which it takes for the whole request.
func TestAWriteThatIsLongerThanItsContentLengthIsInDoubt(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(presets.Default("api"), func(_ int, _ http.ResponseWriter, r *http.Request) {
			_ = testkit.Sleep(r.Context(), time.Second)
		})
		req := requestWith(s.T, http.MethodPost, s.server.URL, "one-shot")
		req.ContentLength = 3
		if err := testkit.Do(s.Client, req).Err; err == nil || policy.NotSent(err) {
			s.Errorf("NotSent is %t for %v", policy.NotSent(err), err)
		}
		time.Sleep(time.Second)
	})
}

func TestAnEarlierAnswerNeverHidesThatARetryMayHaveTakenEffect(t *testing.T) {
	for name, test := range map[string]struct {
		method      string
		first, want int // want is zero for the retry's timeout
	}{
		"a read":                  {http.MethodGet, 408, 408},
		"a 5xx warns of it too":   {http.MethodPut, 503, 503},
		"a 4xx does not":          {http.MethodPut, 408, 0},
		"nor does a harmless 5xx": {http.MethodPost, 503, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := rig.NoHold(presets.Default("api"))
			cfg.Rules.Judge = func(_ *http.Response, _ []byte, v transport.Verdict) transport.Verdict {
				if test.method == http.MethodPost {
					v.Retry = transport.RetryHarmless
				}
				return v
			}
			r := rig.New(t, cfg, testkit.InTurn(holdfasttest.Status(test.first), holdfasttest.Hang))
			status, _, err := testkit.Fetch(t.Context(), r.Client(), test.method, rig.URL, "")
			if status != test.want || policy.NotSent(err) || r.Requests() != 2 {
				t.Errorf("%s: got %d, %v after %d requests", name, status, err, r.Requests())
			}
		})
	}
}

// Another transport cannot follow a request that has lost its context, so it has only the error to go by.
func TestTransportAboveAnotherBelievesAnErrorThatSaysItMayHaveBeenSent(t *testing.T) {
	for name, wrap := range map[string]func(error) error{
		"as it is":                 func(err error) error { return err },
		"joined with a dial error": func(err error) error { return errors.Join(err, &net.OpError{Op: "dial", Err: io.EOF}) },
	} {
		synctest.Test(t, func(t *testing.T) {
			inner := backedUp(t, nil, func(*http.Request, error) (*http.Response, error) { return nil, io.ErrUnexpectedEOF })
			inner.Guard().ForceOpen()
			outer := rig.New(t, presets.Default("outer"), testkit.Func(func(req *http.Request) (*http.Response, error) {
				resp, err := inner.RoundTrip(req.WithContext(t.Context()))
				return resp, wrap(err)
			}))
			if _, _, err := outer.Post(t.Context()); policy.NotSent(err) || outer.Requests() != 1 {
				t.Errorf("%s: NotSent is %t after %d requests, for %v", name, policy.NotSent(err), outer.Requests(), err)
			}
		})
	}
}
