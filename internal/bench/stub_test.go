package bench

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"
)

// A stub is a base that does only what every real one must: it derives a
// context, sends the request body, and holds the context until its answer ends.
type stub struct {
	status int
	header http.Header
	answer []byte
	chunk  int // the most that one read returns; zero is any
}

func newStub() *stub {
	return &stub{status: http.StatusOK, header: http.Header{"Content-Type": {"application/json"}}, answer: []byte(`{"ok":true}`)}
}

type stubResponse struct {
	http.Response
	reader bytes.Reader
	chunk  int
	cancel context.CancelCauseFunc
}

func (s *stub) RoundTrip(req *http.Request) (*http.Response, error) {
	_, cancel := context.WithCancelCause(req.Context())
	if req.Body != nil {
		_, err := io.Copy(io.Discard, onlyReader{req.Body})
		if closeErr := req.Body.Close(); err != nil || closeErr != nil {
			cancel(err)
			return nil, io.ErrUnexpectedEOF
		}
	}
	r := &stubResponse{chunk: s.chunk, cancel: cancel}
	r.reader.Reset(s.answer)
	r.Response = http.Response{
		StatusCode: s.status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: s.header, ContentLength: int64(len(s.answer)), Body: r, Request: req,
	}
	return &r.Response, nil
}

func (r *stubResponse) Read(p []byte) (int, error) {
	if r.chunk > 0 {
		p = p[:min(len(p), r.chunk)]
	}
	n, err := r.reader.Read(p)
	if err != nil {
		r.cancel(nil)
	}
	return n, err
}

func (r *stubResponse) Close() error {
	r.cancel(nil)
	return nil
}

// onlyReader hides WriteTo, so that every byte is copied as it is for a socket.
type onlyReader struct{ io.Reader }

// A caller sends one kind of request, over and over, from one goroutine.
type caller struct {
	req     *http.Request
	payload []byte
	opaque  bool // the body is a stream, like a file or a pipe
	buffer  [4096]byte
}

func newCaller(ctx context.Context, tb testing.TB, method, url string, payload []byte) *caller {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		tb.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer token")
	req.Header.Set("User-Agent", "bench")
	c := &caller{req: req, payload: payload}
	if payload != nil {
		req.Header.Set("Content-Type", "application/json")
		req.ContentLength, req.GetBody = int64(len(payload)), c.body
	}
	return c
}

func (c *caller) body() (io.ReadCloser, error) {
	if c.opaque {
		return io.NopCloser(onlyReader{bytes.NewReader(c.payload)}), nil
	}
	return io.NopCloser(bytes.NewReader(c.payload)), nil
}

// call sends the request, and reads and closes the answer.
func (c *caller) call(rt http.RoundTripper) error {
	if c.payload != nil {
		c.req.Body, _ = c.body()
	}
	resp, err := rt.RoundTrip(c.req)
	if err != nil {
		return err
	}
	for err == nil {
		_, err = resp.Body.Read(c.buffer[:])
	}
	if err == io.EOF { //nolint:errorlint // only the bare EOF is clean
		return resp.Body.Close()
	}
	return err
}
