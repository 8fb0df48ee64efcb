package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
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

// readWhole has every body read within its attempt, and finds nothing wrong with it.
func readWhole(*http.Response) transport.JudgeFunc {
	return func(_ *http.Response, _ []byte, v transport.Verdict) transport.Verdict { return v }
}

// byWord takes its verdict from a body, or an event, that is one word.
func byWord(_ *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	if said, ok := map[string]transport.Verdict{
		"ping":      {Outcome: transport.Neither},
		"rejected":  {Outcome: transport.Rejected},
		"throttled": {Outcome: transport.Throttled, Retry: transport.RetryHarmless},
		"account":   {Outcome: transport.AccountFailure},
		"failed":    {Outcome: transport.Failure, Retry: transport.RetryIfRepeatable},
		"busy":      {Outcome: transport.Unavailable, Retry: transport.RetryHarmless},
	}[string(body)]; ok {
		return said
	}
	return v
}

func judgedByWord() transport.Config {
	cfg := presets.Default("api")
	cfg.Rules.Judge = byWord
	cfg.Rules.Inspect = func(*http.Response) transport.JudgeFunc { return byWord }
	return cfg
}

func underEachLayout(t *testing.T, name string, test func(*testing.T, layout)) {
	for _, l := range []layout{merged, separated} {
		t.Run(name+" "+string(l), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, l) }) })
	}
}

func TestEveryPartGoesByTheVerdict(t *testing.T) {
	type counts = [3]int64 // successes, failures, ignored
	const sse, ndjson, seq = "text/event-stream", "application/x-ndjson", "application/json-seq"
	for _, c := range []struct {
		status            int
		contentType, body string
		requests          int
		counts            counts
		fallback          string
	}{
		{200, "", "fine", 1, counts{1, 0, 0}, ""},
		{200, "", "rejected", 1, counts{1, 0, 0}, ""},
		{500, "", "rejected", 1, counts{1, 0, 0}, ""},
		{429, "", "rejected", 1, counts{1, 0, 0}, ""},
		{200, "", "throttled", 4, counts{0, 0, 1}, "unsent"},
		{503, "", "throttled", 4, counts{0, 0, 1}, "unsent"},
		{200, "", "account", 1, counts{0, 1, 0}, "sent"},
		{200, "", "failed", 1, counts{0, 1, 0}, "sent"},
		{200, "", "busy", 4, counts{0, 1, 0}, "sent"},
		{429, "", `{"code":"resource_exhausted"}`, 1, counts{0, 0, 1}, "sent"},
		{200, sse, ": hello\n\ndata: ping\n\ndata: throttled\n\n", 4, counts{0, 0, 1}, "unsent"},
		{200, sse, "event: error\ndata: {}\n\n", 1, counts{0, 1, 0}, "sent"},
		{200, sse, "data: text\n\ndata: busy\n\n", 1, counts{0, 1, 0}, ""},
		{200, sse, "data: text\n\ndata: rejected\n\n", 1, counts{1, 0, 0}, ""},
		{200, ndjson, "busy", 4, counts{0, 1, 0}, "sent"},
		{200, seq, "\x1etext\n\x1ethrottled\n", 1, counts{0, 0, 1}, ""},
	} {
		underEachLayout(t, fmt.Sprint(c.status, c.body), func(t *testing.T, l layout) {
			vendor, told := testkit.InTurn(holdfasttest.Answer(c.status, c.body, "Content-Type", c.contentType)), ""
			s := l.build(t, rig.NoHold(judgedByWord()), vendor, func(_ *http.Request, cause error) (*http.Response, error) {
				told = map[bool]string{true: "unsent", false: "sent"}[policy.NotSent(cause)]
				return nil, cause
			})
			status, body, err := testkit.Fetch(t.Context(), s.Client, http.MethodPost, rig.URL, "payload")
			if status != c.status || body != c.body || err != nil {
				t.Errorf("got %d %q, %v", status, body, err)
			}
			stats := s.Stats()
			if got := (counts{stats.Successes, stats.Failures, stats.Ignored}); got != c.counts || len(vendor.Seen()) != c.requests || told != c.fallback {
				t.Errorf("counts %v after %d requests, and the fallback was told %q", got, len(vendor.Seen()), told)
			}
		})
	}
}

func TestEachAnswerIsJudgedOnce(t *testing.T) {
	underEachLayout(t, "", func(t *testing.T, l layout) {
		var seen []string
		cfg := presets.Default("api")
		cfg.Rules.Judge = func(*http.Response, []byte, transport.Verdict) transport.Verdict { panic("Judge saw a 200") }
		cfg.Rules.Inspect = func(*http.Response) transport.JudgeFunc {
			return func(_ *http.Response, body []byte, v transport.Verdict) transport.Verdict {
				seen = append(seen, string(body))
				return v
			}
		}
		s := l.build(t, cfg, testkit.InTurn(holdfasttest.Answer(200, "whole"), trickles("text/event-stream", -1, 3, false)))
		if err := errors.Join(testkit.Get(t.Context(), s.Client, rig.URL), testkit.Get(t.Context(), s.Client, rig.URL)); err != nil || fmt.Sprint(seen) != "[whole 0 1 2]" {
			t.Errorf("judged %q; %v", seen, err)
		}
	})
}

func TestAnUnsafeMarkStopsEveryResend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Status(429), transport.WithFallback(func(_ *http.Request, cause error) (*http.Response, error) {
			if policy.NotSent(cause) {
				t.Error("a fallback was told that it may send the request")
			}
			return nil, cause
		}))
		_, _, _ = r.Post(transport.ContextWithRepeat(t.Context(), false))
		r.WantRequests(1)
	})
}

func TestStatedWaitsAreObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const wait = 7 * time.Second
		for i := range 8 {
			time.Sleep(time.Until(time.Now().Add(time.Second).Truncate(time.Second)))
			start := time.Now()
			end := start.Add(wait)
			r := rig.New(t, presets.Default("api"), testkit.InTurn([]holdfasttest.Behavior{
				holdfasttest.Status(429, "Retry-After-Ms", "7000", "Retry-After", "20"),
				holdfasttest.Status(429, "RateLimit-Reset", "7"),
				holdfasttest.Status(429, "X-RateLimit-Reset", "7", "X-RateLimit-Remaining", "0"),
				holdfasttest.Status(429, "X-RateLimit-Reset", strconv.FormatInt(end.Unix(), 10)),
				holdfasttest.Status(429, "X-RateLimit-Reset", strconv.FormatInt(end.UnixMilli(), 10)),
				holdfasttest.Status(429, "X-RateLimit-Reset", end.Format(time.RFC3339)),
				holdfasttest.Status(429, "X-RateLimit-Reset", "7s"),
				holdfasttest.Status(403, "Retry-After", "7"),
			}[i], holdfasttest.Status(200)))
			if status, _, err := r.Post(t.Context()); status != 200 || time.Since(start) < wait || time.Since(start) > wait+time.Second {
				t.Errorf("row %d: got %d, %v after %v", i, status, err, time.Since(start))
			}
		}
		// The reset is that of an allowance which is not spent.
		r := rig.New(t, presets.Default("api"), testkit.InTurn(holdfasttest.Status(429, "X-RateLimit-Reset", "3600", "X-RateLimit-Remaining", "9"), holdfasttest.Status(200)))
		if status, _, _ := r.Post(t.Context()); status != 200 {
			t.Errorf("got %d", status)
		}
	})
}

func TestAFarResetDrawsNoFloodAndStopsNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reset := time.Now().Add(time.Hour)
		var refused atomic.Int64
		cfg := judgedByWord()
		cfg.Limit.Pause = true
		r := rig.New(t, cfg, holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
			if req.URL.Path == "/search" || req.URL.RawQuery == "key=b" || !time.Now().Before(reset) {
				return testkit.Reply(200, "fine"), nil
			}
			refused.Add(1)
			return testkit.Reply(403, "throttled", "X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10)), nil
		}))
		get := func(target string) (int, error) {
			status, _, err := testkit.Fetch(t.Context(), r.Client(), http.MethodGet, "https://vendor.test"+target, "")
			return status, err
		}
		for i := 0; time.Until(reset) > time.Minute; i++ {
			for _, route := range []string{"/repos", "/users", "/orgs"} {
				if status, err := get(route + "?key=a"); status != 403 && (!errors.Is(err, policy.ErrHeld) || !policy.NotSent(err)) {
					t.Fatalf("got %d, %v", status, err)
				}
			}
			for _, other := range []string{"/search?key=a", "/repos?key=b"} {
				if start := time.Now(); i%10 == 9 {
					if status, err := get(other); status != 200 || time.Since(start) > time.Second {
						t.Fatalf("%s got %d, %v after %v", other, status, err, time.Since(start))
					}
				}
			}
			time.Sleep(time.Second)
		}
		time.Sleep(time.Until(reset) - 10*time.Second) // near enough to wait for
		if status, err := get("/repos?key=a"); status != 200 || refused.Load() > 300 {
			t.Errorf("got %d, %v at the reset, after %d requests", status, err, refused.Load())
		}
		t.Log(refused.Load(), "requests")
	})
}

// trickles sends count events, 20 s apart, and then ends or hangs.
func trickles(contentType string, length int64, count int, hang bool) holdfasttest.Behavior {
	return func(req *http.Request, _ []byte) (*http.Response, error) {
		resp := testkit.Reply(200, "", "Content-Type", contentType)
		body, w := io.Pipe()
		resp.Body, resp.ContentLength = body, length
		context.AfterFunc(req.Context(), func() { w.CloseWithError(req.Context().Err()) })
		go func() {
			for i := 0; i < count && testkit.Sleep(req.Context(), 20*time.Second) == nil; i++ {
				_, _ = fmt.Fprintf(w, "data: %d\n\n", i)
			}
			if !hang {
				w.CloseWithError(req.Context().Err())
			}
		}()
		return resp, nil
	}
}

func TestWhatIsAStream(t *testing.T) {
	for _, c := range []struct {
		contentType, target string
		length              int64
		mark                *bool
		stream              bool
	}{
		{"application/x-ndjson", "", -1, nil, true},
		{"application/json-seq", "", -1, nil, true},
		{"application/grpc+proto", "", -1, nil, true},
		{"application/connect+json", "", -1, nil, true},
		{"application/vnd.amazon.eventstream", "", -1, nil, true},
		{"application/vnd.kubernetes.protobuf;stream=watch", "", -1, nil, true},
		{"application/json", "/api/v1/pods?watch=true", -1, nil, true},
		{"text/x-log", "", -1, nil, true},
		{"text/plain", "", -1, new(true), true},
		{"application/json", "/api/v1/pods?watch=false", -1, nil, false},
		{"application/x-ndjson", "", 45, nil, false},
		{"text/event-stream", "", -1, new(false), false},
	} {
		underEachLayout(t, c.contentType+c.target, func(t *testing.T, l layout) {
			cfg, ctx := presets.Default("api"), t.Context()
			cfg.Rules.Stream = func(resp *http.Response) bool { return resp.Header.Get("Content-Type") == "text/x-log" }
			if c.mark != nil {
				ctx = transport.ContextWithStream(ctx, *c.mark)
			}
			s := l.build(t, cfg, testkit.InTurn(trickles(c.contentType, c.length, 5, false), trickles(c.contentType, c.length, 0, true)))
			if err := testkit.Get(ctx, s.Client, rig.URL+c.target); (err == nil) != c.stream {
				t.Errorf("got %v", err)
			}
			start := time.Now()
			// The wait for a gRPC status comes first, and is under a second.
			if err := testkit.Get(ctx, s.Client, rig.URL+c.target); !errors.Is(err, policy.ErrTimeout) || time.Since(start).Truncate(time.Second) != cfg.Timeout.Total {
				t.Errorf("a silent body got %v after %v", err, time.Since(start))
			}
		})
	}
}

func TestLastGoodGoesByTheVerdict(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, kept string
	}{
		{200, "newer", "newer"}, {200, "failed", "good"}, {200, "throttled", "good"}, {403, "throttled", "good"}, {403, "ping", "good"},
		{404, "failed", "good"}, {200, "rejected", ""}, {200, "account", ""}, {403, "forbidden", ""},
	} {
		underEachLayout(t, fmt.Sprint(c.status, c.body), func(t *testing.T, l layout) {
			cfg := judgedByWord()
			cfg.Retry = policy.Retry{}
			vendor := testkit.InTurn(holdfasttest.Answer(200, "good"), holdfasttest.Answer(c.status, c.body), holdfasttest.Answer(500, ""))
			lastGood := fallback.LastGood(fallback.Cache{MaxAge: time.Hour})
			client := rig.Transport(t, cfg, transport.WithBase(vendor), lastGood).Client()
			if l == separated {
				g := rig.Guard(t, cfg.Policy)
				top, err := fallback.Layer(g, &cfg.Rules, lastGood)
				if err != nil {
					t.Fatal(err)
				}
				client = &http.Client{Transport: top(separate(g, &cfg.Rules, vendor))}
			}
			var body string
			for range 3 {
				_, body, _ = testkit.Fetch(t.Context(), client, http.MethodGet, rig.URL, "")
			}
			if body != c.kept {
				t.Errorf("got %q, want %q", body, c.kept)
			}
		})
	}
}

func TestFailoverGoesByTheSecondarysVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for body, fails := range map[string]bool{"account": true, "rejected": false} {
			secondary := rig.New(t, judgedByWord(), holdfasttest.Answer(200, body))
			r := rig.New(t, judgedByWord(), holdfasttest.Answer(200, "account"), fallback.Failover(fallback.Secondary{Transport: secondary.Transport, URL: "https://second.test"}))
			if _, _, err := r.Get(t.Context()); (err != nil) != fails {
				t.Errorf("%s: got %v", body, err)
			}
			secondary.WantRequests(1)
		}
	})
}
