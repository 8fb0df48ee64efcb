package transport_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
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

const (
	keepAlive  = ": wait\n\nevent: ping\ndata: {}\n\n"
	someText   = "data: text\n\n"
	lastEvent  = `data: {"type":"message_stop"}` + "\n\n"
	errorEvent = "event: error\ndata: {}\n\n"
)

// paced answers with a stream that has one piece each second. The last piece is sent times times.
func paced(times int, pieces ...string) holdfasttest.Behavior {
	return func(req *http.Request, _ []byte) (*http.Response, error) {
		body, w := io.Pipe()
		go func() {
			var err error
			for i := 0; i < len(pieces)-1+times && err == nil; i++ {
				if err = testkit.Sleep(req.Context(), time.Second); err == nil {
					_, err = io.WriteString(w, pieces[min(i, len(pieces)-1)])
				}
			}
			w.CloseWithError(err)
		}()
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body, ContentLength: -1}, nil
	}
}

func TestFirstEventTimeout(t *testing.T) {
	cfg := presets.Default("model")
	cfg.Timeout.FirstEvent = 20500 * time.Millisecond
	builds := map[string]func(*testing.T, http.RoundTripper) (*http.Client, *policy.Guard){
		"fused": func(t *testing.T, base http.RoundTripper) (*http.Client, *policy.Guard) {
			tr := rig.Transport(t, cfg, transport.WithBase(base))
			return tr.Client(), tr.Guard()
		},
		"apart": func(t *testing.T, base http.RoundTripper) (*http.Client, *policy.Guard) {
			g := rig.Guard(t, cfg.Policy)
			own := func(next http.RoundTripper) http.RoundTripper { return testkit.Func(next.RoundTrip) }
			return &http.Client{Transport: transport.Chain(base, transport.Breaker(g, nil), transport.Timeout(g), own, transport.Retry(g, nil))}, g
		},
	}
	for name, build := range builds {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stalled := paced(1000, keepAlive)
				vendor := holdfasttest.NewVendor(stalled.Times(2), paced(100, keepAlive, someText, keepAlive))
				client, guard := build(t, vendor)
				began := time.Now()
				_, _, err := testkit.Fetch(t.Context(), client, http.MethodPost, rig.URL, "prompt")
				if !errors.Is(err, policy.ErrTimeout) || !strings.Contains(err.Error(), "first event") || policy.NotSent(err) {
					t.Errorf("got %v", err)
				}
				testkit.Equal(t, "time", time.Since(began), cfg.Timeout.FirstEvent)
				testkit.Equal(t, "timeouts", guard.Stats().Timeouts, 1)
				testkit.Equal(t, "requests for a write", vendor.Requests(), 1)

				_, body, err := testkit.Fetch(t.Context(), client, http.MethodGet, rig.URL, "")
				testkit.Must(t, err)
				testkit.Equal(t, "a read, repeated", body, keepAlive+someText+strings.Repeat(keepAlive, 100))
			})
		})
	}
}

func TestFailoverThatMayPayTwice(t *testing.T) {
	const second, deadline = "data: second\n\n", 40 * time.Second
	answers := holdfasttest.Answer(http.StatusOK, second, "Content-Type", "text/event-stream").After(10 * time.Second)
	for name, c := range map[string]struct {
		first, second holdfasttest.Behavior
		want          string
		seconds       int // requests that the secondary gets
	}{
		"503":                 {holdfasttest.Status(503), answers, second, 1},
		"529":                 {holdfasttest.Answer(529, `{"error":{"type":"overloaded_error"}}`), answers, second, 1},
		"529 with a wait":     {holdfasttest.Answer(529, `{"error":{"type":"overloaded_error"}}`, "Retry-After", "30"), answers, second, 1},
		"hang":                {holdfasttest.Hang, answers, second, 1},
		"only pings":          {paced(1000, keepAlive), answers, second, 1},
		"error first":         {paced(1, keepAlive, errorEvent), answers, second, 1},
		"error after content": {paced(1, someText, errorEvent), answers, someText + errorEvent, 0},
		"long answer":         {paced(1, append(slices.Repeat([]string{someText}, 30), lastEvent)...), answers, strings.Repeat(someText, 30) + lastEvent, 0},
		"slow, but first":     {paced(1, someText, lastEvent).After(22 * time.Second), answers, someText + lastEvent, 1},
		"slow, second down":   {paced(1, someText, lastEvent).After(30 * time.Second), holdfasttest.Status(500), someText + lastEvent, 1},
		"bad request":         {holdfasttest.Answer(400, "no"), answers, "no", 0},
	} {
		for _, firstEvent := range []time.Duration{0, time.Minute} {
			t.Run(name+"/"+firstEvent.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					cfg, secondary := presets.Anthropic(), holdfasttest.NewVendor(c.second)
					cfg.Timeout.FirstEvent = firstEvent
					r := rig.New(t, cfg, c.first, fallback.Failover(fallback.Secondary{
						Transport: secondary, URL: "https://second.test", MayPayTwice: func(*http.Request) bool { return true },
					}))
					ctx, cancel := context.WithTimeout(t.Context(), deadline)
					defer cancel()
					_, body, err := testkit.Fetch(ctx, r.Client(), http.MethodPost, "https://first.test/v1/messages", "prompt")
					testkit.Must(t, err)
					testkit.Equal(t, "body", body, c.want)
					testkit.Equal(t, "requests to the secondary", secondary.Requests(), c.seconds)
					for _, seen := range secondary.Seen() {
						testkit.Equal(t, "its body", seen.Payload, "prompt")
					}
				})
			})
		}
	}
}

func TestOnlyChosenWritesArePaidTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondary := holdfasttest.NewVendor()
		r := rig.New(t, presets.OpenAI(), holdfasttest.Healthy.After(30*time.Second),
			fallback.Failover(fallback.Secondary{
				Transport: secondary, URL: "https://second.test",
				MayPayTwice: func(req *http.Request) bool { return req.URL.Path == "/chat" },
			}),
			fallback.Fixed(http.StatusTeapot, nil, ""))
		post := func(ctx context.Context, path string) {
			ctx, cancel := context.WithTimeout(ctx, 40*time.Second)
			defer cancel()
			status, _, _ := testkit.Fetch(ctx, r.Client(), http.MethodPost, "https://first.test"+path, "x")
			testkit.Equal(t, path, status, http.StatusOK)
		}
		post(t.Context(), "/files")
		post(transport.ContextWithRepeat(t.Context(), false), "/chat")
		testkit.Equal(t, "requests to the secondary", secondary.Requests(), 0)

		secondary.Play(holdfasttest.Status(500))
		post(t.Context(), "/chat") // the fixed answer must not cut a healthy call short
		testkit.Equal(t, "requests to the secondary", secondary.Requests(), 1)
	})
}
