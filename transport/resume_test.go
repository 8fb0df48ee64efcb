package transport_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A breakingWriter cuts its response after so many bytes.
type breakingWriter struct {
	http.ResponseWriter
	left int
}

func (w *breakingWriter) Write(p []byte) (int, error) {
	if len(p) > w.left {
		conformance.Flush(w.ResponseWriter, string(p[:w.left]))
		conformance.Cut()
	}
	w.left -= len(p)
	return w.ResponseWriter.Write(p)
}

func serveFile(w http.ResponseWriter, r *http.Request, etag, content string, breakAfter int) {
	w.Header().Set("Etag", etag)
	http.ServeContent(&breakingWriter{w, breakAfter}, r, "list.bin", time.Time{}, strings.NewReader(content))
}

func TestABrokenDownloadIsResumed(t *testing.T) {
	content := testkit.Noise(100_000)
	conformance.EachProtocol(t, func(t *testing.T, p conformance.Protocol) {
		for _, cfg := range []transport.Config{presets.Default("api"), presets.OFSI()} {
			eachBase(t, func(t *testing.T, _ bool, build func(transport.Config, http.RoundTripper) stack) {
				t.Parallel()
				server := conformance.Serve(t, p, func(n int, w http.ResponseWriter, r *http.Request) {
					if n > 1 && r.Header.Get("If-Range") != `"v1"` {
						t.Errorf("If-Range is %q", r.Header.Get("If-Range"))
					}
					serveFile(w, r, `"v1"`, content, 40_000)
				})
				k := build(cfg, server.Base)
				_, got, err := testkit.Fetch(t.Context(), k.Client, http.MethodGet, server.URL, "")
				if s := k.Stats(); got != content || err != nil || s.Successes != 1 || s.Failures != 0 {
					t.Errorf("%d bytes, error %v, %+v", len(got), err, s)
				}
			})
		}
	})
}

func TestADownloadIsNotResumedUnlessItIsTheSame(t *testing.T) {
	old, next := strings.Repeat("a", 1000), strings.Repeat("b", 1000)
	partial := func(header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Etag", `"v1"`)
			w.Header().Set("Content-Range", "bytes 100-999/1000")
			w.Header().Set(header[0], header[1])
			conformance.Answer(w, http.StatusPartialContent, next[100:])
		}
	}
	for name, test := range map[string]struct {
		etag     string
		unsafe   bool
		total    time.Duration
		later    http.HandlerFunc
		requests int64
	}{
		"new version":      {later: func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, `"v2"`, next, 1000) }, requests: 2},
		"If-Range ignored": {later: partial("Etag", `"v2"`), requests: 2},
		"other offset":     {later: partial("Content-Range", "bytes 99-999/1000"), requests: 2},
		"other length":     {later: partial("Content-Range", "bytes 100-1999/2000"), requests: 2},
		"other encoding":   {later: partial("Content-Encoding", "br"), requests: 2},
		"weak ETag":        {etag: "W/", requests: 1},
		"unsafe":           {unsafe: true, requests: 1},
		"never gains":      {later: func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, `"v1"`, old, 0) }, requests: 6},
		"hangs":            {later: func(_ http.ResponseWriter, r *http.Request) { conformance.Stall(r) }, total: 5 * time.Second, requests: 2},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, func(s *scene) {
				s.start(presets.Default("api"), func(n int, w http.ResponseWriter, r *http.Request) {
					if n > 1 {
						test.later(w, r)
						return
					}
					w.Header().Set("Etag", test.etag+`"v1"`)
					w.Header().Set("Accept-Ranges", "bytes")
					w.Header().Set("Content-Length", strconv.Itoa(len(old)))
					conformance.Flush(w, old[:100])
					time.Sleep(time.Second)
					conformance.Cut()
				})
				ctx, start := transport.ContextWithRepeat(s.Context(), !test.unsafe), time.Now()
				_, got, err := s.fetch(policy.ContextWithTimeout(ctx, test.total), http.MethodGet, "")
				if err == nil || policy.NotSent(err) || strings.Contains(got, "b") || (test.total > 0 && time.Since(start) != test.total) {
					s.Errorf("%d bytes after %v, error %v", len(got), time.Since(start), err)
				}
				s.wantRequests(test.requests)
			})
		})
	}
}

// With no Content-Length, a part that ends early looks whole to net/http.
func TestAResumedPartThatEndsEarlyIsNoEnd(t *testing.T) {
	const content = "0123456789"
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, presets.Default("api"), holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
			var from int
			_, err := fmt.Sscanf(req.Header.Get("Range"), "bytes=%d-", &from)
			if err == nil {
				rest := fmt.Sprintf("bytes %d-9/10", from)
				return testkit.Reply(http.StatusPartialContent, content[from:from+2], "Etag", `"v1"`, "Content-Range", rest), nil
			}
			resp := testkit.Reply(http.StatusOK, content, "Etag", `"v1"`, "Accept-Ranges", "bytes")
			resp.Body = io.NopCloser(iotest.DataErrReader(io.MultiReader(strings.NewReader(content[:2]), iotest.ErrReader(io.ErrUnexpectedEOF))))
			return resp, nil
		}))
		_, got, err := r.Get(t.Context())
		testkit.Must(t, err)
		testkit.Equal(t, "the download", got, content)
	})
}
