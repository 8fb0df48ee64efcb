package presets_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const (
	origin  = "https://vendor.test"
	payload = "payload"
)

func plain() transport.Config { return presets.Default("Default") }

// apiVendors are the presets that stand in front of a paid API.
var apiVendors = []func() transport.Config{
	presets.Twilio, presets.TwilioAlerts, presets.Stripe, presets.Resend, presets.OpenRouter, presets.ZenRows,
}

// A reply is how the vendor treats one request.
type reply func(*http.Request) (*http.Response, error)

func status(code int, header ...string) reply { return says(code, "", header...) }

func says(code int, body string, header ...string) reply {
	return func(*http.Request) (*http.Response, error) { return testkit.Reply(code, body, header...), nil }
}

// after delays a reply.
func after(d time.Duration, then reply) reply {
	return func(req *http.Request) (*http.Response, error) {
		if err := testkit.Sleep(req.Context(), d); err != nil {
			return nil, err
		}
		return then(req)
	}
}

// drips answers 200, sends piece count times with a pause before each, and ends with end.
func drips(contentType, piece string, pause time.Duration, count int, end error) reply {
	return func(req *http.Request) (*http.Response, error) {
		resp := testkit.Reply(http.StatusOK, "", "Content-Type", contentType)
		resp.ContentLength = -1
		resp.Body = io.NopCloser(&drip{ctx: req.Context(), piece: piece, pause: pause, left: count, end: end})
		return resp, nil
	}
}

type drip struct {
	ctx   context.Context
	piece string // short enough for any read
	pause time.Duration
	left  int
	end   error
}

func (d *drip) Read(p []byte) (int, error) {
	if d.left == 0 {
		return 0, d.end
	}
	d.left--
	if err := testkit.Sleep(d.ctx, d.pause); err != nil {
		return 0, err
	}
	return copy(p, d.piece), nil
}

var (
	hangs   = after(24*time.Hour, status(http.StatusOK))
	cutJSON = drips("application/json", `{"id":`, 0, 1, io.ErrUnexpectedEOF)
)

func resets(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "read", Err: syscall.ECONNRESET}
}

func unreachable(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
}

// An arrival is a request as the vendor saw it.
type arrival struct {
	*http.Request
	body string
	at   time.Time
}

// A rig is a preset in front of a scripted vendor. It takes one call at a time.
type rig struct {
	*transport.Transport
	t      *testing.T
	script []reply // the last one repeats
	seen   []arrival
	log    testkit.Log
}

func newRig(t *testing.T, cfg transport.Config, script ...reply) *rig {
	r := &rig{t: t, script: script}
	r.Transport = mustNew(t, cfg, policy.WithLogger(r.log.Logger()), transport.WithBase(testkit.Base(r.answer)))
	return r
}

func mustNew(t *testing.T, cfg transport.Config, opts ...transport.Option) *transport.Transport {
	t.Helper()
	tr, err := transport.New(cfg, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return tr
}

// withRig runs test as a subtest, on fake time.
func withRig(t *testing.T, name string, cfg transport.Config, script []reply, test func(*testing.T, *rig)) {
	t.Run(cfg.Name+" "+name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newRig(t, cfg, script...)) })
	})
}

func (r *rig) answer(req *http.Request, body []byte) (*http.Response, error) {
	r.seen = append(r.seen, arrival{req, string(body), time.Now()})
	next := r.script[0]
	if len(r.script) > 1 {
		r.script = r.script[1:]
	}
	return next(req)
}

// A result is what a caller got.
type result struct {
	resp *http.Response
	body string
	err  error
	took time.Duration
}

// request builds "METHOD target [idempotency key]", where target is a path or a
// URL. A write gets a body with no length and no GetBody, as from the plainest SDK.
func request(t *testing.T, line string) *http.Request {
	t.Helper()
	fields := strings.Fields(line)
	method, target := fields[0], fields[1]
	if strings.HasPrefix(target, "/") {
		target = origin + target
	}
	req, err := http.NewRequestWithContext(t.Context(), method, target, nil)
	if err != nil {
		t.Fatal(err)
	}
	if method != http.MethodGet && method != http.MethodDelete {
		req.Body = io.NopCloser(strings.NewReader(payload))
	}
	if len(fields) > 2 {
		req.Header.Set("Idempotency-Key", fields[2])
	}
	return req
}

func do(client *http.Client, req *http.Request) result {
	start := time.Now()
	resp, err := client.Do(req)
	var body []byte
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(resp.Body)
	}
	return result{resp, string(body), err, time.Since(start)}
}

func (r *rig) call(line string) result { return do(r.Client(), request(r.t, line)) }

// calls makes n calls that no preset repeats, each answered alike.
func (r *rig) calls(n int, answer reply) {
	r.script = []reply{answer}
	for range n {
		r.call("POST /once")
	}
}

func (r *rig) wantState(want policy.State) {
	r.t.Helper()
	if got := r.Stats().State; got != want {
		r.t.Fatalf("after %d calls the circuit is %s, want %s", r.Stats().Fires, got, want)
	}
}

// wantOpenFor checks that calls are refused for exactly d from now.
func (r *rig) wantOpenFor(d time.Duration, then policy.State) {
	r.t.Helper()
	time.Sleep(d - time.Millisecond)
	r.wantState(policy.Open)
	time.Sleep(time.Millisecond)
	r.wantState(then)
}

// The ways in which a call can count.
var (
	success = [3]int64{1, 0, 0}
	failure = [3]int64{0, 1, 0}
	neither = [3]int64{0, 0, 1}
)

// want checks how many requests the only call made, and how it counted.
func (r *rig) want(requests int, outcome [3]int64) {
	r.t.Helper()
	s := r.Stats()
	if got := [3]int64{s.Successes, s.Failures, s.Ignored}; len(r.seen) != requests || got != outcome {
		r.t.Errorf("%d requests and [successes failures ignored] %v, want %d and %v", len(r.seen), got, requests, outcome)
	}
}
