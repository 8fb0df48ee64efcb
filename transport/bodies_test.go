package transport_test

// These tests are of what a response's body says of the vendor.

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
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
)

// download answers at once, with a byte each second for so long. The body then ends with end.
func download(lasts time.Duration, end error) holdfasttest.Behavior {
	return func(req *http.Request, _ []byte) (*http.Response, error) {
		resp, over := testkit.Reply(200, ""), time.Now().Add(lasts)
		resp.ContentLength = -1
		resp.Body = io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) {
			if !time.Now().Before(over) {
				return 0, end
			}
			return 1, testkit.Sleep(req.Context(), time.Second)
		}))
		return resp, nil
	}
}

// What callers do with a response.
var bodyHabits = map[string]func(resp *http.Response, cancel func()){
	"reads":        func(resp *http.Response, _ func()) { _, _ = io.Copy(io.Discard, resp.Body) },
	"never closes": func(*http.Response, func()) {},
	"cancels":      func(_ *http.Response, cancel func()) { cancel() },
}

// lateOrLost makes calls for two minutes, and returns how many of those begun after from got no
// 200 within a second.
func lateOrLost(r *rig.Rig, from time.Duration, habit func(*http.Response, func())) int64 {
	var count atomic.Int64
	start := time.Now()
	steadily(10, 2*time.Minute, func() (int, string, error) {
		ctx, cancel := context.WithCancel(r.T.Context())
		began := time.Now()
		resp, err := r.RoundTrip(testkit.Request(ctx, r.T, http.MethodGet, rig.URL, nil))
		if began.Sub(start) > from && (err != nil || resp.StatusCode != http.StatusOK || time.Since(began) > time.Second) {
			count.Add(1)
		}
		if err == nil {
			habit(resp, cancel)
		}
		r.T.Cleanup(cancel)
		return 0, "", nil
	})
	return count.Load()
}

func TestBodiesThatEndLateDoNotProlongAnOutage(t *testing.T) {
	good := download(20*time.Second, io.EOF)
	for name, habit := range bodyHabits {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(good.For(10*time.Second), unavailable.For(3*time.Second), good))
			testkit.Equal(t, name+": calls delayed after a blip", lateOrLost(r, 16*time.Second, habit), 0)

			r = rig.New(t, presets.Default("api"), holdfasttest.NewVendor(unavailable.For(35*time.Second), good))
			if name == "cancels" { // the others' probes last until their bodies end
				testkit.Equal(t, name+": calls refused after an opening", lateOrLost(r, 100*time.Second, habit), 0)
			}
		})
	}
}

func TestDownloadsThatBreakTogetherHoldNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		good, breaking := download(5*time.Second, io.EOF), download(5*time.Second, io.ErrUnexpectedEOF)
		r := rig.New(t, presets.Default("api"), holdfasttest.NewVendor(good.For(time.Minute), breaking.For(5*time.Second), good))
		testkit.Equal(t, "calls delayed", lateOrLost(r, 0, bodyHabits["reads"]), 0)
	})
}

func TestACompressedAnswerIsJudgedAsAPlainOne(t *testing.T) {
	for name, test := range map[string]struct {
		cfg      transport.Config
		path     string
		status   int
		body     string
		requests int
	}{
		"a handler that ran": {presets.Default("api"), "/shop.Orders/Create", 429, `{"code":"resource_exhausted"}`, 1},
		"a spent quota":      {presets.OpenAI(), "/v1/chat/completions", 429, `{"error":{"code":"insufficient_quota"}}`, 1},
		"a throttle":         {presets.Slack(), "/api/chat.postMessage", 200, `{"ok":false,"error":"ratelimited"}`, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			var zipped bytes.Buffer
			w := gzip.NewWriter(&zipped)
			_, err := io.WriteString(w, test.body+strings.Repeat(" ", 500))
			testkit.Must(t, errors.Join(err, w.Close()))
			answer := holdfasttest.Answer(test.status, zipped.String(), "Content-Encoding", "gzip", "Content-Type", "application/json")
			r := rig.New(t, test.cfg, testkit.InTurn(answer, healthy))
			succeeds(r, "POST "+test.path+" {}")
			testkit.Equal(t, name, int(r.Requests()), test.requests)
		})
	}
}

func TestAStreamThatEndsInsideAHugeEventIsUnfinished(t *testing.T) {
	events := `data: {"type":"response.output_text.delta","delta":"Hello"}` + "\n\n" + `data: {"image":"` + strings.Repeat("x", 2<<20)
	r := rig.New(t, presets.OpenAI(), holdfasttest.Answer(200, events, "Content-Type", "text/event-stream"))
	if _, _, err := testkit.Fetch(t.Context(), r.Client(), http.MethodPost, "https://vendor.test/v1/responses", "{}"); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestBodiesThatStallAreAnOutage(t *testing.T) {
	stalling := testkit.Func(func(req *http.Request) (*http.Response, error) {
		resp := testkit.Reply(200, "")
		resp.Body = io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) { return 0, testkit.Sleep(req.Context(), time.Hour) }))
		return resp, nil
	})
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), healthy)
		get := func() (int, string, error) { return r.Get(t.Context()) }
		steadily(5, 10*time.Minute, get)
		before := r.Requests()
		r.SetVendor(stalling)
		steadily(5, 3*time.Minute, get)
		// Those of the first 30 s go before any has failed.
		if requests := r.Requests() - before; requests > 200 || len(r.Events(policy.Opened)) == 0 {
			t.Errorf("900 calls sent %d requests\n%s", requests, &r.Log)
		}
	})
}

func TestABodyCannotBeReadOnceItIsClosed(t *testing.T) {
	r := rig.New(t, presets.Default("api"), holdfasttest.Healthy)
	resp := testkit.Open(t, r.Client(), testkit.Request(t.Context(), t, http.MethodGet, rig.URL, nil))
	_, err := io.ReadAll(resp.Body)
	testkit.Must(t, errors.Join(err, resp.Body.Close()))
	if _, err := io.ReadAll(resp.Body); err == nil {
		t.Error("a closed body passed for an empty one")
	}
}
