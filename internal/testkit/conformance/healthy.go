package conformance

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"testing/iotest"

	"github.com/holdfast/holdfast/internal/testkit"
)

// large is more than a subject keeps of a request, or reads ahead of a response.
var large = testkit.Noise(1<<20 + 1<<16)

var healthyCases = []healthyCase{
	{name: "GET", shows: `download: 5 bytes`},
	{name: "no method", prepare: func(r *http.Request, _ *notes) { r.Method = "" }, shows: "request: GET"},
	{name: "HEAD", method: http.MethodHead, shows: "200 OK"},
	{name: "DELETE", method: http.MethodDelete, shows: "request: DELETE"},
	{name: "TRACE", method: http.MethodTrace, shows: "request: TRACE"},
	{name: "OPTIONS", method: http.MethodOptions, shows: "request: OPTIONS"},
	{name: "unknown method", method: "PURGE", prepare: known("x"), shows: "request: PURGE"},
	{name: "GET with a body", prepare: known("query"), shows: "upload: 5 bytes"},
	{name: "GET with a one-shot body", prepare: oneShot("query", 0), shows: "upload: 5 bytes"},
	{name: "GET with an empty one-shot body", prepare: oneShot("", 0), shows: "upload: 0 bytes"},
	{name: "POST of nothing", method: http.MethodPost, shows: "Content-Length:[0]"},
	{name: "POST of NoBody", method: http.MethodPost, prepare: func(r *http.Request, _ *notes) { r.Body = http.NoBody }, shows: "Content-Length:[0]"},
	{name: "POST of known length", method: http.MethodPost, prepare: known("payload"), shows: "length 7"},
	{name: "PATCH of known length, one-shot", method: http.MethodPatch, prepare: oneShot("payload", 7), shows: "length 7"},
	{name: "POST of unknown length", method: http.MethodPost, prepare: oneShot("payload", -1), shows: "length -1"},
	{name: "POST of an empty one-shot body", method: http.MethodPost, prepare: oneShot("", 0), shows: "length -1"},
	{name: "large PUT, one-shot", method: http.MethodPut, prepare: oneShot(large, 0), shows: "upload: 1114112 bytes"},
	{name: "body that reads oddly", method: http.MethodPost, shows: "upload: 7 bytes", prepare: func(r *http.Request, _ *notes) {
		source, idle := iotest.DataErrReader(iotest.OneByteReader(strings.NewReader("payload"))), false
		r.Body = io.NopCloser(testkit.ReaderFunc(func(p []byte) (int, error) {
			if idle = !idle; idle {
				return 0, nil
			}
			return source.Read(p)
		}))
	}},
	{name: "request trailers set at the end", method: http.MethodPost, shows: "request trailers: map[Sum:[42]]", prepare: func(r *http.Request, _ *notes) {
		r.Trailer = http.Header{"Sum": nil}
		r.Body = io.NopCloser(io.MultiReader(strings.NewReader("payload"), testkit.ReaderFunc(func([]byte) (int, error) {
			r.Trailer.Set("Sum", "42")
			return 0, io.EOF
		})))
	}},
	{name: "Expect, accepted", method: http.MethodPut, prepare: expecting, shows: "upload: 7 bytes"},
	{
		name: "Expect, declined", method: http.MethodPut, duplex: true, answer: status(http.StatusForbidden, "no"), shows: "403",
		prepare: func(r *http.Request, n *notes) {
			expecting(r, n)
			r.Body = io.NopCloser(testkit.ReaderFunc(func([]byte) (int, error) {
				n.add("the body was read")
				return 0, io.EOF
			}))
		},
	},
	{name: "Host override", prepare: func(r *http.Request, _ *notes) { r.Host = "other.test" }, shows: "host other.test"},
	{name: "odd headers", method: http.MethodPost, shows: "X-Lower:[a b]", prepare: func(r *http.Request, _ *notes) {
		r.Header = http.Header{"x-lower": {"a", "b"}, "X-Empty": {""}, "X-None": nil, "User-Agent": {""}}
	}},
	{name: "the caller's key", method: http.MethodPut, shows: "request: PUT", prepare: func(r *http.Request, _ *notes) {
		r.Header.Set("Idempotency-Key", "mine")
	}},
	{name: "userinfo", prepare: func(r *http.Request, _ *notes) { r.URL.User = url.UserPassword("u", "p") }, shows: "Basic dTpw"},
	{name: "escaped path", shows: "/a%2Fb?", prepare: func(r *http.Request, _ *notes) {
		r.URL.Path, r.URL.RawPath, r.URL.RawQuery, r.URL.ForceQuery = "/a/b", "/a%2Fb", "", true
	}},
	{name: "Close", only: HTTP1, prepare: func(r *http.Request, _ *notes) { r.Close = true }, shows: "close true"},
	{name: "the caller's trace, and a 1xx", method: http.MethodPost, prepare: traced, shows: "1xx 103", answer: func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		Answer(w, http.StatusOK, "hello")
	}},
	{name: "bad header value", prepare: func(r *http.Request, _ *notes) { r.Header.Set("X", "\n") }, shows: "invalid header field value"},

	{name: "empty 200", answer: status(http.StatusOK, ""), shows: "download: 0 bytes"},
	{name: "204", answer: status(http.StatusNoContent, ""), shows: "204"},
	{name: "304", answer: status(http.StatusNotModified, ""), shows: "304"},
	{name: "404", answer: status(http.StatusNotFound, "gone"), shows: `"gone"`},
	{name: "large 200", answer: status(http.StatusOK, large), shows: "download: 1114112 bytes"},
	{name: "large 400", answer: status(http.StatusBadRequest, large), shows: "download: 1114112 bytes"},
	{name: "gzip", answer: zipped, shows: "uncompressed true"},
	{name: "gzip that the caller asked for", answer: zipped, shows: "Content-Encoding:[gzip]", prepare: func(r *http.Request, _ *notes) {
		r.Header.Set("Accept-Encoding", "gzip")
	}},
	{name: "response trailers", answer: trailed(http.StatusOK, "hello", true), shows: "response trailers: map[Sum:[42]]"},
	{name: "trailers on an error", answer: trailed(http.StatusBadRequest, "no", true), shows: "response trailers: map[Sum:[42]]"},
	{name: "unannounced trailers, no body", only: HTTP2, answer: trailed(http.StatusOK, "", false), shows: "response trailers: map[Sum:[42]]"},
	{name: "event stream", shows: "data: 1", answer: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		Flush(w, "data: 1\n\n")
		Flush(w, "data: 2\n\n")
	}},
	{name: "303", method: http.MethodPost, prepare: known("payload"), answer: redirect(http.StatusSeeOther), shows: "request: GET /moved"},
	{name: "307", method: http.MethodPost, prepare: known("payload"), answer: redirect(http.StatusTemporaryRedirect), shows: "request: POST /moved"},
	{name: "307, one-shot", method: http.MethodPost, prepare: oneShot("payload", 7), answer: redirect(http.StatusTemporaryRedirect), shows: "response: 307"},

	{name: "full duplex", method: http.MethodPost, prepare: piped, duplex: true, answer: echo, use: converse, shows: `heard "ping"`},
	{name: "CONNECT over HTTP/2", only: HTTP2, method: http.MethodConnect, prepare: piped, duplex: true, answer: echo, use: converse, shows: `heard "ping"`},
	{
		name: "CONNECT over HTTP/1", only: HTTP1, method: http.MethodConnect, prepare: piped, duplex: true,
		answer: hijack("200 OK"), use: converse, shows: `heard "ping"`,
	},
	{
		name: "upgrade", only: HTTP1, prepare: upgrading, answer: hijack(switching), shows: `heard "ping"`,
		use: func(resp *http.Response, n *notes) {
			_, halfCloses := resp.Body.(interface{ CloseWrite() error })
			n.add("CloseWrite %t", halfCloses)
			if conn, ok := resp.Body.(io.Writer); ok {
				ping(conn, resp.Body, n)
			}
		},
	},
	{name: "empty 200 before the upload", only: HTTP2, method: http.MethodPost, prepare: piped, duplex: true, answer: early(http.StatusOK), use: uploadLate, shows: "late upload: 4 bytes"},
	{name: "204 before the upload", only: HTTP2, method: http.MethodPost, prepare: piped, duplex: true, answer: early(http.StatusNoContent), use: uploadLate, shows: "late upload: 4 bytes"},

	{name: "reads after the end", shows: "then 0 EOF", use: func(resp *http.Response, n *notes) {
		n.read("download", iotest.OneByteReader(resp.Body))
		count, err := resp.Body.Read(make([]byte, 1))
		n.add("then %d %v", count, err)
	}},
	{name: "read after Close", use: readAfterClose, shows: "broken true"},
	{name: "read after Close of an error", answer: status(http.StatusNotFound, "gone"), use: readAfterClose, shows: "broken true"},
	{
		name: "Close during a read", shows: "broken true",
		answer: func(w http.ResponseWriter, r *http.Request) {
			Flush(w, "x")
			Stall(r)
		},
		use: func(resp *http.Response, n *notes) {
			reader, writer := io.Pipe()
			go func() {
				_, err := io.Copy(writer, resp.Body)
				writer.CloseWithError(err)
			}()
			n.read("start", io.LimitReader(reader, 1))
			n.add("closed: %v", resp.Body.Close())
			_, err := io.ReadAll(reader)
			n.add("broken %t", err != nil)
		},
	},
}

func known(body string) func(*http.Request, *notes) {
	return func(r *http.Request, _ *notes) {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	}
}

func oneShot(body string, length int64) func(*http.Request, *notes) {
	return func(r *http.Request, _ *notes) {
		r.Body, r.ContentLength = &testkit.Body{Reader: strings.NewReader(body)}, length
	}
}

func piped(r *http.Request, n *notes) { r.Body, n.upload = io.Pipe() }

func expecting(r *http.Request, n *notes) {
	oneShot("payload", 7)(r, n)
	r.Header.Set("Expect", "100-continue")
}

const switching = "101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo"

func upgrading(r *http.Request, _ *notes) {
	r.Header.Set("Connection", "Upgrade")
	r.Header.Set("Upgrade", "echo")
}

func traced(r *http.Request, n *notes) {
	*r = *r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GetConn:      func(string) { n.add("GetConn") },
		ConnectStart: func(string, string) { n.add("ConnectStart") },
		GotConn:      func(info httptrace.GotConnInfo) { n.add("GotConn, reused %t", info.Reused) },
		Got1xxResponse: func(code int, _ textproto.MIMEHeader) error {
			n.add("1xx %d", code)
			return nil
		},
	}))
}

func status(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { Answer(w, code, body) }
}

func zipped(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Encoding", "gzip")
	z := gzip.NewWriter(w)
	_, _ = io.WriteString(z, "hello") // the transcript shows what arrived
	_ = z.Close()                     // likewise
}

func trailed(code int, body string, announced bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		name := http.TrailerPrefix + "Sum"
		if announced {
			name = "Sum"
			w.Header().Set("Trailer", name)
		}
		Answer(w, code, body)
		w.Header().Set(name, "42")
	}
}

func redirect(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/moved" {
			http.Redirect(w, r, "/moved", code)
		}
	}
}

// early answers in full but for the end of the stream, and only then reads the upload.
func early(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(code)
		Flush(w, "")
		notesOf(r).read("late upload", r.Body)
	}
}

func uploadLate(resp *http.Response, n *notes) {
	_, err := io.WriteString(n.upload, "late")
	n.add("wrote: %v", errors.Join(err, n.upload.Close()))
	n.read("download", resp.Body)
}

// pingText is what the two-way cases send, and expect back.
const pingText = "ping"

func echo(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	Flush(w, "")
	heard, _ := io.ReadAll(io.LimitReader(r.Body, int64(len(pingText)))) // the transcript shows what arrived
	Flush(w, string(heard))
	notesOf(r).read("rest of the upload", r.Body)
}

// hijack answers with the given head, and echoes one ping on the bare connection.
func hijack(head string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 "+head+"\r\n\r\n")     // the transcript shows what arrived
		_, _ = io.CopyN(conn, buffered.Reader, int64(len(pingText))) // likewise
	}
}

func ping(w io.Writer, r io.Reader, n *notes) {
	heard := make([]byte, len(pingText))
	_, writeErr := io.WriteString(w, pingText)
	_, readErr := io.ReadFull(r, heard)
	n.add("heard %q, error %v", heard, errors.Join(writeErr, readErr))
}

func converse(resp *http.Response, n *notes) {
	ping(n.upload, resp.Body, n)
	n.add("upload closed: %v", n.upload.Close())
	n.read("rest of the download", resp.Body)
}

func readAfterClose(resp *http.Response, n *notes) {
	n.add("closed: %v", resp.Body.Close())
	count, err := resp.Body.Read(make([]byte, 1))
	n.add("then %d bytes, broken %t", count, err != nil && !errors.Is(err, io.EOF))
}
