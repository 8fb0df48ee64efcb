package fallback_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/jarcoal/httpmock"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

const hit, miss = "200 good", "503 down"

var hourly = fallback.LastGood(fallback.Cache{MaxAge: time.Hour, IgnoreHeaders: []string{"x-nonce"}})

// after makes calls to a vendor, which then goes down.
func (r *caller) after(vendor http.RoundTripper, calls ...call) *caller {
	r.SetVendor(vendor)
	for _, c := range calls {
		_, _, _ = r.do(c) // what it leaves behind is the point
	}
	r.SetVendor(holdfasttest.Answer(503, "down"))
	return r
}

func with(name, value string) call { return call{header: http.Header{name: {value}}} }

func streams(body func() io.Reader) holdfasttest.Behavior {
	return func(*http.Request, []byte) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(body())}, nil
	}
}

func TestLastGoodIsServedUntilItIsTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, get := newCaller(t, plain(), hourly), with("Authorization", "mine")
		r.after(holdfasttest.Answer(200, "older"), get).SetVendor(holdfasttest.Answer(200, "good", "Age", "5", "Set-Cookie", "a=b", "Etag", "v1"))
		live := r.want(get, hit)
		if live.Get("Set-Cookie") == "" {
			t.Error("the live response lost its cookie")
		}
		live.Set("Etag", "changed")
		time.Sleep(time.Hour)
		for range 2 {
			if h := r.after(nil).want(get, hit); h.Get("Age") != "3605" || h.Get("Set-Cookie") != "" || h.Get("Etag") != "v1" {
				t.Errorf("the header is %v", h)
			}
		}
		newCaller(t, plain(), hourly).want(get, miss)
		time.Sleep(time.Second)
		r.want(get, miss)
	})
}

func TestLastGoodNeedsTheSameRequest(t *testing.T) {
	for name, pair := range map[string][2]call{
		"Authorization": {with("Authorization", "a"), with("Authorization", "b")},
		"no credential": {with("x-any-key", "a"), {}},
		"cookie":        {with("Cookie", "a"), with("Cookie", "b")},
		"language":      {with("Accept-Language", "en"), with("Accept-Language", "fr")},
		"run together":  {with("Ab", "c"), with("A", "bc")},
		"userinfo":      {{url: "https://a:1@first.test/"}, {url: "https://a:2@first.test/"}},
		"query":         {{url: thing + "?key=a"}, {url: thing + "?key=b"}},
		"scheme":        {{}, {url: "http://first.test/thing"}},
		"port":          {{}, {url: "https://first.test:1/thing"}},
		"Host":          {{host: "a.test"}, {host: "b.test"}},
		"method":        {{}, {method: http.MethodPost}},
		"body":          {{}, {body: "query"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newCaller(t, plain(), hourly).after(holdfasttest.Answer(200, "good"), pair[0])
			r.want(pair[1], miss)
			r.want(pair[0], hit)
		})
	}
	for _, name := range []string{"traceparent", "X-Request-ID", "X-Nonce"} {
		newCaller(t, plain(), hourly).after(holdfasttest.Answer(200, "good", "Vary", "Accept"), with(name, "1")).want(with(name, "2"), hit)
	}
}

type tenantKey struct{}

func TestLastGoodSeesCredentialsThatAreAddedLater(t *testing.T) {
	as := func(tenant string) call { return call{ctx: context.WithValue(t.Context(), tenantKey{}, tenant)} }
	cfg := plain()
	cfg.Rules.Sign = func(req *http.Request) error {
		req.Header.Set("X-Key", req.Context().Value(tenantKey{}).(string))
		return nil
	}
	r := newCaller(t, cfg, hourly).after(holdfasttest.Answer(200, "good"), as("a"))
	r.want(as("b"), miss)
	r.Guard().ForceOpen()
	r.want(as("a"), hit)
}

func TestNothingIsKeptOfABaseThatAddsCredentials(t *testing.T) {
	sign := func(req *http.Request) error { //nolint:unparam // the type that transport.Sign takes
		req.Header.Set("Authorization", "whoever is signed in")
		return nil
	}
	good := holdfasttest.Answer(200, "good")
	inPlace := holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		return testkit.Reply(200, "good"), sign(req)
	})
	onACopy := holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		resp := testkit.Reply(200, "good")
		resp.Request = req.Clone(req.Context())
		return resp, sign(resp.Request)
	})
	inner := func(base http.RoundTripper, opts ...transport.Option) *caller {
		r := newCaller(t, plain(), opts...)
		r.SetVendor(base)
		return r
	}
	signing, traced := transport.Chain(good, transport.Sign(sign)), otelx.Layer(nil)
	for name, c := range map[string]struct {
		base http.RoundTripper
		want string
	}{
		"in place":               {inPlace, miss},
		"on a copy":              {onACopy, miss},
		"Sign":                   {signing, miss},
		"in place, traced":       {traced(inPlace), miss},
		"on a copy, traced":      {traced(onACopy), miss},
		"under a transport":      {inner(onACopy), miss},
		"under another LastGood": {inner(signing, hourly), miss},
		"a fallback's answer":    {inner(unreachable, fallback.Fixed(200, nil, "good")), miss},
		"none, traced":           {traced(good), hit},
		"none, in a transport":   {inner(good), hit},
		"none, in a mock": {func() http.RoundTripper {
			mock := httpmock.NewMockTransport()
			mock.RegisterResponder(http.MethodGet, thing, httpmock.NewStringResponder(200, "good").Then(httpmock.ConnectionFailure))
			return mock
		}(), hit},
	} {
		t.Run(name, func(t *testing.T) { newCaller(t, plain(), hourly).after(c.base, call{}).want(call{}, c.want) })
	}
}

// Such a base might choose a client certificate, which no request shows.
func TestBaseThatGoesByTheContext(t *testing.T) {
	as := func(tenant string) call { return call{ctx: context.WithValue(t.Context(), tenantKey{}, tenant)} }
	base := holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		_ = req.Context().Value(tenantKey{})
		return testkit.Reply(200, "good"), nil
	})
	r := newCaller(t, plain(), hourly).after(base, as("a"))
	r.want(as("b"), miss)
	r.want(call{}, miss)
	r.after(base, call{}).want(as("b"), miss)
	r.want(call{}, hit)
	newCaller(t, plain(), hourly).after(holdfasttest.Answer(200, "good"), as("a")).want(as("b"), hit)
}

func TestWriteThatAFallbackAnswersIsForgotten(t *testing.T) {
	second := to(holdfasttest.Answer(204, ""))
	second.Match = func(req *http.Request) bool { return req.Method == http.MethodDelete }
	readdress := transport.WithFallback(func(req *http.Request, cause error) (*http.Response, error) {
		if req.Method != http.MethodDelete {
			return nil, cause
		}
		req.URL.Host = "queue.test"
		return testkit.Reply(202, ""), nil
	})
	cfg := plain()
	cfg.Rules.Sign = func(req *http.Request) error {
		req.URL.Path = "/token" + req.URL.Path
		return nil
	}
	for _, opts := range [][]transport.Option{{hourly, fallback.Failover(second)}, {fallback.Failover(second), hourly}, {readdress, hourly}} {
		r := newCaller(t, cfg, opts...).after(holdfasttest.Answer(200, "good"), call{})
		r.after(unreachable, call{method: http.MethodPut}).want(call{}, hit)
		r.after(unreachable, call{method: http.MethodDelete}).want(call{}, miss)
	}
}

func TestWhatIsNotKept(t *testing.T) {
	good := holdfasttest.Answer(200, "good")
	for name, c := range map[string]struct {
		vendor holdfasttest.Behavior
		call
	}{
		"no-store":           {vendor: holdfasttest.Answer(200, "good", "Cache-Control", "private", "Cache-Control", "max-age=0,No-Store")},
		"no-store requested": {good, with("cache-control", "no-store")},
		"a new session":      {vendor: holdfasttest.Answer(200, "good", "Set-Cookie", "session=1")},
		"Vary *":             {vendor: holdfasttest.Answer(200, "good", "Vary", "Accept, *")},
		"Vary on an id":      {vendor: holdfasttest.Answer(200, "good", "Vary", "traceparent")},
		"range":              {good, with("Range", "bytes=0-3")},
		"206":                {vendor: holdfasttest.Answer(206, "good")},
		"event stream":       {vendor: holdfasttest.Answer(200, "good", "Content-Type", "text/event-stream")},
		"GET with a body":    {good, call{body: "query"}},
		"HEAD":               {good, call{method: http.MethodHead}},
		"too large":          {vendor: holdfasttest.Answer(200, strings.Repeat("x", 4<<20))},
		"cut off": {vendor: streams(func() io.Reader {
			return io.MultiReader(strings.NewReader("go"), iotest.ErrReader(io.ErrUnexpectedEOF))
		})},
	} {
		t.Run(name, func(t *testing.T) {
			r := newCaller(t, plain(), hourly).after(c.vendor, c.call)
			r.want(call{header: c.header}, miss)
		})
	}
}

func TestWhatIsForgotten(t *testing.T) {
	mine := func(method, url string) call {
		return call{method: method, url: url, header: http.Header{"Authorization": {"mine"}}}
	}
	mineWith := func(name, value string) call {
		return call{header: http.Header{"Authorization": {"mine"}, name: {value}}}
	}
	get := mine("", "")
	for name, c := range map[string]struct {
		vendor holdfasttest.Behavior
		call
		want string
	}{
		"401":                                 {holdfasttest.Answer(401, ""), get, miss},
		"401 elsewhere":                       {holdfasttest.Answer(401, ""), mine(http.MethodPost, thing+"2"), miss},
		"another's 401":                       {holdfasttest.Answer(401, ""), with("Authorization", "theirs"), hit},
		"403":                                 {holdfasttest.Answer(403, ""), get, miss},
		"403 as a rate limit":                 {holdfasttest.Status(403, "Retry-After", "60"), get, hit},
		"403 for a write":                     {holdfasttest.Status(403), mine(http.MethodPut, ""), hit},
		"404 for a delete":                    {holdfasttest.Status(404), mine(http.MethodDelete, ""), miss},
		"404 in another format":               {holdfasttest.Status(404), call{header: http.Header{"Authorization": {"mine"}, "Accept": {"text/csv"}}}, miss},
		"404":                                 {holdfasttest.Answer(404, ""), get, miss},
		"410":                                 {holdfasttest.Answer(410, ""), get, miss},
		"404 for another item":                {holdfasttest.Answer(404, ""), mine("", thing+"?id=2"), hit},
		"anyone's write":                      {holdfasttest.Answer(204, ""), call{method: http.MethodDelete, url: thing + "?force=1"}, miss},
		"failed write":                        {holdfasttest.Answer(500, ""), mine(http.MethodPut, ""), hit},
		"write elsewhere":                     {holdfasttest.Answer(200, ""), mine(http.MethodPut, thing+"2"), hit},
		"newer no-store":                      {holdfasttest.Answer(200, "new", "Cache-Control", "no-store"), get, miss},
		"newer, too large":                    {holdfasttest.Answer(200, strings.Repeat("x", 5<<20)), get, miss},
		"newer, too large, of unknown length": {streams(func() io.Reader { return strings.NewReader(strings.Repeat("x", 5<<20)) }), get, miss},
		"newer, on a condition":               {holdfasttest.Answer(200, "new"), mineWith("If-None-Match", "v1"), miss},
		"newer, with no-store asked":          {holdfasttest.Answer(200, "new"), mineWith("Cache-Control", "no-store"), miss},
		"newer, in another language":          {holdfasttest.Answer(200, "neu"), mineWith("Accept-Language", "de"), hit},
		"not modified":                        {holdfasttest.Status(304), mineWith("If-None-Match", "v1"), hit},
		"newer, cut off": {streams(func() io.Reader {
			return io.MultiReader(strings.NewReader("ne"), iotest.ErrReader(io.ErrUnexpectedEOF))
		}), get, hit},
		"429": {holdfasttest.Answer(429, ""), get, hit},
	} {
		t.Run(name, func(t *testing.T) {
			newCaller(t, plain(), hourly).after(holdfasttest.Answer(200, "good"), get).after(c.vendor, c.call).want(get, c.want)
		})
	}
	t.Run("a vendor preset's 401 reaches the caller", func(t *testing.T) {
		r := newCaller(t, presets.Twilio(), hourly).after(holdfasttest.Answer(200, "good"), get)
		r.SetVendor(holdfasttest.Answer(401, "revoked"))
		r.want(get, "401 revoked")
	})
}

func TestSlowReaderCannotBringBackAnOldAnswer(t *testing.T) {
	for want, meanwhile := range map[string]call{miss: {method: http.MethodPut}, hit: {}} {
		r := newCaller(t, plain(), hourly)
		r.SetVendor(holdfasttest.Answer(200, "old"))
		resp, err := r.open(call{})
		if err != nil {
			t.Fatal(err)
		}
		r.after(holdfasttest.Answer(200, "good"), meanwhile)
		if body, err := io.ReadAll(resp.Body); string(body) != "old" || err != nil {
			t.Errorf("read %q, %v", body, err)
		}
		r.want(call{}, want)
	}
}

func TestHalfReadAnswerOutdatesOnlyWhatDiffers(t *testing.T) {
	for newer, want := range map[string]string{"good": hit, "news": miss} {
		for name, stop := range map[string]func(io.Closer, context.CancelFunc){
			"still open": func(io.Closer, context.CancelFunc) {},
			"closed":     func(body io.Closer, _ context.CancelFunc) { body.Close() },
			"cancelled":  func(_ io.Closer, cancel context.CancelFunc) { cancel() },
		} {
			t.Run(newer+" "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newCaller(t, plain(), hourly).after(holdfasttest.Answer(200, "good"), call{})
					r.SetVendor(streams(func() io.Reader { return strings.NewReader(newer + strings.Repeat(" ", 1000)) }))
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					resp, err := r.open(call{ctx: ctx})
					testkit.Must(t, err)
					defer resp.Body.Close()
					_, err = io.CopyN(io.Discard, resp.Body, int64(len(newer)))
					testkit.Must(t, err)
					stop(resp.Body, cancel)
					synctest.Wait()
					r.after(nil).want(call{}, want)
				})
			})
		}
	}
}

func TestSlowReaderCannotUndoAnAnswerTooLargeToKeep(t *testing.T) {
	r := newCaller(t, plain(), hourly)
	r.SetVendor(holdfasttest.Answer(200, "old"))
	resp, err := r.open(call{})
	testkit.Must(t, err)
	defer resp.Body.Close()
	r.after(holdfasttest.Answer(200, strings.Repeat("x", 5<<20)), call{})
	_, err = io.ReadAll(resp.Body)
	testkit.Must(t, err)
	r.want(call{}, miss)
}

func TestBodyClosedEarlyIsKeptOnlyIfWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled, unblock := io.Pipe()
		defer unblock.Close()
		for rest, want := range map[io.Reader]string{
			strings.NewReader("\n"):                      "200 {}\n",
			strings.NewReader(strings.Repeat(" ", 1000)): miss,
			stalled: miss,
		} {
			r := newCaller(t, plain(), hourly)
			r.SetVendor(streams(func() io.Reader { return io.MultiReader(strings.NewReader("{}"), rest) }))
			resp, err := r.open(call{})
			if err != nil {
				t.Fatal(err)
			}
			if err := json.NewDecoder(resp.Body).Decode(new(any)); err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			r.after(nil).want(call{}, want)
		}
	})
}

func TestLastGoodOverSockets(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/unframed" && !h2 {
				w.Header().Set("Transfer-Encoding", "identity")
			}
			if req.URL.Path != "/empty" {
				fmt.Fprint(w, "good")
			}
			if req.URL.Path != "/sized" {
				w.(http.Flusher).Flush()
			}
			if req.URL.Path == "/cut" {
				panic(http.ErrAbortHandler)
			}
		}))
		server.EnableHTTP2 = h2
		server.StartTLS()
		defer server.Close()
		wants := map[string]string{"/sized": hit, "/chunked": hit, "/empty": "200 ", "/cut": miss}
		if !h2 {
			wants["/unframed"] = miss
		}
		for _, paid := range []bool{false, true} {
			cfg := plain()
			cfg.Rules.Repeatable = func(*http.Request) bool { return !paid }
			for path, want := range wants {
				c := call{url: server.URL + path}
				newCaller(t, cfg, hourly).after(server.Client().Transport, c).want(c, want)
			}
		}
	}
}

func numbered(i int) call { return call{url: thing + strconv.Itoa(i)} }

func TestOldestGoFirst(t *testing.T) {
	r, body := newCaller(t, plain(), fallback.LastGood(fallback.Cache{MaxAge: time.Hour, MaxBytes: 1 << 20})), strings.Repeat("x", 100<<10)
	for i := range 30 {
		r.after(holdfasttest.Answer(200, body), numbered(i))
	}
	for i := range 30 {
		r.want(numbered(i), map[bool]string{false: miss, true: "200 " + body}[i >= 20])
	}
}

func TestManyRecordingsStayWithinTheLimit(t *testing.T) {
	const limit = 4 << 20
	r, body := newCaller(t, plain(), fallback.LastGood(fallback.Cache{MaxAge: time.Hour, MaxBytes: limit})), strings.Repeat("x", 512<<10)
	r.after(holdfasttest.Answer(200, "good"), call{})
	r.SetVendor(streams(func() io.Reader { return strings.NewReader(body) }))
	before := testkit.LiveHeap()
	var open []io.Closer
	for i := range 100 {
		resp, err := r.open(numbered(i))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.CopyN(io.Discard, resp.Body, 400<<10); err != nil {
			t.Fatal(err)
		}
		open = append(open, resp.Body)
	}
	if grew := testkit.LiveHeap() - before; grew > limit {
		t.Errorf("100 bodies under way hold %d bytes", grew)
	}
	r.after(nil).want(call{}, hit)
	for _, body := range open {
		body.Close()
	}
	r.after(holdfasttest.Answer(200, body), call{}).want(call{}, "200 "+body) // their room is free again

	r.SetVendor(holdfasttest.Answer(200, "", "Etag", "1", "Content-Type", "text/plain"))
	for i := range 5000 {
		r.want(numbered(i), "200 ")
	}
	if grew := testkit.HeapGrowth(before, limit); grew > limit {
		t.Errorf("empty responses hold %d bytes", grew)
	}
	runtime.KeepAlive(r)
}

func TestLastGoodUnderLoad(t *testing.T) {
	r := newCaller(t, plain(), fallback.LastGood(fallback.Cache{MaxAge: time.Hour, MaxBytes: 32 << 10}))
	var calls, attempts atomic.Int64
	r.SetVendor(holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
		if status := []int{200, 200, 200, 503, 200, 503, 404}[attempts.Add(1)%7]; status != 200 {
			return testkit.Reply(status, ""), nil
		}
		return testkit.Reply(200, req.Header.Get("Authorization")), nil
	}))
	testkit.Spread(3000, 16, func() {
		user := strconv.FormatInt(calls.Add(1)%3, 10)
		if got, _, err := r.do(with("Authorization", user)); err != nil || (got[0] == '2' && got != "200 "+user) {
			t.Errorf("user %s got %q, %v", user, got, err)
		}
	})
	if r.Stats().Fallbacks == 0 {
		t.Error("nothing was served from memory")
	}
}
