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

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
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

// drips answers 200, sends piece count times with a pause before each, and ends with end.
func drips(contentType, piece string, pause time.Duration, count int, end error) holdfasttest.Behavior {
	return func(req *http.Request, _ []byte) (*http.Response, error) {
		resp := testkit.Reply(http.StatusOK, "", "Content-Type", contentType)
		resp.ContentLength = -1
		resp.Body = io.NopCloser(&drip{ctx: req.Context(), piece: piece, pause: pause, left: count, end: end})
		return resp, nil
	}
}

type drip struct {
	ctx   context.Context
	piece string
	rest  string // of the latest piece
	pause time.Duration
	left  int
	end   error
}

func (d *drip) Read(p []byte) (int, error) {
	if d.rest == "" {
		if d.left == 0 {
			return 0, d.end
		}
		d.left--
		if err := testkit.Sleep(d.ctx, d.pause); err != nil {
			return 0, err
		}
		d.rest = d.piece
	}
	n := copy(p, d.rest)
	d.rest = d.rest[n:]
	return n, nil
}

var (
	resets      = holdfasttest.Fail(&net.OpError{Op: "read", Err: syscall.ECONNRESET})
	unreachable = holdfasttest.Fail(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
	cutJSON     = drips("application/json", `{"id":`, 0, 1, io.ErrUnexpectedEOF)
)

// A scripted is a preset in front of a vendor that follows a script.
type scripted struct {
	*rig.Rig
	vendor *holdfasttest.Vendor
}

func (r *scripted) Seen() []holdfasttest.Arrival { return r.vendor.Seen() }

func newScripted(t *testing.T, cfg transport.Config, script ...holdfasttest.Behavior) *scripted {
	vendor := testkit.InTurn(script...)
	return &scripted{rig.New(t, cfg, vendor), vendor}
}

// play replaces the script.
func (r *scripted) play(script ...holdfasttest.Behavior) {
	r.vendor = testkit.InTurn(script...)
	r.SetVendor(r.vendor)
}

// withScript runs test as a subtest, on fake time.
func withScript(t *testing.T, name string, cfg transport.Config, script []holdfasttest.Behavior, test func(*testing.T, *scripted)) {
	t.Run(cfg.Name+" "+name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newScripted(t, cfg, script...)) })
	})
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
	req := testkit.Request(t.Context(), t, method, target, nil)
	if method != http.MethodGet && method != http.MethodDelete {
		req.Body = io.NopCloser(strings.NewReader(payload))
	}
	if len(fields) > 2 {
		req.Header.Set("Idempotency-Key", fields[2])
	}
	return req
}

func (r *scripted) call(line string) testkit.Result {
	return testkit.Do(r.Client(), request(r.T, line))
}

// calls makes n calls that no preset repeats, each answered alike.
func (r *scripted) calls(n int, answer holdfasttest.Behavior) {
	r.play(answer)
	for range n {
		r.call("POST /once")
	}
}

// wantOpenFor checks that calls are refused for exactly d from now.
func (r *scripted) wantOpenFor(d time.Duration, then policy.State) {
	r.T.Helper()
	time.Sleep(d - time.Millisecond)
	r.WantState(policy.Open)
	time.Sleep(time.Millisecond)
	r.WantState(then)
}

// The ways in which a call can count.
var (
	success = [3]int64{1, 0, 0}
	failure = [3]int64{0, 1, 0}
	neither = [3]int64{0, 0, 1}
)

// want checks how many requests the only call made, and how it counted.
func (r *scripted) want(requests int, outcome [3]int64) {
	r.T.Helper()
	s := r.Stats()
	if got := [3]int64{s.Successes, s.Failures, s.Ignored}; int(r.Requests()) != requests || got != outcome {
		r.T.Errorf("%d requests and [successes failures ignored] %v, want %d and %v", int(r.Requests()), got, requests, outcome)
	}
}
