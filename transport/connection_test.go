package transport_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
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
)

func TestAConnectThatIsNeverAnsweredGetsAnotherDial(t *testing.T) {
	eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
		t.Parallel()
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.Must(t, err)
		defer silent.Close()
		server := conformance.Serve(t, conformance.HTTP2, func(int, http.ResponseWriter, *http.Request) {})
		var dials atomic.Int32
		server.Base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if dials.Add(1) == 1 {
				addr = silent.Addr().String() // its handshake never ends
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		cfg := presets.Default("api")
		cfg.Timeout.Total = 3 * time.Second
		testkit.Must(t, testkit.Do(build(cfg, server.Base).Client, requestWith(t, http.MethodPost, server.URL, "one-shot")).Err)
		testkit.Equal(t, "requests", server.Requests.Load(), 1)
	})
}

func TestDialsThatAllHangAreAFailureAndNotSent(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		synctest.Test(t, func(t *testing.T) {
			var dials atomic.Int32
			k := merged.build(t, presets.Default("api"), &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
				dials.Add(1)
				<-t.Context().Done()
				return nil, net.ErrClosed
			}})
			_, _, err := testkit.Fetch(t.Context(), k.Client, method, "http://vendor.test", "")
			if !policy.NotSent(err) || dials.Load() < 3 || k.Stats().Failures != 1 {
				t.Errorf("%s: %d dials, %d failures, error %v", method, dials.Load(), k.Stats().Failures, err)
			}
		})
	}
}

func TestAConnectionThatKeepsFailingIsReplaced(t *testing.T) {
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
			for method, calls := range map[string]int{http.MethodGet: 1, http.MethodPost: 4} {
				var bad atomic.Pointer[string]
				finish := make(chan struct{})
				server := conformance.Serve(t, p, func(_ int, w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/slow" {
						conformance.Flush(w, "start")
						<-finish
					} else if bad.CompareAndSwap(nil, &r.RemoteAddr); *bad.Load() == r.RemoteAddr {
						conformance.Answer(w, http.StatusBadGateway, "bad backend")
					}
				})
				k := build(quick(), server.Base)
				slow := testkit.Open(t, k.Client, testkit.Request(t.Context(), t, http.MethodGet, server.URL+"/slow", nil))
				status := 0
				for range calls {
					status, _, _ = testkit.Fetch(t.Context(), k.Client, method, server.URL, "")
				}
				close(finish)
				testkit.Equal(t, method+": last status", status, http.StatusOK)
				if _, err := io.ReadAll(slow.Body); err != nil {
					t.Errorf("another call broke: %v", err)
				}
			}
		})
	})
}

func TestAProxyThatRefusesGetsOneTry(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusProxyAuthRequired} {
		eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
			proxy := conformance.Serve(t, conformance.HTTP1, func(_ int, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
			address, _ := url.Parse(proxy.URL)
			cfg := presets.Default("api")
			cfg.Breaker = policy.Breaker{}
			k := build(cfg, &http.Transport{Proxy: http.ProxyURL(address)})
			for i := range 8 {
				_, _, err := testkit.Fetch(t.Context(), k.Client, []string{http.MethodPost, http.MethodGet}[i%2], "https://vendor.test", "")
				if err == nil || errors.Is(err, policy.ErrHeld) || (i%2 == 0 && !policy.NotSent(err)) {
					t.Errorf("call %d: %v", i, err)
				}
			}
			testkit.Equal(t, "tries", proxy.Requests.Load(), 8)
			testkit.Equal(t, "held", k.Stats().Held, 0)
		})
	}
}

func TestAWaitForOurOwnPoolIsNotTheVendors(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		t.Run(method, func(t *testing.T) {
			eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
				synctest.Test(t, func(t *testing.T) {
					server := conformance.ServeInMemory(t, conformance.HTTP1, func(_ int, _ http.ResponseWriter, r *http.Request) {
						_ = testkit.Sleep(r.Context(), 700*time.Millisecond)
					})
					server.Base.MaxConnsPerHost = 1
					cfg := presets.Default("api")
					cfg.Breaker.Slow = 2 * time.Second
					k := build(cfg, server.Base)
					var wg sync.WaitGroup
					for range 100 {
						wg.Go(func() { _, _, _ = testkit.Fetch(t.Context(), k.Client, method, server.URL, "") })
					}
					wg.Wait()
					// One connection has time for 42 calls.
					if s := k.Stats(); s.Failures != 0 || s.Held != 0 || s.State != policy.Closed || s.Successes < 40 {
						t.Errorf("%+v", s)
					}
				})
			})
		})
	}
}

func TestAPoolWaitOnRealSocketsIsNoFailure(t *testing.T) {
	eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
		t.Parallel()
		server := conformance.Serve(t, conformance.HTTP1, func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				conformance.Flush(w, "")
				conformance.Stall(r)
			}
		})
		server.Base.MaxConnsPerHost = 1
		k := build(presets.Default("api"), server.Base)
		defer testkit.Open(t, k.Client, testkit.Request(t.Context(), t, http.MethodGet, server.URL, nil)).Body.Close()
		testkit.Spread(10, 10, func() {
			if err := testkit.Get(policy.ContextWithTimeout(t.Context(), 300*time.Millisecond), k.Client, server.URL); !errors.Is(err, policy.ErrTimeout) {
				t.Errorf("got %v", err)
			}
		})
		testkit.Equal(t, "failures", k.Stats().Failures, 0)
	})
}

func TestADialThatIsStoppedIsGivenLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dials atomic.Int32
		slow := testkit.Func(func(req *http.Request) (*http.Response, error) {
			dials.Add(1)
			trace := httptrace.ContextClientTrace(req.Context())
			trace.GetConn(req.Host)
			if trace.ConnectStart != nil {
				trace.ConnectStart("tcp", req.Host)
			}
			return holdfasttest.Healthy.After(1200 * time.Millisecond).RoundTrip(req)
		})
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		testkit.Must(t, rig.New(t, presets.Default("api"), slow).Try(ctx))
		testkit.Equal(t, "dials", dials.Load(), 2)
	})
}
