package holdfast_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jarcoal/httpmock"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// mocked returns httpmock, set to give every request for rig.URL to responder.
func mocked(responder httpmock.Responder) *httpmock.MockTransport {
	mock := httpmock.NewMockTransport()
	mock.RegisterResponder(http.MethodGet, rig.URL, responder)
	mock.RegisterResponder(http.MethodPost, rig.URL, responder)
	return mock
}

func status(code int) httpmock.Responder {
	return httpmock.NewStringResponder(code, http.StatusText(code))
}

func hang(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestHealthyCallIsCountedAndLogsNothing(t *testing.T) {
	r := rig.New(t, presets.Default("api"), mocked(status(200)))
	if code, body, err := r.Get(t.Context()); code != 200 || body != "OK" || err != nil {
		t.Fatalf("got %d %q %v", code, body, err)
	}
	data, err := json.Marshal(r.Stats())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"name":"api"`, `"state":"CLOSED"`, `"fires":1`, `"successes":1`, `"failures":0`,
		`"rejects":0`, `"timeouts":0`, `"failureRate":"0.00%"`, `"key":"vendor.test"`,
	} {
		if !strings.Contains(string(data), want) {
			t.Errorf("stats lack %s: %s", want, data)
		}
	}
	if r.Log.String() != "" {
		t.Errorf("logged %s", &r.Log)
	}
}

func TestWhatIsRetried(t *testing.T) {
	reset := httpmock.NewErrorResponder(&net.OpError{Op: "read", Err: io.ErrUnexpectedEOF})
	noRoute := httpmock.NewErrorResponder(&net.OpError{Op: "dial", Err: errors.New("refused")})
	for name, test := range map[string]struct {
		responder   httpmock.Responder
		gets, posts int
	}{
		"200": {status(200), 1, 1}, "404": {status(404), 1, 1}, "501": {status(501), 1, 1},
		"408": {status(408), 4, 1}, "500": {status(500), 4, 1}, "503": {status(503), 4, 1},
		"429": {status(429), 4, 4}, "reset": {reset, 4, 1}, "no connection": {noRoute, 4, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, rig.NoHold(presets.Default("api")), mocked(test.responder))
				_, _, _ = r.Get(t.Context())
				r.WantRequests(test.gets)
				_, _, err := r.Post(t.Context())
				r.WantRequests(test.gets + test.posts)
				if want := name == "no connection"; policy.NotSent(err) != want {
					t.Errorf("NotSent(%v) = %t", err, !want)
				}
			})
		})
	}
}

func TestCallerCanMarkARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.NoHold(presets.Default("api")), mocked(status(503)))
		_, _, _ = r.Post(transport.ContextWithRepeat(t.Context(), true))
		r.WantRequests(4)
		_, _, _ = testkit.Fetch(transport.ContextWithRepeat(t.Context(), false), r.Client(), http.MethodGet, rig.URL, "")
		r.WantRequests(5)

		r.SetVendor(mocked(hang))
		for _, total := range []time.Duration{2 * time.Second, time.Hour} {
			start := time.Now()
			_, _, err := r.Post(policy.ContextWithTimeout(t.Context(), total))
			if !errors.Is(err, policy.ErrTimeout) || time.Since(start) != total {
				t.Errorf("got %v after %v, want a timeout after %v", err, time.Since(start), total)
			}
		}
	})
}

func TestHangingVendorOpensAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Twilio(), mocked(hang))
		for range 5 {
			r.WantState(policy.Closed)
			_, _, err := r.Post(t.Context())
			urlErr, _ := errors.AsType[*url.Error](err)
			if !errors.Is(err, policy.ErrTimeout) || !errors.Is(err, context.DeadlineExceeded) || !urlErr.Timeout() || policy.NotSent(err) {
				t.Fatalf("got %v, want a timeout that may have been sent", err)
			}
		}
		for range 100 {
			_, _, err := r.Post(t.Context())
			refusal, ok := errors.AsType[*policy.OpenError](err)
			urlErr, _ := errors.AsType[*url.Error](err)
			if !ok || !errors.Is(err, policy.ErrOpen) || !policy.NotSent(err) || urlErr.Timeout() || urlErr.Temporary() {
				t.Fatalf("got %v, want a refusal", err)
			}
			if time.Until(refusal.Until) != time.Minute {
				t.Fatalf("open until %v", refusal.Until)
			}
		}
		r.WantRequests(5)

		time.Sleep(time.Minute)
		r.WantState(policy.HalfOpen)
		r.SetVendor(mocked(status(201)))
		if code, _, err := r.Post(t.Context()); code != 201 {
			t.Fatal(code, err)
		}
		r.WantState(policy.Closed)

		want := policy.Counters{Fires: 106, Successes: 1, Failures: 5, Timeouts: 5, Rejects: 100, Lost: 5, FailureRate: "83.33%"}
		if got := r.Stats().Counters; got != want {
			t.Errorf("counters are %+v, want %+v", got, want)
		}
		for _, line := range []string{
			`level=ERROR msg="circuit opened" name=Twilio part="POST /v1/REDACTED" cause="total timeout"`,
			`level=WARN msg="circuit open, refusing calls"`,
			`level=INFO msg="circuit half-open"`,
			`level=INFO msg="circuit recovered" name=Twilio part="POST /v1/REDACTED" cause="a call succeeded" refused=100`,
		} {
			if r.Log.Count(line) != 1 || r.Log.Count("\n") != 4 {
				t.Errorf("want four lines, one with %s; got:\n%s", line, &r.Log)
			}
		}
	})
}

func TestAlertsAreSuppressedUntilTheWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.TwilioAlerts(), mocked(status(500)))
		for range 10 {
			_, _, _ = r.Post(t.Context())
			time.Sleep(29 * time.Second)
		}
		r.WantRequests(5)
		r.WantState(policy.Open)
		if n := r.Log.Count(`level=WARN msg="Twilio circuit open — suppressing SMS"`); n != 1 {
			t.Errorf("%d warnings in:\n%s", n, &r.Log)
		}
		time.Sleep(10 * time.Second)
		for range 5 {
			r.WantState(policy.Closed)
			_, _, _ = r.Post(t.Context())
		}
		r.WantState(policy.Open)
	})
}

func TestEachAttemptIsSignedAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := rig.NoHold(presets.Default("api"))
		signature := ""
		cfg.Rules.Sign = func(req *http.Request) error {
			signature += "x"
			req.Header.Add("Signature", signature)
			return nil
		}
		var seen []string
		r := rig.New(t, cfg, mocked(func(req *http.Request) (*http.Response, error) {
			seen = append(seen, req.Header.Values("Signature")...)
			return status(503)(req)
		}))
		resp, err := r.Client().Get(rig.URL)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(seen, " "); got != "x xx xxx xxxx" || resp.Request.Header.Get("Signature") != "" {
			t.Errorf("the vendor saw %q, and the caller %v", got, resp.Request.Header)
		}
	})
}

func TestClientForCarriesItsContext(t *testing.T) {
	type key struct{}
	for name, own := range map[string]context.Context{"none of its own": context.Background(), "one of its own": context.TODO()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, presets.Twilio(), mocked(func(req *http.Request) (*http.Response, error) {
					if req.Context().Value(key{}) != "v" {
						t.Error("the value did not arrive")
					}
					return hang(req)
				}))
				ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "v"))
				time.AfterFunc(2*time.Second, cancel)
				_, _, err := testkit.Fetch(own, r.ClientFor(ctx), http.MethodGet, rig.URL, "")
				if stats := r.Stats(); !errors.Is(err, context.Canceled) || stats.Ignored != 1 {
					t.Errorf("got %v and %+v", err, stats)
				}
			})
		})
	}
}

func TestBadPolicyNamesEveryWrongField(t *testing.T) {
	cfg := presets.Default("")
	cfg.Timeout = policy.Timeout{Total: 30, Idle: -time.Second}
	cfg.Retry = policy.Retry{Attempts: -1, Base: time.Minute, Max: time.Second, Waits: []time.Duration{0, -1}}
	cfg.Breaker = policy.Breaker{FailureRate: math.NaN(), MinCalls: -1, Probes: -1, Reset: math.MaxInt64}
	_, err := transport.New(cfg)
	if err == nil {
		t.Fatal("no error")
	}
	for _, field := range []string{
		"Name", "Timeout.Total", "Timeout.Idle", "Retry.Attempts", "Retry.Base", "Retry.Waits[1]",
		"Breaker.FailureRate", "Breaker.MinCalls", "Breaker.Probes", "Breaker.Reset",
	} {
		if !strings.Contains(err.Error(), field+" must") {
			t.Errorf("%s is not named in: %v", field, err)
		}
	}
}

func TestNilAndZeroValuesGiveErrors(t *testing.T) {
	get := func() *http.Request { return &http.Request{URL: &url.URL{Host: "vendor.test"}, Header: http.Header{}} }
	silent := holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) { return nil, nil })
	cfg := presets.Default("api")
	cfg.Retry = policy.Retry{}
	tr := rig.Transport(t, cfg, nil, transport.WithBase(silent), policy.WithListener(nil))
	for name, test := range map[string]struct {
		rt  http.RoundTripper
		req *http.Request
	}{
		"nil request":    {tr, nil},
		"nil URL":        {tr, &http.Request{}},
		"nil header":     {tr, &http.Request{URL: &url.URL{}}},
		"silent base":    {tr, get()},
		"nil transport":  {(*transport.Transport)(nil), get()},
		"zero transport": {new(transport.Transport), get()},
		"nil guard":      {transport.Chain(silent, transport.Breaker(nil, nil), nil), get()},
		"zero guard":     {transport.Chain(silent, transport.Timeout(new(policy.Guard))), get()},
	} {
		if _, err := test.rt.RoundTrip(test.req); err == nil || !strings.HasPrefix(err.Error(), "holdfast: ") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
