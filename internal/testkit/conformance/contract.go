package conformance

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing/iotest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
)

// contract is what http.RoundTripper requires, and what users take for granted,
// when things go wrong.
var contract = []struct {
	name     string
	only     Protocol
	fakeTime bool
	run      func(*rig)
}{
	{name: "each attempt gets the whole body", run: wholeBodyEachTime},
	{name: "an answer before the upload ends", run: answerBeforeUploadEnds},
	{name: "GOAWAY and REFUSED_STREAM", only: HTTP2, run: turnedAway},
	{name: "the request body is closed once", run: requestBodyClosedOnce},
	{name: "a request body that fails", run: failingUpload},
	{name: "a request body that blocks", fakeTime: true, run: blockedUpload},
	{name: "a reset during a blocked upload", only: HTTP2, fakeTime: true, run: resetDuringUpload},
	{name: "the request is never changed", run: requestUnchanged},
	{name: "the body comes after RoundTrip returns", fakeTime: true, run: lateBody},
	{name: "cancellation", fakeTime: true, run: cancellation},
	{name: "the client's own timeout", fakeTime: true, run: clientTimeout},
	{name: "a cut body is an error", run: cutBody},
	{name: "nothing is left behind", run: nothingLeftBehind},
	{name: "discarded responses are closed", run: discardedResponses},
	{name: "an error body that never ends", fakeTime: true, run: endlessErrorBody},
	{name: "a last 429 is whole", run: lastAnswerIsWhole},
	{name: "an upgrade outlives the timeouts", only: HTTP1, fakeTime: true, run: lateUpgrade},
	{name: "CloseIdleConnections", run: closeIdleConnections},
	{name: "a base that panics", run: panickingBase},
}

func wholeBodyEachTime(r *rig) {
	payload := large[:64<<10]
	for _, body := range []io.Reader{strings.NewReader(payload), iotest.HalfReader(strings.NewReader(payload))} {
		r.start(func(n int, w http.ResponseWriter, req *http.Request) {
			if got, err := io.ReadAll(req.Body); string(got) != payload || err != nil {
				r.Errorf("attempt %d brought %d bytes, error %v", n, len(got), err)
			}
			busyUntil(2)(n, w, req)
		})
		r.wantRecovery(r.send(http.MethodPut, body))
	}
}

var huge = strings.Repeat(large[:1<<20], 8)

func answerBeforeUploadEnds(r *rig) {
	// The one-shot body is short enough to be kept.
	for payload, body := range map[string]io.Reader{huge: strings.NewReader(huge), huge[:1<<20]: iotest.HalfReader(strings.NewReader(huge[:1<<20]))} {
		r.start(func(n int, w http.ResponseWriter, req *http.Request) {
			if n == 1 {
				_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
				w.Header().Set("Content-Length", "4")
				w.WriteHeader(http.StatusServiceUnavailable)
				Flush(w, "busy")
				if r.protocol == HTTP1 {
					_, _ = io.Copy(io.Discard, req.Body) // or the server resets the connection over its own answer
				}
				return
			}
			var got strings.Builder
			got.Grow(len(payload))
			if _, err := io.Copy(&got, req.Body); got.String() != payload || err != nil {
				r.Errorf("the retry brought %d bytes of %d, error %v", got.Len(), len(payload), err)
			}
			Answer(w, http.StatusOK, "done")
		})
		r.wantRecovery(r.send(http.MethodPut, body))
	}
}

func turnedAway(r *rig) {
	for _, fate := range []Fate{GoneAway, Refused} {
		for _, wrapped := range []bool{false, true} {
			server := ServeFrames(r.T, fate)
			base := http.RoundTripper(server.Base)
			if wrapped {
				base = testkit.Func(func(req *http.Request) (*http.Response, error) {
					if req.GetBody == nil || req.ContentLength != 7 {
						r.Errorf("the base got length %d, GetBody %t", req.ContentLength, req.GetBody != nil)
					}
					return server.Base.RoundTrip(req)
				})
			}
			r.server, r.client = &server.Server, &http.Client{Transport: r.New(base)}
			method := http.MethodPatch
			if wrapped && fate == GoneAway {
				method = http.MethodPut // behind a wrapper this looks like a reset, which an unsafe write must not follow
			}
			r.want(r.send(method, strings.NewReader("payload")), http.StatusOK, "")
			if got := server.Processed(); !slices.Equal(got, []string{"payload"}) {
				r.Errorf("after fate %d the server processed %q", fate, got)
			}
		}
	}
}

func requestBodyClosedOnce(r *rig) {
	r.start(func(_ int, w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body) // only the Closes matter
		switch req.URL.Path {
		case "/cut":
			Cut()
		case "/busy":
			Answer(w, http.StatusServiceUnavailable, "busy")
		}
	})
	cancelled, cancel := context.WithCancel(r.Context())
	cancel()
	for name, spoil := range map[string]func(*http.Request){
		"served":     func(*http.Request) {},
		"cut":        func(req *http.Request) { req.URL.Path = "/cut" },
		"busy":       func(req *http.Request) { req.URL.Path = "/busy" },
		"cancelled":  func(req *http.Request) { *req = *req.WithContext(cancelled) },
		"bad scheme": func(req *http.Request) { req.URL.Scheme = "gopher" },
		"nil URL":    func(req *http.Request) { req.URL = nil },
		"nil header": func(req *http.Request) { req.Header = nil },
	} {
		for _, again := range []bool{false, true} {
			var bodies []*testkit.Body
			open := func() (io.ReadCloser, error) {
				bodies = append(bodies, &testkit.Body{Reader: strings.NewReader("payload")})
				return bodies[len(bodies)-1], nil
			}
			req := r.request(r.Context(), http.MethodPut, nil)
			if req.Body, _ = open(); again {
				req.GetBody = open
			}
			spoil(req)
			if resp, err := r.New(r.server.Base).RoundTrip(req); err == nil {
				_ = resp.Body.Close() // only the request's body matters
			}
			r.Logf("%s, GetBody %t", name, again)
			WantClosedOnce(r.T, bodies...)
		}
	}
}

func failingUpload(r *rig) {
	r.start(func(_ int, _ http.ResponseWriter, req *http.Request) {
		if _, err := io.ReadAll(req.Body); err == nil {
			r.Error("a broken body looked whole")
		}
	})
	errDisk := errors.New("disk failed")
	for _, again := range []bool{false, true} {
		req := r.request(r.Context(), http.MethodPut, io.MultiReader(strings.NewReader("start"), iotest.ErrReader(errDisk)))
		if again {
			req.GetBody = func() (io.ReadCloser, error) {
				r.Error("the request was tried again")
				return nil, errDisk
			}
		}
		if _, err := r.client.Do(req); err == nil || !strings.Contains(err.Error(), errDisk.Error()) {
			r.Errorf("got %v", err)
		}
	}
}

func blockedUpload(r *rig) {
	if !r.TimesOut {
		r.Skip("it has no timeout")
	}
	r.start(func(_ int, _ http.ResponseWriter, req *http.Request) { Stall(req) })
	for _, again := range []bool{false, true} {
		// Close does not end a read of this body.
		body := &testkit.Body{Reader: testkit.ReaderFunc(func([]byte) (int, error) {
			<-r.Context().Done()
			return 0, io.ErrClosedPipe
		})}
		req := r.request(context.Background(), http.MethodPatch, body)
		if again {
			req.GetBody = func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }
		}
		start := time.Now()
		if _, err := r.client.Do(req); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > time.Minute {
			r.Errorf("got %v after %v", err, time.Since(start))
		}
		WantClosedOnce(r.T, body)
	}
}

func resetDuringUpload(r *rig) {
	r.start(func(int, http.ResponseWriter, *http.Request) {
		time.Sleep(time.Second)
		Cut()
	})
	body, _ := io.Pipe()
	start := time.Now()
	if _, err := r.client.Do(r.request(r.Context(), http.MethodPatch, body)); err == nil || time.Since(start) != time.Second {
		r.Errorf("got %v after %v", err, time.Since(start))
	}
}

func requestUnchanged(r *rig) {
	r.start(busyUntil(3))
	shared := http.Header{"X-Idempotency-Key": {""}, "Accept": {"a", "b"}}
	before := shared.Clone()
	testkit.Spread(50, 50, func() {
		req := r.request(r.Context(), http.MethodPost, strings.NewReader("payload"))
		req.Header = shared
		was, url := *req, *req.URL
		resp, err := r.client.Transport.RoundTrip(req)
		if err != nil {
			r.Error(err)
			return
		}
		defer resp.Body.Close()
		if req.Body != was.Body || req.GetBody == nil || req.Context() != was.Context() || *req.URL != url {
			r.Errorf("the request became %+v", req)
		}
	})
	if !reflect.DeepEqual(shared, before) {
		r.Errorf("the header became %v", shared)
	}
}

func lateBody(r *rig) {
	r.start(func(_ int, w http.ResponseWriter, _ *http.Request) {
		Flush(w, "")
		time.Sleep(100 * time.Millisecond)
		Flush(w, large)
	})
	start := time.Now()
	resp := r.send(http.MethodGet, nil)
	if took := time.Since(start); took != 0 {
		r.Errorf("the headers took %v", took)
	}
	r.want(resp, http.StatusOK, large)
}

// stallAt serves a request that stalls before its headers, or with the path /body after them.
func stallAt(_ int, w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == "/body" {
		Flush(w, "start")
	}
	Stall(req)
}

func cancellation(r *rig) {
	r.start(stallAt)
	for _, path := range []string{"/headers", "/body"} {
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(2*time.Second, cancel)
		start := time.Now()
		_, _, err := testkit.Fetch(ctx, r.client, http.MethodGet, r.server.URL+path, "")
		if !errors.Is(err, context.Canceled) || time.Since(start) != 2*time.Second {
			r.Errorf("%s: got %v after %v", path, err, time.Since(start))
		}
	}
}

func clientTimeout(r *rig) {
	r.start(stallAt)
	r.client.Timeout = 2 * time.Second
	for _, path := range []string{"/headers", "/body"} {
		start := time.Now()
		_, _, err := testkit.Fetch(r.Context(), r.client, http.MethodGet, r.server.URL+path, "")
		if err == nil || time.Since(start) != 2*time.Second {
			r.Errorf("%s: got %v after %v", path, err, time.Since(start))
		}
	}
	if n := r.server.Requests.Load(); n != 2 {
		r.Errorf("the server saw %d requests", n)
	}
}

func cutBody(r *rig) {
	for _, status := range []int{http.StatusOK, http.StatusBadRequest} {
		r.start(func(_ int, w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			Flush(w, "start")
			Cut()
		})
		got, body, err := testkit.Fetch(r.Context(), r.client, http.MethodGet, r.server.URL, "")
		if got != status || body != "start" || err == nil {
			r.Errorf("got %d %q, error %v", got, body, err)
		}
	}
}

func nothingLeftBehind(r *rig) {
	before := testkit.Goroutines()
	r.start(busyUntil(0))
	ctx := r.Context()
	call := func(client *http.Client) {
		req := r.request(ctx, http.MethodPost, nil)
		oneShot("payload", 7)(req, nil)
		resp, err := client.Do(req)
		if err != nil {
			r.Fatal(err)
		}
		r.want(resp, http.StatusOK, "done")
	}
	call(r.client)
	heap := testkit.LiveHeap()
	for range 1000 {
		call(r.client)
	}
	for range 100 {
		call(&http.Client{Transport: r.New(r.server.Base)})
	}
	// A call that was kept would weigh more than a kilobyte, and a transport several.
	if grown := testkit.HeapGrowth(heap, 300<<10); grown > 300<<10 {
		r.Errorf("the heap grew by %d bytes", grown)
	}
	r.server.Base.CloseIdleConnections()
	if !testkit.Eventually(func() bool { return startedSince(before) == "" }) {
		r.Error("goroutines are left:\n", startedSince(before))
	}
}

// startedSince returns the stacks of the goroutines that are new, but for a server's listener.
func startedSince(before map[string]string) string {
	var stacks []string
	for id, stack := range testkit.Goroutines() {
		if before[id] == "" && !strings.Contains(stack, "\nnet/http.(*Server).Serve(") {
			stacks = append(stacks, stack)
		}
	}
	return strings.Join(stacks, "\n\n")
}

func discardedResponses(r *rig) {
	r.startCounting(busyUntil(3))
	r.server.Base.MaxConnsPerHost = 1
	r.wantRecovery(r.send(http.MethodGet, nil))
	WantClosedOnce(r.T, r.bodies...)
	if n := r.server.Connections.Load(); n != 1 {
		r.Errorf("%d connections", n)
	}
}

func endlessErrorBody(r *rig) {
	for _, piece := range []string{"", "x", large} {
		r.startCounting(func(n int, w http.ResponseWriter, req *http.Request) {
			if n > 1 {
				return
			}
			w.WriteHeader(http.StatusServiceUnavailable)
			for Flush(w, piece); testkit.Sleep(req.Context(), 300*time.Millisecond) == nil; {
				Flush(w, piece)
			}
		})
		start := time.Now()
		resp := r.send(http.MethodGet, nil)
		if took := time.Since(start); took > 1100*time.Millisecond || (resp.StatusCode == http.StatusOK) != r.Retries {
			r.Errorf("got %d after %v", resp.StatusCode, took)
		}
		_ = resp.Body.Close() // it is counted below
		WantClosedOnce(r.T, r.bodies...)
	}
}

func lastAnswerIsWhole(r *rig) {
	const body = `{"error":"slow down"}`
	r.start(func(_ int, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Request-Id", "7")
		Answer(w, http.StatusTooManyRequests, body)
	})
	resp := r.send(http.MethodPost, strings.NewReader("payload"))
	if r.want(resp, http.StatusTooManyRequests, body); resp.Header.Get("Request-Id") != "7" {
		r.Errorf("the header is %v", resp.Header)
	}
}

func lateUpgrade(r *rig) {
	r.start(func(_ int, w http.ResponseWriter, req *http.Request) { hijack(switching)(w, req) })
	req := r.request(r.Context(), http.MethodGet, nil)
	upgrading(req, nil)
	resp, err := r.client.Do(req)
	if err != nil {
		r.Fatal(err)
	}
	defer resp.Body.Close()
	conn, ok := resp.Body.(io.ReadWriteCloser)
	if !ok {
		r.Fatalf("the body is a %T", resp.Body)
	}
	time.Sleep(time.Hour)
	var seen notes
	if ping(conn, conn, &seen); !strings.Contains(seen.String(), `heard "ping", error <nil>`) {
		r.Error(&seen)
	}
}

type idleCounter struct {
	http.RoundTripper
	calls atomic.Int64
}

func (c *idleCounter) CloseIdleConnections() { c.calls.Add(1) }

func closeIdleConnections(r *rig) {
	r.start(func(int, http.ResponseWriter, *http.Request) { Cut() })
	base := &idleCounter{RoundTripper: r.server.Base}
	client := &http.Client{Transport: r.New(base)}
	if _, _, err := testkit.Fetch(r.Context(), client, http.MethodGet, r.server.URL, ""); err == nil {
		r.Error("no error")
	}
	if client.CloseIdleConnections(); base.calls.Load() != 1 {
		r.Errorf("the base was told %d times", base.calls.Load())
	}
}

func panickingBase(r *rig) {
	r.start(busyUntil(0))
	healthy := false
	r.client.Transport = r.New(testkit.Func(func(req *http.Request) (*http.Response, error) {
		if !healthy {
			panic("boom")
		}
		return r.server.Base.RoundTrip(req)
	}))
	for range 200 { // more than a subject has places for
		if v := PanicOf(func() { r.send(http.MethodGet, nil) }); v != "boom" {
			r.Fatalf("the caller recovered %v", v)
		}
	}
	healthy = true
	r.want(r.send(http.MethodGet, nil), http.StatusOK, "done")
}

// PanicOf returns what f panics with, or nil.
func PanicOf(f func()) (v any) {
	defer func() { v = recover() }()
	f()
	return nil
}
