package transport_test

import (
	"flag"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

var full = flag.Bool("full", false, "run the tests of sheer volume at their full size")

// scaled returns n with -full, and otherwise a part of it.
func scaled(n int64) int64 {
	if *full {
		return n
	}
	return n / 8
}

// onlyInFull skips a test whose figures hold only at its full size.
func onlyInFull(t *testing.T) {
	if !*full {
		t.Skip("it needs -full")
	}
}

// weighed returns a reader of size bytes. Eight times on the way it notes how much
// the heap has grown, and keeps the most in peak.
func weighed(size int64, peak *atomic.Int64) io.Reader {
	baseline, read := testkit.LiveHeap(), int64(0)
	return io.LimitReader(testkit.ReaderFunc(func(p []byte) (int, error) {
		before := read
		if read += int64(len(p)); 8*before/size != 8*read/size {
			peak.Store(max(peak.Load(), testkit.LiveHeap()-baseline))
		}
		return len(p), nil
	}), size)
}

func TestLargeBodiesStream(t *testing.T) {
	for name, test := range map[string]struct {
		protocol    conformance.Protocol
		upload      bool
		size        int64
		contentType string
	}{
		"upload over HTTP/1": {conformance.HTTP1, true, 256 << 20, ""},
		"upload over HTTP/2": {conformance.HTTP2, true, 256 << 20, ""},
		"download":           {conformance.HTTP1, false, 1 << 30, "application/zip"},
		"event stream":       {conformance.HTTP1, false, 1 << 30, "text/event-stream"},
	} {
		t.Run(name, func(t *testing.T) {
			var peak, moved atomic.Int64
			size := scaled(test.size)
			source := weighed(size, &peak)
			pour := func(w io.Writer, r io.Reader) int64 {
				n, err := io.CopyBuffer(struct{ io.Writer }{w}, r, make([]byte, 256<<10))
				if err != nil {
					t.Error(err)
				}
				return n
			}
			server := conformance.Serve(t, test.protocol, func(_ int, w http.ResponseWriter, r *http.Request) {
				if moved.Add(pour(io.Discard, r.Body)); !test.upload {
					w.Header().Set("Content-Type", test.contentType)
					pour(w, source)
				}
			})
			req := testkit.Request(t.Context(), t, http.MethodPut, server.URL, nil)
			if test.upload {
				req.Body = io.NopCloser(source)
			}
			resp, err := merged.build(t, everything(), server.Base, decline).Do(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			moved.Add(pour(io.Discard, resp.Body))
			t.Logf("the heap grew by %d KiB", peak.Load()>>10)
			if moved.Load() != size || peak.Load() == 0 || peak.Load() > 16<<20 {
				t.Errorf("%d bytes of %d moved, and the heap grew by %d", moved.Load(), size, peak.Load())
			}
		})
	}
}

func TestAMillionHostsStayWithinTheCap(t *testing.T) {
	t.Parallel()
	const maxCircuits = 4096
	k := merged.build(t, presets.Default("api"), testkit.Func(func(req *http.Request) (*http.Response, error) {
		if req.URL.Host == "dead.test" {
			return nil, io.ErrUnexpectedEOF
		}
		return &http.Response{StatusCode: http.StatusNoContent}, nil
	}))
	req := &http.Request{Method: http.MethodPost, URL: &url.URL{Scheme: "http"}, Header: http.Header{}}
	send := func(host string) error {
		req.URL.Host = host
		_, err := k.Transport.RoundTrip(req)
		return err
	}
	for range 5 {
		_ = send("dead.test")
	}
	req.Method = http.MethodGet
	baseline, hosts := testkit.LiveHeap(), scaled(1_000_000)
	for i := range hosts {
		if err := send(strconv.FormatInt(i, 10) + ".test"); err != nil {
			t.Fatal(err)
		}
	}
	grown, stats := testkit.LiveHeap()-baseline, k.Stats()
	t.Logf("the heap grew by %d KiB", grown>>10)
	if len(stats.Circuits) > maxCircuits || stats.Successes != hosts || grown > 16<<20 {
		t.Errorf("%d circuits, %d successes, and the heap grew by %d", len(stats.Circuits), stats.Successes, grown)
	}
	if stats.State == policy.Closed {
		t.Error("the open circuit was forgotten")
	}
}
