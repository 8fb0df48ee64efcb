package transport_test

// These are cases in which waiting cannot help, or in which it is too soon to give up.

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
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

func TestAnErrorThatIsNoSignOfTheNetworkGetsFourQuickTries(t *testing.T) {
	for _, err := range []error{
		errors.New("no responder found"),
		&net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "no such host", Name: "vendor.test", IsNotFound: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, began := rig.New(t, presets.Default("api"), holdfasttest.Fail(err)), time.Now()
			for range 2 {
				if got := r.Try(t.Context()); !errors.Is(got, err) {
					t.Errorf("got %v, want %v", got, err)
				}
			}
			r.WantRequests(8)
			if took := time.Since(began); took > 2*time.Second || len(r.Events(policy.Holding)) > 0 {
				t.Errorf("%v: two calls took %v\n%s", err, took, &r.Log)
			}
			r.SetVendor(testkit.InTurn(holdfasttest.Fail(err), healthy))
			testkit.Must(t, r.Try(t.Context()))
		})
	}
}

func TestATLSAlertGetsOneHandshake(t *testing.T) {
	var handshakes atomic.Int64
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	// In TLS 1.3 the alert comes after the client has begun to write, and a reset can overtake it.
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		handshakes.Add(1)
		return nil, nil
	}}
	server.StartTLS()
	defer server.Close()
	client := rig.Transport(t, presets.Default("api"), transport.WithBase(server.Client().Transport)).Client()
	if err := testkit.Get(t.Context(), client, server.URL); err == nil || handshakes.Load() != 1 {
		t.Errorf("got %v after %d handshakes", err, handshakes.Load())
	}
}

func TestAWaitThatFitsIsMade(t *testing.T) {
	for range 50 { // for the jitter
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), testkit.InTurn(holdfasttest.Throttle(26*time.Second), healthy))
			testkit.Equal(t, "calls that succeeded", r.GetMany(1, 1), 1)

			allowed := rate.NewLimiter(1, 1)
			r = rig.New(t, presets.Default("api"), holdfasttest.Throttle(time.Second).When(func(*http.Request) bool { return !allowed.Allow() }))
			testkit.Equal(t, "of 20 posts at once, those lost", lostOf(r, 20, 0, func(int) string { return "POST /messages text" }), 0)
		})
	}
}

func TestARetryThatTheDeadlineCutShortIsWorthTryingAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), testkit.InTurn(unavailable, holdfasttest.Hang))
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		ctx, report := policy.ContextWithReport(ctx)
		_ = r.Try(ctx)
		r.WantRequests(2)
		if _, again := report.TryAgain(); !again {
			t.Errorf("TryAgain is false for %v", report)
		}
	})
}

func TestADownloadGoesOnWhileItGains(t *testing.T) {
	content := testkit.Noise(100_000)
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		t.Parallel()
		server := conformance.Serve(t, p, func(_ int, w http.ResponseWriter, r *http.Request) { serveFile(w, r, `"v1"`, content, 12_000) })
		client := rig.Transport(t, presets.Default("api"), transport.WithBase(server.Base)).Client()
		if _, got, err := testkit.Fetch(t.Context(), client, http.MethodGet, server.URL, ""); got != content || err != nil {
			t.Errorf("got %d bytes, and %v", len(got), err)
		}
	})
}

func TestAPrimaryMayFailWhileAnEarlyFallbackRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fallback := func(req *http.Request, _ error) (*http.Response, error) {
			return holdfasttest.Answer(200, "spare").After(500*time.Millisecond)(req, nil)
		}
		r := rig.New(t, presets.Default("api"), unavailable.After(9200*time.Millisecond), transport.WithFallback(fallback))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if _, body, err := r.Get(ctx); body != "spare" || err != nil {
			t.Errorf("got %q, %v", body, err)
		}
	})
}

func TestAnAnswerDoesNotWaitForASecondAttemptThatHangs(t *testing.T) {
	for status, want := range map[int]int{402: 402, 503: 200} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), testkit.InTurn(holdfasttest.Status(status).After(16*time.Second), holdfasttest.Hang, healthy))
			req := testkit.Request(t.Context(), t, http.MethodPost, rig.URL, nil)
			req.Header.Set("Idempotency-Key", "order-1")
			if got := testkit.Do(r.Client(), req); got.Err != nil || got.Resp.StatusCode != want || got.Took > 24*time.Second {
				t.Errorf("after a %d, got %+v", status, got)
			}
		})
	}
}

func TestEarlyProbesFindAVendorWithinFiveSeconds(t *testing.T) {
	for _, down := range []holdfasttest.Behavior{unavailable, holdfasttest.Refused, holdfasttest.Hang} {
		for _, lasts := range []time.Duration{37 * time.Second, 91 * time.Second, 10 * time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				cfg := presets.Default("api")
				cfg.Breaker.FirstReset = time.Second
				r := rig.New(t, cfg, holdfasttest.NewVendor(healthy.For(10*time.Second), down.For(lasts), healthy))
				back, late := time.Now().Add(10*time.Second+lasts+5*time.Second), atomic.Int64{}
				steadily(5, lasts+time.Minute, func() (int, string, error) {
					isLate := time.Now().After(back)
					status, body, err := r.Get(t.Context())
					if isLate && status != http.StatusOK {
						late.Add(1)
					}
					return status, body, err
				})
				if late.Load() > 0 {
					t.Errorf("%d calls failed over 5 s after an outage of %v\n%s", late.Load(), lasts, &r.Log)
				}
			})
		}
	}
}
