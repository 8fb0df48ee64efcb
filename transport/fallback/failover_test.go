package fallback_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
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

var (
	unreachable = holdfasttest.Fail(&net.OpError{Op: "dial", Err: errors.New("refused")})
	echo        = holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
		return testkit.Reply(200, req.URL.String()+string(body)), nil
	})
)

func to(second http.RoundTripper) fallback.Secondary {
	return fallback.Secondary{Transport: second, URL: "https://second.test/"}
}

func TestSecondaryGetsOnlyWhatIsAllowed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		dump, _ := httputil.DumpRequest(req, true)
		w.Header().Set("Set-Cookie", "second=1")
		_, _ = w.Write(dump)
	}))
	defer server.Close()
	cfg := plain()
	cfg.Rules.Sign = func(req *http.Request) error {
		req.Header.Set("X-Tenant", "SECRET")
		return nil
	}
	r := newCaller(t, cfg, fallback.Failover(fallback.Secondary{
		Transport: server.Client().Transport, URL: server.URL + "/eu/?v=2", KeepPath: true,
		KeepHeaders: []string{"x-tenant"}, KeepQuery: []string{"q"}, DropQuery: []string{"key"},
	}))
	r.SetVendor(holdfasttest.Answer(429, ""))
	got, header, err := r.do(call{
		method: http.MethodPut, url: "https://SECRET:SECRET@first.test/a%2Fb?k%65y=SECRET&q=1&q=%26#SECRET", host: "SECRET.test", body: "payload",
		header: http.Header{
			"Cookie": {"SECRET"}, "x-api-key": {"SECRET"}, "Referer": {"SECRET"}, "X-Request-Id": {"SECRET"}, "User-Agent": {"SECRET"},
			"content-type": {"text/x"}, "X-Tenant": {"7"}, "If-Match": {"v1"},
		},
	})
	if err != nil || strings.Contains(got, "SECRET") || strings.Contains(got, "Authorization") || header.Get("Set-Cookie") != "" {
		t.Errorf("got %s, %v, %v", got, header, err)
	}
	for _, want := range []string{"PUT /eu/a%2Fb?v=2&q=1&q=%26 ", "Content-Type: text/x", "X-Tenant: 7", "If-Match: v1", "payload"} {
		if !strings.Contains(got, want) {
			t.Errorf("the secondary lacks %q in:\n%s", want, got)
		}
	}
}

func TestWhatFailsOver(t *testing.T) {
	paid := presets.ZenRows().Rules
	safe, unsafe := transport.ContextWithRepeat(t.Context(), true), transport.ContextWithRepeat(t.Context(), false)
	down, post := holdfasttest.Answer(503, ""), call{method: http.MethodPost, body: "x"}
	for name, c := range map[string]struct {
		call
		rules transport.Rules
		first holdfasttest.Behavior
		want  bool
	}{
		"GET after 503":          {first: down, want: true},
		"GET after a reset":      {first: holdfasttest.Fail(io.EOF), want: true},
		"GET after 404":          {first: holdfasttest.Answer(404, "")},
		"GET marked unsafe":      {call: call{ctx: unsafe}, first: down},
		"paid GET after a reset": {rules: paid, first: holdfasttest.Fail(io.EOF)},
		"paid GET never sent":    {rules: paid, first: unreachable, want: true},
		"paid GET marked safe":   {call: call{ctx: safe}, rules: paid, first: down, want: true},
		"POST never sent":        {call: post, first: unreachable, want: true},
		"POST after 429":         {call: post, first: holdfasttest.Answer(429, ""), want: true},
		"POST after 503":         {call: post, first: down},
		"POST after a reset":     {call: post, first: holdfasttest.Fail(io.EOF)},
		"POST with a key":        {call: call{method: http.MethodPost, header: http.Header{"Idempotency-Key": {"k"}}}, first: down},
		"POST marked safe":       {call: call{method: http.MethodPost, ctx: safe}, first: down},
		"DELETE":                 {call: call{method: http.MethodDelete}, first: down},
		"body over the cap":      {call: post, rules: transport.Rules{ReplayBytes: -1}, first: holdfasttest.Answer(429, "")},
		"not matched":            {call: call{url: "https://other.test/"}, first: down},
		"after a redirect": {first: func(req *http.Request, _ []byte) (*http.Response, error) {
			if req.URL.Path == "/thing" {
				return testkit.Reply(302, "", "Location", "/signed"), nil
			}
			return testkit.Reply(503, ""), nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, second := plain(), to(echo)
			cfg.Rules, second.Match = c.rules, func(req *http.Request) bool { return req.URL.Host == "first.test" }
			r := newCaller(t, cfg, fallback.Failover(second))
			r.SetVendor(c.first)
			got, _, err := r.do(c.call)
			if (got == "200 https://second.test/"+c.body) != c.want || strings.Contains(fmt.Sprint(err), "fallback") {
				t.Errorf("got %q, %v; want failover: %t", got, err, c.want)
			}
		})
	}
}

func TestUnlistedQueryIsAnError(t *testing.T) {
	r := newCaller(t, plain(), fallback.Failover(to(echo)))
	r.Guard().ForceOpen()
	for query, want := range map[string]string{"page=SECRET": `"page" is in neither`, "SECRET": "in neither", "SECRET==": "in neither", "me:SECRET@x=1": "in neither", "a=1;key=SECRET": "malformed"} {
		_, _, err := r.do(call{url: thing + "?" + query})
		if text := fmt.Sprint(errors.Unwrap(err)); !strings.Contains(text, want) || strings.Contains(text, "SECRET") || !policy.NotSent(err) {
			t.Errorf("%s gave %v", query, err)
		}
	}
}

func TestSecondaryFailsToo(t *testing.T) {
	refusing := newCaller(t, plain())
	refusing.Guard().ForceOpen()
	for want, c := range map[string]struct {
		second  http.RoundTripper
		notSent bool
	}{
		"refused":      {unreachable, true},
		"circuit":      {refusing, true},
		"EOF":          {holdfasttest.Fail(io.EOF), false},
		"answered 502": {holdfasttest.Answer(502, ""), false},
		"answered 401": {holdfasttest.Answer(401, ""), false},
		"answered 402": {holdfasttest.Answer(402, ""), false},
		"answered 403": {holdfasttest.Answer(403, ""), false},
		"answered 307": {holdfasttest.Answer(307, "", "Location", "https://second.test/again"), false},
	} {
		t.Run(want, func(t *testing.T) {
			r := newCaller(t, plain(), fallback.Failover(to(c.second)))
			r.SetVendor(holdfasttest.Answer(429, ""))
			post := call{method: http.MethodPost, body: "x"}
			_, _, err := r.do(post)
			first, second, _ := strings.Cut(fmt.Sprint(err), "secondary")
			if !strings.Contains(first, "429") || !strings.Contains(second, want) || policy.NotSent(err) != c.notSent || r.Stats().Fallbacks != 0 {
				t.Errorf("got %v with NotSent %t", err, policy.NotSent(err))
			}

			r = newCaller(t, plain(), fallback.Failover(to(c.second)), fallback.Failover(to(echo)))
			r.Guard().ForceOpen()
			if _, _, err := r.do(post); (err == nil) != c.notSent {
				t.Errorf("with a third vendor, got %v", err)
			}
			r.want(call{}, "200 https://second.test/")
		})
	}
}

func TestSecondaryRetriesAOneShotBody(t *testing.T) {
	second := newCaller(t, presets.Default("second"))
	second.SetVendor(holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
		second.SetVendor(echo)
		return testkit.Reply(503, ""), nil
	}))
	r := newCaller(t, plain(), fallback.Failover(to(second)))
	r.Guard().ForceOpen()
	r.want(call{method: http.MethodPut, body: "payload"}, "200 https://second.test/payload")
}

func TestOpaquePath(t *testing.T) {
	second := to(echo)
	second.KeepPath = true
	r := newCaller(t, plain(), fallback.Failover(second))
	r.Guard().ForceOpen()
	for opaque, want := range map[string]string{
		"/items/a%2Fb":             "https://second.test/items/a%2Fb",
		"//first.test/items/a%2Fb": "https://second.test/items/a%2Fb",
		"/items?key=SECRET":        "not a plain path",
		"items":                    "not a plain path",
	} {
		req := httptest.NewRequest(http.MethodDelete, "https://first.test", nil)
		req.URL.Opaque = opaque
		resp, err := r.RoundTrip(req)
		got := fmt.Sprint(err)
		if err == nil {
			body, _ := io.ReadAll(resp.Body)
			got = string(body)
		}
		if !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("%s gave %s, want %s", opaque, got, want)
		}
	}
}

func keyedPost(key, body string) call {
	return call{method: http.MethodPost, body: body, header: http.Header{"Idempotency-Key": {key}}}
}

func TestRetryOfAKeyedWriteDoesNotReachASecondVendor(t *testing.T) {
	second := testkit.InTurn(echo)
	r := newCaller(t, presets.Twilio(), fallback.Failover(to(second)))
	r.SetVendor(holdfasttest.Answer(504, "done, but late"))
	for i := range 5 {
		r.want(keyedPost(fmt.Sprint(i), "x"), "504 done, but late")
	}
	for i := range 5 {
		if _, _, err := r.do(keyedPost(fmt.Sprint(i), "x")); !errors.Is(err, policy.ErrOpen) {
			t.Errorf("the retry gave %v", err)
		}
	}
	testkit.Equal(t, "effects", int(r.Requests())+len(second.Seen()), 5)
}

func TestKeyedWriteFailsOverOnlyIfKeysAreShared(t *testing.T) {
	for _, name := range []string{"Idempotency-Key", "x-idempotency-key", "I-Twilio-Idempotency-Token", "PayPal-Request-Id"} {
		for _, shared := range []bool{false, true} {
			second := to(holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
				return testkit.Reply(200, req.Header.Get(name)), nil
			}))
			second.SharesKeys = shared
			r := newCaller(t, plain(), fallback.Failover(second))
			r.SetVendor(holdfasttest.Answer(429, "busy"))
			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
				r.want(call{method: method, header: http.Header{name: {"k"}}}, map[bool]string{false: "429 busy", true: "200 k"}[shared])
			}
			r.want(call{method: http.MethodPost, header: http.Header{name: {""}}}, "200 ")
			r.want(with(name, "k"), "200 ")
		}
	}
}

func TestKeyThatTheKitAddsDoesNotStopFailover(t *testing.T) {
	cfg := plain()
	cfg.Rules.NeedsKey = func(*http.Request) bool { return true }
	r := newCaller(t, cfg, fallback.Failover(to(echo)))
	r.SetVendor(unreachable)
	r.want(call{method: http.MethodPost, body: "x"}, "200 https://second.test/x")
}

func TestWhatTheSecondaryMayRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			call
			want int
		}{
			"POST marked safe":       {call: call{method: http.MethodPost, ctx: transport.ContextWithRepeat(t.Context(), true)}, want: 1},
			"PUT marked unsafe":      {call: call{method: http.MethodPut, ctx: transport.ContextWithRepeat(t.Context(), false)}, want: 1},
			"POST with a shared key": {call: keyedPost("k", "x"), want: 4},
		} {
			got, second := 0, newCaller(t, rig.NoHold(presets.Default("second")))
			second.SetVendor(holdfasttest.Behavior(func(*http.Request, []byte) (*http.Response, error) {
				got++
				return testkit.Reply(502, ""), nil
			}))
			secondary := to(second.Transport)
			secondary.SharesKeys = true
			r := newCaller(t, plain(), fallback.Failover(secondary))
			r.Guard().ForceOpen()
			if _, _, err := r.do(c.call); err == nil || got != c.want {
				t.Errorf("%s arrived %d times and gave %v, want %d", name, got, err, c.want)
			}
		}
	})
}

func TestARerunWriteDoesNotFailOverWhateverLayersStandBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second := holdfasttest.NewVendor()
		between := func(next http.RoundTripper) http.RoundTripper { return testkit.Func(next.RoundTrip) }
		r := rig.New(t, presets.Resend(), unreachable,
			fallback.Failover(to(second)), fallback.LastGood(fallback.Cache{MaxAge: time.Hour}), transport.WithAttemptLayer(between))
		_, _, _ = testkit.Fetch(transport.ContextWithKey(t.Context(), "job"), r.Client(), http.MethodPost, "https://api.resend.com/emails", "{}")
		testkit.Equal(t, "requests to the secondary", len(second.Seen()), 0)
	})
}

func TestSecondaryIsAskedForTheSameRange(t *testing.T) {
	second := holdfasttest.NewVendor()
	r := rig.New(t, plain(), unreachable, fallback.Failover(to(second)))
	r.Guard().ForceOpen()
	req := testkit.Request(t.Context(), t, http.MethodGet, rig.URL, nil)
	req.Header.Set("Range", "bytes=5-6")
	testkit.Must(t, testkit.Do(r.Client(), req).Err)
	testkit.Equal(t, "the range", second.Seen()[0].Header.Get("Range"), "bytes=5-6")
}
