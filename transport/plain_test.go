package transport_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A call that begins small must end just as one that is a whole exchange from the start, which
// any override in its context makes it.
func TestAPlainCallDoesWhatAnyOtherWould(t *testing.T) {
	whole := func(ctx context.Context) context.Context { return policy.ContextWithTimeout(ctx, 0) }
	for seed := range uint64(60) {
		got, want := playCalls(t, seed, func(ctx context.Context) context.Context { return ctx }), playCalls(t, seed, whole)
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("seed %d, call %d:\n got %s\nwant %s", seed, i, got[i], want[i])
			}
		}
	}
}

// playCalls makes random calls, one by one, to a vendor with random faults, and describes each.
func playCalls(t *testing.T, seed uint64, adjust func(context.Context) context.Context) (story []string) {
	synctest.Test(t, func(t *testing.T) {
		dice, vendor := rand.New(rand.NewPCG(seed, 0)), new(moodyVendor)
		cfg := presets.Default("api")
		cfg.Retry = policy.Retry{Waits: []time.Duration{101 * time.Millisecond}, Hold: cfg.Retry.Hold} // with no jitter
		cfg.Breaker.Reset = 5 * time.Second
		vendor.tr = rig.Transport(t, cfg, transport.WithBase(vendor))
		for range 40 {
			vendor.sent.Store(0)
			for i := range vendor.moods {
				vendor.moods[i] = moods[max(dice.IntN(2*len(moods))-len(moods), 0)]
			}
			ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Hour, time.Hour, 4111 * time.Millisecond}[dice.IntN(3)])
			method, reads := []string{"GET", "GET", "PUT", "POST"}[dice.IntN(4)], dice.IntN(5)
			began := time.Now()
			result := callAndRead(adjust(ctx), t, vendor.tr, method, reads)
			took := time.Since(began)
			time.Sleep(time.Duration(dice.IntN(2)) * time.Minute) // for a body that was left open
			cancel()
			synctest.Wait()
			stats, err := json.Marshal(vendor.tr.Stats())
			testkit.Must(t, err)
			story = append(story, fmt.Sprint(method, vendor.moods, reads, result, took, vendor.sent.Load(), vendor.open.Load(), string(stats)))
		}
	})
	return story
}

// callAndRead leaves the body open if reads is 0, closes it unread if that is 1, and otherwise reads it all.
func callAndRead(ctx context.Context, t *testing.T, tr *transport.Transport, method string, reads int) (result string) {
	defer func() { result += fmt.Sprint(recover()) }()
	req := testkit.Request(ctx, t, method, rig.URL, nil)
	if method != http.MethodGet {
		req = testkit.Request(ctx, t, method, rig.URL, strings.NewReader("payload"))
	}
	resp, err := tr.RoundTrip(req)
	if err != nil {
		return fmt.Sprint(err, policy.NotSent(err))
	}
	var body []byte
	if reads > 1 {
		body, err = io.ReadAll(resp.Body)
	}
	if reads > 0 {
		_ = resp.Body.Close()
	}
	return fmt.Sprint(resp.StatusCode, len(body), err)
}

var moods = []string{
	"well", "empty", "404", "503", "reset", "slow", "silent", "panic", "nested call",
	"stream", "slow body", "broken body", "stalled body", "endless body",
}

// A moodyVendor has one mood for each request of a call.
type moodyVendor struct {
	tr         *transport.Transport
	moods      [2]string
	sent, open atomic.Int64 // requests of this call, and bodies of all
}

func (v *moodyVendor) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, resp := req.Context(), testkit.Reply(http.StatusOK, "")
	if req.URL.Path == "/token" {
		return resp, nil
	}
	mood := v.moods[min(v.sent.Add(1), 2)-1]
	wait, pieces, gap, end := 20*time.Millisecond, 1, time.Duration(0), io.EOF
	switch mood {
	case "empty":
		resp.StatusCode = http.StatusNoContent
	case "404":
		resp.StatusCode = http.StatusNotFound
	case "503":
		resp.StatusCode = http.StatusServiceUnavailable
	case "reset":
		return nil, io.ErrUnexpectedEOF
	case "slow":
		wait = 3007 * time.Millisecond
	case "silent":
		wait = time.Hour
	case "panic":
		panic("vendor")
	case "nested call":
		_ = testkit.Get(ctx, v.tr.Client(), "https://vendor.test/token")
	case "stream":
		resp.Header.Set("Content-Type", "text/event-stream")
		pieces, gap = 5, 9001*time.Millisecond
	case "slow body":
		pieces, gap = 3, 1003*time.Millisecond
	case "broken body":
		end = io.ErrUnexpectedEOF
	case "stalled body":
		gap = time.Hour
	case "endless body":
		pieces, gap = 1000, 703*time.Millisecond
	}
	if err := testkit.Sleep(ctx, wait); err != nil {
		return nil, err
	}
	v.open.Add(-1) // each Close adds one
	resp.ContentLength, resp.Body = -1, countedBody{closes: &v.open, Reader: testkit.ReaderFunc(func(p []byte) (int, error) {
		if pieces--; pieces < 0 {
			return 0, end
		}
		if err := testkit.Sleep(ctx, gap); err != nil {
			return 0, err
		}
		return copy(p, "piece"), nil
	})}
	return resp, nil
}

// The race detector checks the most here. A sleep orders nothing for it, so it sees the caller
// and the second attempt as running at once.
func TestAPlainCallIsAnsweredJustAfterItsSecondAttemptStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		tr := rig.Transport(t, presets.Default("api"), transport.WithBase(testkit.Func(func(req *http.Request) (*http.Response, error) {
			if sent.Add(1) > 1 {
				return nil, testkit.Sleep(req.Context(), time.Hour)
			}
			time.Sleep(11 * time.Second)
			return testkit.Reply(http.StatusOK, "ok"), nil
		})))
		testkit.Must(t, testkit.Get(t.Context(), tr.Client(), rig.URL))
		testkit.Equal(t, "requests", sent.Load(), 2)
		testkit.Equal(t, "successes", tr.Stats().Successes, 1)
	})
}
