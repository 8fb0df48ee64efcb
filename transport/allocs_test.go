//go:build !race

package transport_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// derivingBase derives a context from the request's, as net/http does.
var derivingBase = testkit.Func(func(req *http.Request) (*http.Response, error) {
	_, cancel := context.WithCancel(req.Context())
	defer cancel()
	return testkit.Reply(http.StatusOK, "ok"), nil
})

// A callKind is what a measured call is like.
type callKind struct {
	ctx    context.Context
	method string
	body   func([]byte) io.Reader // nil for none
	adjust func(*http.Request)    // may be nil
}

var plainGet = callKind{ctx: context.Background(), method: http.MethodGet}

// costOf returns the allocations of one call, and their bytes.
func costOf(t *testing.T, rt http.RoundTripper, c callKind) (allocs, bytes float64) {
	const runs = 1000
	payload := make([]byte, 1<<10)
	call := func() {
		var body io.Reader
		if c.body != nil {
			body = c.body(payload)
		}
		req := testkit.Request(c.ctx, t, c.method, "https://api.vendor.test/v1/messages", body)
		if c.adjust != nil {
			c.adjust(req)
		}
		resp, err := rt.RoundTrip(req)
		testkit.Must(t, err)
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
	call()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	allocs = testing.AllocsPerRun(runs-1, call) // it makes one call more, to warm up
	runtime.ReadMemStats(&after)
	return allocs, float64(after.TotalAlloc-before.TotalAlloc) / runs
}

// Collecting garbage is a third of a call's time, so its bytes matter as much as their pieces.
func TestAllocationsOfAHealthyCall(t *testing.T) {
	inMemory := func(p []byte) io.Reader { return bytes.NewReader(p) }
	for name, test := range map[string]struct {
		callKind
		allocs, bytes float64
	}{
		"GET":              {plainGet, 7, 1420},
		"cancellable GET":  {callKind{ctx: t.Context(), method: http.MethodGet}, 9, 1550},
		"POST":             {callKind{context.Background(), http.MethodPost, inMemory, nil}, 10, 1470},
		"POST, no GetBody": {callKind{context.Background(), http.MethodPost, inMemory, func(r *http.Request) { r.GetBody = nil }}, 11, 1900},
	} {
		bareAllocs, bareBytes := costOf(t, derivingBase, test.callKind)
		allocs, bytes := costOf(t, rig.Transport(t, presets.Default("api"), transport.WithBase(derivingBase)), test.callKind)
		if allocs, bytes = allocs-bareAllocs, bytes-bareBytes; allocs > test.allocs || bytes > test.bytes {
			t.Errorf("%s: %v allocations and %v bytes added, want at most %v and %v", name, allocs, bytes, test.allocs, test.bytes)
		}
	}
}

func TestAnEventThatIsJudgedAllocatesNothing(t *testing.T) {
	allocsOf := func(events int) float64 {
		stream := strings.Repeat(`data: {"type":"content_block_delta","delta":{"text":"word"}}`+"\n\n", events)
		base := testkit.Func(func(*http.Request) (*http.Response, error) {
			body := io.NopCloser(iotest.HalfReader(strings.NewReader(stream)))
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}, nil
		})
		allocs, _ := costOf(t, rig.Transport(t, presets.Anthropic(), transport.WithBase(base)), callKind{ctx: t.Context(), method: http.MethodPost})
		return allocs
	}
	if short, long := allocsOf(100), allocsOf(1000); long > short {
		t.Errorf("%v allocations for 100 events, and %v for 1,000", short, long)
	}
}

func TestSectionsThatAreOffAllocateNothing(t *testing.T) {
	full := rig.Transport(t, presets.Default("api"), transport.WithBase(derivingBase))
	g, rules := full.Guard(), new(transport.Rules)
	without := transport.Chain(derivingBase, transport.Breaker(g, rules), transport.Timeout(g), transport.Retry(g, rules))
	with, _ := costOf(t, full, plainGet)
	if without, _ := costOf(t, without, plainGet); with != without {
		t.Errorf("%v allocations with limits, hedging, keys and the attempt timeout off; %v without their layers", with, without)
	}
}

func TestARefusalAllocatesNothing(t *testing.T) {
	tr := rig.Transport(t, presets.Default("api"), transport.WithBase(derivingBase))
	tr.Guard().ForceOpen()
	req, _ := http.NewRequest(http.MethodGet, "https://api.vendor.test/", nil)
	for name, call := range map[string]func() error{
		"RoundTrip": func() error {
			_, err := tr.RoundTrip(req) //nolint:bodyclose // it is refused
			return err
		},
		"Do": func() error {
			_, err := policy.Do(context.Background(), tr.Guard(), func(context.Context) (int, error) { return 1, nil })
			return err
		},
	} {
		if err := call(); !errors.Is(err, policy.ErrOpen) {
			t.Fatalf("%s: %v, want a refusal", name, err)
		}
		if n := testing.AllocsPerRun(200, func() { _ = call() }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestAllocationsOfDo(t *testing.T) {
	g := rig.Guard(t, policy.Policy{Name: "job", Timeout: policy.Timeout{Total: time.Minute}, Retry: policy.Retry{Attempts: 4}})
	work := func(context.Context) (int, error) { return 1, nil }
	if n := testing.AllocsPerRun(200, func() { _, _ = policy.Do(context.Background(), g, work) }); n > 4 {
		t.Errorf("%v allocations, want at most 4", n)
	}
}
