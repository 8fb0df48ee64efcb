package transport_test

// In this test everything happens on a grid of half seconds, so that answers, fallbacks, timeouts,
// cancellations and Shutdown often come at one instant. A seed fixes the scene, but not the order
// of the events of an instant, so repeat a seed that fails with -count.

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

var (
	tieScenes = flag.Uint64("ties", 200, "how many scenes TestTies plays")
	firstTie  = flag.Uint64("first-tie", 1, "the seed of the first")
)

const (
	tick    = 500 * time.Millisecond
	tieText = "whole"
)

func TestTies(t *testing.T) {
	for seed := *firstTie; seed < *firstTie+*tieScenes; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// The bubble fails if a goroutine is left, since its time stops when play returns.
			synctest.Test(t, func(t *testing.T) { newTieScene(t, seed).play() })
		})
	}
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func ticks(r *rand.Rand, choices ...time.Duration) time.Duration { return tick * oneOf(r, choices...) }

// A tieScene is one transport, its vendor and fallbacks, and some calls.
type tieScene struct {
	t      *testing.T
	rand   *rand.Rand // only for setting the scene
	start  time.Time
	cfg    transport.Config
	stack  http.RoundTripper
	guards []*policy.Guard // the first is the stack's
	about  string

	statuses  []int         // of the vendor; 0 is a refused connection, and 1 a broken one
	thaw      time.Duration // if set, the vendor answers only at multiples of it
	fallbacks int

	requests, bodies atomic.Int64 // that are under way, or not yet closed
}

// A tieCall is one call, and what became of it.
type tieCall struct {
	seed                    uint64
	kind                    string // read, keyed, unkeyed or billed, which is a read that is unsafe to repeat
	at, deadline, cancelled time.Duration
	pause                   time.Duration // before the caller reads the body

	mu      sync.Mutex
	sent    uint64 // requests, to anyone
	effects int
	served  []time.Duration // when the vendor gave a 200, in time and still wanted
	story   []string
}

type tieCallKey struct{}

func (c *tieCall) unsafe() bool { return c.kind == "unkeyed" || c.kind == "billed" }

func newTieScene(t *testing.T, seed uint64) *tieScene {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &tieScene{t: t, rand: r, start: time.Now(), cfg: presets.Default("api")}
	s.statuses = oneOf(r, []int{200}, []int{200, 200, 200, 0, 1, 404, 409, 429, 500, 503}, []int{200, 0, 1, 503, 503}, []int{200, 409, 429, 422})
	s.thaw = ticks(r, 0, 0, 6, 10)

	cfg := &s.cfg
	cfg.Timeout = policy.Timeout{Total: ticks(r, 6, 10, 20, 40, 60), Attempt: ticks(r, 0, 0, 2, 6), Idle: ticks(r, 0, 0, 2)}
	cfg.Retry.Hold, cfg.Retry.HedgeAfter = ticks(r, 0, 10, 60, 60), ticks(r, 0, 0, 1, 2, 4)
	cfg.Retry.Waits = oneOf(r, nil, []time.Duration{tick}) // a backoff has jitter, which leaves the grid
	cfg.Breaker.Reset = ticks(r, 4, 120)
	cfg.Limit = oneOf(r, policy.Limit{}, policy.Limit{}, policy.Limit{Concurrency: 1}, policy.Limit{Concurrency: 3, Pause: true},
		policy.Limit{Rate: 2}, policy.Limit{Adaptive: true, Queue: 2})
	if r.IntN(4) == 0 { // bodies are then read within the attempt
		cfg.Rules.Inspect = func(*http.Response) transport.JudgeFunc {
			return func(_ *http.Response, _ []byte, v transport.Verdict) transport.Verdict { return v }
		}
	}

	var fallbacks []transport.FallbackFunc
	opts := []transport.Option{transport.WithBase(s.vendor("vendor"))}
	for range r.IntN(3) {
		fallbacks, opts = append(fallbacks, s.fallback), append(opts, transport.WithFallback(s.fallback))
	}
	s.fallbacks = len(fallbacks)
	layout := oneOf(r, "joined", "joined with a secondary", "separate", "separate")
	if layout == "separate" {
		s.guards = append(s.guards, rig.Guard(t, cfg.Policy))
		s.stack = rig.Separate(s.guards[0], &cfg.Rules, s.vendor("vendor"), fallbacks...)
	} else {
		if layout != "joined" {
			secondary := rig.Transport(t, *cfg, transport.WithBase(s.vendor("secondary")))
			s.guards, s.fallbacks = append(s.guards, secondary.Guard()), s.fallbacks+1
			opts = append(opts, fallback.Failover(fallback.Secondary{
				Transport: secondary, URL: "https://secondary.test",
				MayPayTwice: func(req *http.Request) bool { return req.Header.Get("Idempotency-Key") != "" },
			}))
		}
		tr := rig.Transport(t, *cfg, opts...)
		s.stack, s.guards = tr, append([]*policy.Guard{tr.Guard()}, s.guards...)
	}
	s.about = fmt.Sprintf("%s, %d fallbacks, inspects %v\n%+v\n%+v\n%+v", layout, s.fallbacks, cfg.Rules.Inspect != nil, cfg.Timeout, cfg.Retry, cfg.Limit)
	return s
}

func (s *tieScene) now() time.Duration { return time.Since(s.start) }

func (s *tieScene) play() {
	r := s.rand
	for range oneOf(r, 0, 20, 20) { // quick answers earn hedges, and make silence count
		method := oneOf(r, http.MethodGet, http.MethodPost)
		_, _, _ = testkit.Fetch(s.t.Context(), &http.Client{Transport: s.stack}, method, rig.URL, "")
		time.Sleep(tick)
	}
	s.start = time.Now()
	if r.IntN(4) == 0 {
		defer time.AfterFunc(tick*time.Duration(1+r.IntN(30)), s.guards[0].Shutdown).Stop()
	}
	var calls sync.WaitGroup
	for range 1 + r.IntN(12) {
		c := &tieCall{
			seed: r.Uint64(), kind: oneOf(r, "read", "read", "keyed", "keyed", "unkeyed", "billed"), at: tick * time.Duration(r.IntN(12)),
			deadline: ticks(r, 0, 0, 0, 4, 10, 20, 40), cancelled: ticks(r, 0, 0, 0, 0, 0, 2, 4, 6, 10), pause: ticks(r, 0, 0, 1),
		}
		calls.Go(func() { s.call(c) })
	}
	calls.Wait()
	synctest.Wait()
	s.checkAtRest()
}

// note adds to a call's story, for the report of a failure.
func (s *tieScene) note(c *tieCall, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.story = append(c.story, fmt.Sprintf("%v: ", s.now())+fmt.Sprintf(format, args...))
}

// arrive returns the dice and the number of c's next request.
func (c *tieCall) arrive() (*rand.Rand, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent++
	return rand.New(rand.NewPCG(c.seed, c.sent)), c.sent
}

func (c *tieCall) takeEffect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.effects++
}

func (c *tieCall) serve(now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.served = append(c.served, now)
}

// await waits for about d, until an instant of the grid. If ctx ends just then, either may win.
func (s *tieScene) await(ctx context.Context, d, grid time.Duration) error {
	due := (s.now() + d + grid - 1).Truncate(grid)
	if due == s.now() {
		return nil
	}
	return testkit.Sleep(ctx, due-s.now())
}

func (s *tieScene) vendor(name string) testkit.Func {
	return func(req *http.Request) (*http.Response, error) {
		if req.Body != nil {
			defer req.Body.Close()
		}
		c, ok := req.Context().Value(tieCallKey{}).(*tieCall)
		if !ok {
			return testkit.Reply(http.StatusOK, ""), nil
		}
		s.requests.Add(1)
		defer s.requests.Add(-1)
		r, n := c.arrive()
		status := oneOf(r, s.statuses...)
		s.note(c, "#%d goes to the %s", n, name)
		if status == 1 || status == http.StatusOK || status >= http.StatusInternalServerError {
			c.takeEffect()
		}
		err := s.await(req.Context(), ticks(r, 0, 0, 1, 2, 4, 5, 6, 9, 10, 18, 20, 100), cmp.Or(s.thaw, tick))
		s.note(c, "#%d has status %d, error %v", n, status, err)
		switch {
		case err != nil:
			return nil, err
		case status == 0:
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		case status == 1:
			return nil, &net.OpError{Op: "read", Err: syscall.ECONNRESET}
		}
		deadline, _ := req.Context().Deadline()
		if status == http.StatusOK && name == "vendor" && req.Context().Err() == nil && time.Now().Before(deadline) {
			c.serve(s.now())
		}
		return s.reply(req, r, n, status), nil
	}
}

// fallback answers, declines or fails. It makes a write only if that was not sent, or has a key.
func (s *tieScene) fallback(req *http.Request, cause error) (*http.Response, error) {
	c, ok := req.Context().Value(tieCallKey{}).(*tieCall)
	if !ok || (c.unsafe() && !policy.NotSent(cause)) {
		return nil, cause
	}
	s.requests.Add(1)
	defer s.requests.Add(-1)
	r, n := c.arrive()
	plan := oneOf(r, "answer", "decline", "fail")
	s.note(c, "#%d goes to a fallback, which will %s", n, plan)
	if plan != "decline" {
		c.takeEffect()
	}
	err := s.await(req.Context(), ticks(r, 0, 0, 1, 2, 4, 10, 100), cmp.Or(s.thaw, tick))
	s.note(c, "#%d ends with error %v", n, err)
	switch {
	case plan == "decline":
		return nil, cause
	case plan == "fail" || err != nil:
		return nil, cmp.Or(err, errors.New("the spare is down"))
	}
	return s.reply(req, r, n, http.StatusOK), nil
}

// reply returns a response whose body is whole, but like a real one needs its request's context.
func (s *tieScene) reply(req *http.Request, r *rand.Rand, n uint64, status int) *http.Response {
	ctx, delay := req.Context(), ticks(r, 0, 0, 0, 1, 2, 3)

	resp := testkit.Reply(status, "", "Number", strconv.FormatUint(n, 10), "Delay", delay.String())
	if status == http.StatusTooManyRequests {
		resp.Header.Set("Retry-After", "1")
	}
	if status == http.StatusOK && r.IntN(5) == 0 {
		resp.Header.Set("Content-Type", "application/vnd.amazon.eventstream")
	}
	s.bodies.Add(1)
	resp.ContentLength, resp.Request = -1, req
	resp.Body = &tieBody{ctx: ctx, delay: delay, text: strings.NewReader(tieText), done: sync.OnceFunc(func() { s.bodies.Add(-1) })}
	return resp
}

type tieBody struct {
	ctx   context.Context
	delay time.Duration // of the first read
	text  io.Reader
	done  func()
}

func (b *tieBody) Read(p []byte) (int, error) {
	if b.delay > 0 {
		_ = testkit.Sleep(b.ctx, b.delay)
		b.delay = 0
	}
	if b.ctx.Err() != nil {
		return 0, b.ctx.Err()
	}
	return b.text.Read(p)
}

func (b *tieBody) Close() error {
	b.done()
	return nil
}

func (s *tieScene) call(c *tieCall) {
	time.Sleep(c.at)
	ctx, cancel := context.WithCancel(context.WithValue(s.t.Context(), tieCallKey{}, c))
	if c.deadline > 0 {
		ctx, cancel = context.WithTimeout(ctx, c.deadline)
	}
	if c.cancelled > 0 {
		defer time.AfterFunc(c.cancelled, cancel).Stop()
	}
	s.t.Cleanup(cancel) // and no sooner, which would tidy up what the kit has left

	if c.kind == "billed" {
		ctx = transport.ContextWithRepeat(ctx, false)
	}
	req := testkit.Request(ctx, s.t, http.MethodGet, rig.URL, nil)
	if c.kind == "keyed" || c.kind == "unkeyed" {
		req = testkit.Request(ctx, s.t, http.MethodPost, rig.URL, strings.NewReader("order"))
	}
	if c.kind == "keyed" {
		req.Header.Set("Idempotency-Key", fmt.Sprint(c.seed))
	}
	resp, err := s.stack.RoundTrip(req)
	s.checkResult(c, err)
	if err != nil {
		return
	}
	s.note(c, "the caller gets #%s", resp.Header.Get("Number"))
	time.Sleep(c.pause)
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if (err != nil || string(body) != tieText) && !s.excused(c, resp, err) {
		s.fail(c, "the body of a %d is %q, with error %v", resp.StatusCode, body, err)
	}
}

// callerGone reports whether c's deadline or cancellation has come, or with strictly has passed.
func (s *tieScene) callerGone(c *tieCall, strictly bool) bool {
	age := s.now() - c.at
	if strictly {
		age--
	}
	return (c.deadline > 0 && age >= c.deadline) || (c.cancelled > 0 && age >= c.cancelled)
}

// excused reports whether a body had a reason to end with err.
func (s *tieScene) excused(c *tieCall, resp *http.Response, err error) bool {
	limits := s.cfg.Timeout
	delay, _ := time.ParseDuration(resp.Header.Get("Delay"))
	idle := limits.Idle > 0 && delay >= limits.Idle
	// A fallback has a Total of its own, which began no sooner than the call's.
	return s.callerGone(c, false) || (errors.Is(err, context.DeadlineExceeded) && (idle || s.now()-c.at >= limits.Total))
}

func (s *tieScene) checkResult(c *tieCall, err error) {
	c.mu.Lock()
	effects, served := c.effects, c.served
	c.mu.Unlock()
	due := len(served) > 0 && s.cfg.Rules.Inspect == nil // an inspected body takes time, and may time out
	// Each fallback may run beside the call, in place of its hold, and after it.
	longest := s.cfg.Timeout.Total * time.Duration(1+3*s.fallbacks)
	switch {
	case c.unsafe() && effects > 1:
		s.fail(c, "it took effect %d times", effects)
	case c.kind != "read" && effects > 0 && policy.NotSent(err):
		s.fail(c, "it took effect, but is NotSent: %v", err)
	case s.callerGone(c, true) || s.now()-c.at > longest:
		s.fail(c, "it outlasted its bounds: %v", err)
	case due && (s.now() > served[0] || (err != nil && !s.callerGone(c, false))):
		s.fail(c, "the vendor's 200 was held up or lost: %v", err)
	case errors.Is(err, context.Canceled) && !s.callerGone(c, false):
		s.fail(c, "no caller cancelled it: %v", err)
	}
}

func (s *tieScene) checkAtRest() {
	if requests, bodies := s.requests.Load(), s.bodies.Load(); requests != 0 || bodies != 0 {
		s.t.Errorf("%d requests are under way, and %d bodies open\n%s", requests, bodies, s.about)
	}
	for _, g := range s.guards {
		for _, c := range g.Stats().Circuits {
			if c.Fires != c.Successes+c.Failures+c.Ignored+c.Rejects || c.Limit.InFlight != 0 || c.Limit.Queued != 0 || c.Waiting != 0 {
				s.t.Errorf("something is under way in %+v\n%s", c, s.about)
			}
		}
	}
}

func (s *tieScene) fail(c *tieCall, format string, args ...any) {
	s.note(c, format, args...)
	c.mu.Lock()
	defer c.mu.Unlock()
	s.t.Errorf("%s\n%s call at %v, deadline %v, cancelled after %v\n%s\n%s",
		fmt.Sprintf(format, args...), c.kind, c.at, c.deadline, c.cancelled, strings.Join(c.story, "\n"), s.about)
}
