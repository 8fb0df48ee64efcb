package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// quick is the default preset, without the waits that a test in real time cannot afford.
func quick() transport.Config {
	cfg := rig.NoHold(presets.Default("api"))
	cfg.Retry.Max = time.Millisecond
	return cfg
}

type agentKey struct{}

// agent wraps base as a tracing agent does: it copies the request, and derives a context.
func agent(base http.RoundTripper) http.RoundTripper {
	return testkit.Func(func(req *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithCancel(context.WithValue(req.Context(), agentKey{}, 1))
		_ = cancel // it ends with the request's
		return base.RoundTrip(req.Clone(ctx))
	})
}

// eachBase runs f for each layout, with a bare and a wrapped base.
func eachBase(t *testing.T, f func(t *testing.T, wrapped bool, build func(transport.Config, http.RoundTripper) stack)) {
	for _, l := range []layout{merged, separated} {
		for name, wrapped := range map[string]bool{"bare": false, "wrapped": true} {
			t.Run(string(l)+"/"+name, func(t *testing.T) {
				f(t, wrapped, func(cfg transport.Config, base http.RoundTripper) stack {
					if wrapped {
						base = agent(base)
					}
					return l.build(t, cfg, base)
				})
			})
		}
	}
}

func requestWith(t *testing.T, method, url, body string) *http.Request {
	switch body {
	case "none":
		return testkit.Request(t.Context(), t, method, url, nil)
	case "bytes":
		return testkit.Request(t.Context(), t, method, url, strings.NewReader("payload"))
	}
	own := func() (io.ReadCloser, error) {
		return &testkit.Body{Reader: testkit.ReaderFunc(strings.NewReader("payload").Read)}, nil
	}
	req := testkit.Request(t.Context(), t, method, url, nil)
	if req.Body, _ = own(); body == "own reader" {
		req.GetBody = own
	}
	return req
}

var bodyKinds = []string{"none", "bytes", "own reader", "one-shot"}

func TestAResetRequestArrivesOnceForEachAttempt(t *testing.T) {
	eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
		var methods sync.WaitGroup // at once, since each resend that is stopped takes 50 ms
		defer methods.Wait()
		for method, want := range map[string]int{http.MethodPost: 1, http.MethodPut: 4, http.MethodGet: 4} {
			methods.Go(func() {
				t.Run(method, func(t *testing.T) {
					for _, body := range bodyKinds {
						for warm := range 2 {
							fates := slices.Repeat([]conformance.Fate{conformance.ProtocolError}, 50)
							server := conformance.ServeFrames(t, append(make([]conformance.Fate, warm), fates...)...)
							k := build(quick(), server.Base)
							for range warm {
								testkit.Must(t, testkit.Get(t.Context(), k.Client, server.URL))
							}
							err := testkit.Do(k.Client, requestWith(t, method, server.URL, body)).Err
							got := len(server.Processed()) - warm
							if got != want || err == nil || policy.NotSent(err) || errors.Is(err, context.Canceled) || k.Stats().Failures != 1 {
								t.Errorf("%s, body %s, after %d calls: arrived %d times, %d failures, error %v", method, body, warm, got, k.Stats().Failures, err)
							}
						}
					}
				})
			})
		}
	})
}

func TestARequestThatHTTP2TurnedAwayGoesAgain(t *testing.T) {
	eachBase(t, func(t *testing.T, wrapped bool, build func(transport.Config, http.RoundTripper) stack) {
		for _, fate := range []conformance.Fate{conformance.GoneAway, conformance.Refused} {
			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodGet} {
				for _, body := range bodyKinds {
					server := conformance.ServeFrames(t, fate)
					err := testkit.Do(build(quick(), server.Base).Client, requestWith(t, method, server.URL, body)).Err
					got := len(server.Processed())
					// In these cases net/http does not let on whether it met a GOAWAY or a reset.
					hidden := fate == conformance.GoneAway && method == http.MethodPost && (body == "none" || (wrapped && body != "one-shot"))
					if ok := err == nil && got == 1; !ok && (!hidden || got != 0 || policy.NotSent(err)) {
						t.Errorf("fate %d, %s, body %s: processed %d times, error %v", fate, method, body, got, err)
					}
				}
			}
		}
	})
}

func TestAReadSurvivesGoAwayWithNoRetryToSpare(t *testing.T) {
	single, poor := quick(), quick()
	single.Retry.Attempts, poor.Retry.Budget = 1, 1
	for _, cfg := range []transport.Config{single, poor} {
		server := conformance.ServeFrames(t, slices.Repeat([]conformance.Fate{conformance.GoneAway, conformance.Answered}, 10)...)
		k := merged.build(t, cfg, server.Base)
		for range 10 {
			testkit.Must(t, testkit.Get(t.Context(), k.Client, server.URL))
		}
	}
}

func TestRequestsOfAWrapperOrOfSignAreNotTakenForResends(t *testing.T) {
	server := conformance.Serve(t, conformance.HTTP2, func(int, http.ResponseWriter, *http.Request) {})
	fetchToken := func(req *http.Request) error {
		other := server.Base.Clone()
		defer other.CloseIdleConnections()
		return testkit.Get(req.Context(), &http.Client{Transport: other}, server.URL)
	}
	cfg := quick()
	cfg.Rules.Sign = fetchToken
	k := merged.build(t, cfg, testkit.Func(func(req *http.Request) (*http.Response, error) {
		if err := fetchToken(req); err != nil {
			return nil, err
		}
		return server.Base.RoundTrip(req)
	}))
	testkit.Must(t, testkit.Do(k.Client, requestWith(t, http.MethodPost, server.URL, "bytes")).Err)
	testkit.Equal(t, "requests", server.Requests.Load(), 3)
	testkit.Must(t, testkit.Get(t.Context(), k.Client, server.URL))
}

func TestAttemptsDoNotShareAReaderThatGetBodyRewinds(t *testing.T) {
	everyWay(t, func(s *scene) {
		s.start(presets.Default("api"), func(_ int, _ http.ResponseWriter, r *http.Request) {
			time.Sleep(20 * time.Second) // long enough to count as stuck
			_, _ = io.Copy(io.Discard, r.Body)
		})
		file := strings.NewReader(testkit.Noise(4 << 20))
		req := testkit.Request(s.Context(), s, http.MethodPut, s.server.URL, testkit.ReaderFunc(file.Read))
		req.GetBody = func() (io.ReadCloser, error) {
			_, err := file.Seek(0, io.SeekStart)
			return req.Body, err
		}
		testkit.Must(s, testkit.Do(s.Client, req).Err)
		s.wantRequests(1)
	})
}

func TestABodyThatNetHTTPReopensCannotHoldTheCall(t *testing.T) {
	t.Parallel()
	server := conformance.Serve(t, conformance.HTTP1, func(n int, _ http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); n == 2 {
			conformance.Cut() // on a connection that has served before, so net/http sends it again
		}
	})
	client := rig.Transport(t, presets.Default("api"), transport.WithBase(server.Base)).Client()
	testkit.Must(t, testkit.Get(t.Context(), client, server.URL))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req := testkit.Request(ctx, t, http.MethodPut, server.URL, iotest.HalfReader(strings.NewReader("payload")))
	req.Header.Set("Idempotency-Key", "key")
	req.ContentLength, req.GetBody = 7, func() (io.ReadCloser, error) {
		return io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) {
			cancel()
			<-t.Context().Done()
			return 0, io.EOF
		})), nil
	}
	result := make(chan error, 1)
	go func() { result <- testkit.Do(client, req).Err }()
	select {
	case err := <-result:
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	case <-time.After(10 * time.Second):
		t.Error("the call outlived its context")
	}
}

func TestEachBodyThatABaseReopensIsClosedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := rig.Transport(t, presets.Default("api"), transport.WithBase(testkit.Func(func(req *http.Request) (*http.Response, error) {
			closed, _ := req.GetBody()
			_, _ = req.GetBody() // and forgotten
			return testkit.Reply(http.StatusOK, ""), errors.Join(req.Body.Close(), closed.Close())
		})))
		var closes atomic.Int64
		req := testkit.Request(t.Context(), t, http.MethodPut, rig.URL, nil)
		req.GetBody = func() (io.ReadCloser, error) { return countedBody{strings.NewReader("x"), &closes}, nil }
		req.Body, _ = req.GetBody()
		testkit.Must(t, testkit.Do(tr.Client(), req).Err)
		synctest.Wait()
		testkit.Equal(t, "closes of three bodies", closes.Load(), 3)
	})
}

func TestAWriteThatHTTP2TurnedAwayNeedsNoBudget(t *testing.T) {
	poor := quick()
	poor.Retry.Budget = 1
	server := conformance.ServeFrames(t, slices.Repeat([]conformance.Fate{conformance.Refused}, 5)...)
	testkit.Must(t, testkit.Do(merged.build(t, poor, server.Base).Client, requestWith(t, http.MethodPost, server.URL, "bytes")).Err)
}

// closedIdleAfter reports so many connections, as net/http would, and then that the last had closed while idle.
func closedIdleAfter(connections int) holdfasttest.Behavior {
	return func(req *http.Request, _ []byte) (*http.Response, error) {
		for range connections {
			httptrace.ContextClientTrace(req.Context()).GotConn(httptrace.GotConnInfo{})
		}
		return nil, errors.New("http: server closed idle connection")
	}
}

func TestAnIdleConnectionThatClosesSaysNothingOfAnEarlierOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Retry.Attempts = 1
		for connections, want := range map[int]bool{1: true, 2: false} {
			r := rig.New(t, cfg, closedIdleAfter(connections))
			err := testkit.Do(r.Client(), keyedPost(t.Context(), t)).Err
			testkit.Equal(t, fmt.Sprint("NotSent with connections: ", connections), policy.NotSent(err), want)
		}
	})
}
