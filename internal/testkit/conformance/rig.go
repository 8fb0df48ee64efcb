package conformance

import (
	"context"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
)

// A rig is one run of a contract case: a Subject in front of a server.
type rig struct {
	*testing.T
	Subject
	protocol Protocol
	serve    func(*testing.T, Protocol, Handler) *Server

	server *Server
	client *http.Client
	mu     sync.Mutex
	bodies []*testkit.Body // of the responses that the base gave
}

func (r *rig) start(h Handler) {
	r.server = r.serve(r.T, r.protocol, h)
	r.client = &http.Client{Transport: r.New(r.server.Base)}
}

// startCounting is start, with the Closes of each response body counted.
func (r *rig) startCounting(h Handler) {
	r.start(h)
	r.client.Transport = r.New(testkit.Func(func(req *http.Request) (*http.Response, error) {
		resp, err := r.server.Base.RoundTrip(req)
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			body := &testkit.Body{Reader: resp.Body}
			resp.Body, r.bodies = body, append(r.bodies, body)
		}
		return resp, err
	}))
}

func (r *rig) request(ctx context.Context, method string, body io.Reader) *http.Request {
	r.Helper()
	req, err := http.NewRequestWithContext(ctx, method, r.server.URL, body)
	if err != nil {
		r.Fatal(err)
	}
	return req
}

func (r *rig) send(method string, body io.Reader) *http.Response {
	r.Helper()
	resp, err := r.client.Do(r.request(r.Context(), method, body))
	if err != nil {
		r.Fatal(err)
	}
	return resp
}

// want reads and closes resp, and checks that it is as given.
func (r *rig) want(resp *http.Response, status int, body string) {
	r.Helper()
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); resp.StatusCode != status || string(got) != body || err != nil {
		r.Errorf("got %d, %d bytes %.32q, error %v; want %d, %d bytes", resp.StatusCode, len(got), got, err, status, len(body))
	}
}

// wantRecovery is want for a server that says 503 "busy" and later 200 "done".
func (r *rig) wantRecovery(resp *http.Response) {
	r.Helper()
	if r.Retries {
		r.want(resp, http.StatusOK, "done")
	} else {
		r.want(resp, http.StatusServiceUnavailable, "busy")
	}
}

// WantClosedOnce checks that each body is closed once. As the contract allows, that
// may be after RoundTrip has returned.
func WantClosedOnce(t *testing.T, bodies ...*testkit.Body) {
	t.Helper()
	for i, body := range bodies {
		if !testkit.Eventually(func() bool { return body.Closes.Load() > 0 }) || body.Closes.Load() != 1 {
			t.Errorf("body %d was closed %d times", i, body.Closes.Load())
		}
	}
}

// busyUntil answers 503 to the requests before the given one, and 200 from then on.
func busyUntil(first int) Handler {
	return func(n int, w http.ResponseWriter, _ *http.Request) {
		if n < first {
			Answer(w, http.StatusServiceUnavailable, "busy")
		} else {
			Answer(w, http.StatusOK, "done")
		}
	}
}
