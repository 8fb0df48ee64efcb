package property_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

const (
	faultsTotal = 10 * time.Second
	keptBytes   = 6000
)

// A fault is what a simulated vendor does with one attempt.
type fault struct {
	Kind  string // a status, or a way to get none
	Body  string // what becomes of the response body
	After time.Duration
}

// A plannedCall is what one caller does, and what its attempts meet.
type plannedCall struct {
	Start    time.Duration
	Method   string
	Keyed    bool
	Upload   string
	Patience time.Duration // until it cancels
	Reading  string
	Faults   []fault // the last repeats
}

func (c *plannedCall) payload() string {
	return testkit.Noise(map[string]int{"bytes": 9, "GetBody": 9, "one-shot": keptBytes, "long one-shot": 3 * keptBytes}[c.Upload])
}

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

var plannedCalls = rapid.Custom(func(t *rapid.T) plannedCall {
	const ms = time.Millisecond
	return plannedCall{
		Start:    oneOf(t, "start", 0, 50*ms, 2000*ms, 9000*ms, 30_000*ms),
		Method:   oneOf(t, "method", http.MethodPost, http.MethodGet, http.MethodPut),
		Keyed:    oneOf(t, "keyed", false, false, true),
		Upload:   oneOf(t, "upload", "bytes", "none", "GetBody", "one-shot", "long one-shot"),
		Patience: oneOf(t, "patience", time.Hour, time.Hour, 0, 120*ms, 1500*ms),
		Reading:  oneOf(t, "reading", "all", "all", "closes", "leaves"),
		Faults: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) fault {
			return fault{
				Kind:  oneOf(t, "kind", "200", "503", "429", "reset", "hang", "no connection", "early 503", "404", "panic"),
				Body:  oneOf(t, "body", "whole", "whole", "cut", "stalls"),
				After: oneOf(t, "after", 0, 20*ms, 100*ms, 300*ms, 3000*ms),
			}
		}), 1, 4).Draw(t, "faults"),
	}
})

// A world runs planned calls against a simulated vendor.
type world struct {
	calls             []plannedCall
	attempts, effects []atomic.Int64 // by call
	standIns          atomic.Int64

	mu       sync.Mutex
	bodies   []*testkit.Body
	problems []string
}

func (w *world) track(r io.Reader) *testkit.Body {
	body := &testkit.Body{Reader: r}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bodies = append(w.bodies, body)
	return body
}

func (w *world) problem(call int, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.problems = append(w.problems, "call "+strconv.Itoa(call)+": "+text)
}

// receive reads and closes a request's body, and returns the call that it belongs to.
func (w *world) receive(req *http.Request) (id int, err error) {
	id, _ = strconv.Atoi(req.URL.Path[1:])
	if req.Body == nil {
		return id, nil
	}
	defer req.Body.Close()
	got, err := io.ReadAll(req.Body)
	if err == nil && string(got) != w.calls[id].payload() {
		w.problem(id, "the request body arrived changed")
	}
	return id, err
}

func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	id, _ := strconv.Atoi(req.URL.Path[1:])
	faults := w.calls[id].Faults
	f := faults[min(int(w.attempts[id].Add(1)), len(faults))-1]
	if f.Kind == "no connection" || f.Kind == "early 503" {
		if req.Body != nil {
			_, _ = req.Body.Read(make([]byte, 5))
			req.Body.Close()
		}
	} else if _, err := w.receive(req); err != nil {
		return nil, err
	} else if f.Kind != "429" {
		w.effects[id].Add(1)
	}
	if f.Kind == "hang" {
		f.After = time.Hour
	}
	if err := testkit.Sleep(ctx, f.After); err != nil {
		return nil, err
	}
	switch f.Kind {
	case "panic":
		panic("boom")
	case "reset":
		return nil, &net.OpError{Op: "read", Err: io.ErrUnexpectedEOF}
	case "no connection":
		return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
	}
	status, _ := strconv.Atoi(strings.TrimPrefix(f.Kind, "early "))
	body := io.Reader(strings.NewReader("answer"))
	switch f.Body {
	case "cut":
		body = io.MultiReader(strings.NewReader("ans"), iotest.ErrReader(io.ErrUnexpectedEOF))
	case "stalls":
		stalled, writer := io.Pipe()
		context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
		body = stalled
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {"1"}}, Body: w.track(body), ContentLength: -1}, nil
}

// standIn is a fallback that sends a write elsewhere only if it is sure to be unsent.
func (w *world) standIn(req *http.Request, cause error) (*http.Response, error) {
	if !policy.NotSent(cause) {
		return nil, cause
	}
	id, err := w.receive(req)
	if err != nil {
		return nil, cause
	}
	if w.effects[id].Add(1) > 1 && req.Method != http.MethodGet {
		w.problem(id, "its fallback was told that it was not sent")
	}
	w.standIns.Add(1)
	return &http.Response{StatusCode: http.StatusOK, Body: w.track(strings.NewReader("answer"))}, nil
}

func (w *world) call(t testkit.TB, client *http.Client, id int) {
	c := &w.calls[id]
	time.Sleep(c.Start)
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(c.Patience, cancel)
	req := testkit.Request(ctx, t, c.Method, "http://vendor.test/"+strconv.Itoa(id), nil)
	switch open := func() (io.ReadCloser, error) { return w.track(strings.NewReader(c.payload())), nil }; c.Upload {
	case "none":
	case "bytes":
		req = testkit.Request(req.Context(), t, c.Method, req.URL.String(), strings.NewReader(c.payload()))
	case "GetBody":
		req.GetBody = open
		fallthrough
	default:
		req.Body, _ = open()
	}
	if c.Keyed {
		req.Header.Set("Idempotency-Key", "k")
	}
	start := time.Now()
	defer func() {
		if v := recover(); v != nil && v != "boom" {
			panic(v)
		}
		if took := time.Since(start); took > min(faultsTotal, c.Patience) {
			w.problem(id, "it took "+took.String())
		}
	}()
	resp, err := client.Do(req)
	if err != nil {
		if policy.NotSent(err) && c.Method != http.MethodGet && w.effects[id].Load() > 0 {
			w.problem(id, "it took effect, and NotSent is true of "+err.Error())
		}
		return
	}
	if c.Reading == "all" {
		if got, err := io.ReadAll(resp.Body); err == nil && string(got) != "answer" {
			w.problem(id, "it read "+string(got))
		}
	}
	if c.Reading != "leaves" {
		resp.Body.Close()
	}
}

func TestAnySequenceOfFaults(t *testing.T) {
	t.Parallel()
	check(t, func(t *rapid.T) {
		cfg := transport.Config{Rules: transport.Rules{ReplayBytes: keptBytes}, Policy: policy.Policy{
			Name:    "api",
			Timeout: policy.Timeout{Total: faultsTotal, Attempt: oneOf(t, "attempt", 0, 2*time.Second), Idle: oneOf(t, "idle", 0, 2*time.Second)},
			Retry:   policy.Retry{Attempts: oneOf(t, "attempts", 4, 1), Budget: oneOf(t, "budget", 0, 2), HedgeAfter: oneOf(t, "hedge", 100*time.Millisecond, 0)},
			Breaker: oneOf(t, "breaker", policy.Breaker{}, policy.Breaker{Consecutive: 2, Reset: 5 * time.Second}),
			Limit:   oneOf(t, "limit", policy.Limit{}, policy.Limit{Concurrency: 2, Queue: 2}, policy.Limit{Adaptive: true, Rate: 100, Pause: true}),
		}}
		if rapid.Bool().Draw(t, "prefetch") {
			cfg.Rules.Inspect = func(*http.Response) transport.JudgeFunc {
				return func(_ *http.Response, _ []byte, v transport.Verdict) transport.Verdict { return v }
			}
		}
		// The healthy calls come first, and earn the right to hedge.
		const healthy = 30
		w := new(world)
		for range healthy {
			w.calls = append(w.calls, plannedCall{Method: http.MethodGet, Upload: "none", Patience: time.Hour, Faults: []fault{{Kind: "200"}}})
		}
		w.calls = append(w.calls, rapid.SliceOfN(plannedCalls, 3, 16).Draw(t, "calls")...)
		w.attempts, w.effects = make([]atomic.Int64, len(w.calls)), make([]atomic.Int64, len(w.calls))
		var fallback transport.FallbackFunc
		if rapid.Bool().Draw(t, "fallback") {
			fallback = w.standIn
		}
		k := anyStack(t, cfg, w, fallback)

		var wg sync.WaitGroup
		for id := range w.calls {
			if wg.Go(func() { w.call(t, k.Client, id) }); id < healthy {
				wg.Wait()
			}
		}
		wg.Wait()
		time.Sleep(faultsTotal) // for the responses that were left open
		synctest.Wait()
		w.check(t, k.Stats(), int64(cfg.Retry.Attempts))
	})
}

func (w *world) check(t *rapid.T, stats policy.Stats, mostAttempts int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, problem := range w.problems {
		t.Error(problem)
	}
	var attempts int64
	for id, c := range w.calls {
		if n := w.effects[id].Load(); n > 1 && c.Method == http.MethodPost && !c.Keyed {
			t.Errorf("call %d took effect %d times", id, n)
		}
		attempts += w.attempts[id].Load()
	}
	for i, body := range w.bodies {
		if n := body.Closes.Load(); n != 1 {
			t.Errorf("body %d, a %T, was closed %d times", i, body.Reader, n)
		}
	}
	admitted := stats.Fires - stats.Rejects
	if stats.Fires != int64(len(w.calls)) || admitted != stats.Successes+stats.Failures+stats.Ignored ||
		stats.Timeouts > stats.Failures || stats.Fallbacks > w.standIns.Load() ||
		attempts > admitted+stats.Retries+stats.Hedges || stats.Retries > admitted*(mostAttempts-1) || stats.Hedges > admitted/10 {
		t.Errorf("%d calls and %d attempts were counted as %+v", len(w.calls), attempts, stats.Counters)
	}
	if limit := stats.Circuits[0].Limit; limit.InFlight != 0 || limit.Queued != 0 {
		t.Errorf("the limit is left at %+v", limit)
	}
}
