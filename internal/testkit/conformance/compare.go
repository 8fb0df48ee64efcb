package conformance

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A healthyCase is an exchange that must go the same with a Subject as without.
type healthyCase struct {
	name   string
	only   Protocol
	method string
	// prepare changes the request, which at first has no body.
	prepare func(*http.Request, *notes)
	// answer runs after the server has noted the request body, unless duplex is set.
	answer http.HandlerFunc
	duplex bool
	// use stands in for reading the response body to its end.
	use func(*http.Response, *notes)
	// shows is part of the transcript, as proof that the case does what it says.
	shows string
}

// notes are what one party saw of an exchange.
type notes struct {
	mu    sync.Mutex
	lines []string
	// upload is the writing end of the request body, in a case that has one.
	upload *io.PipeWriter
}

func (n *notes) add(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lines = append(n.lines, fmt.Sprintf(format, args...))
}

func (n *notes) String() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(n.lines, "\n") + "\n"
}

func (n *notes) read(label string, r io.Reader) {
	data, err := io.ReadAll(r)
	n.add("%s: %d bytes %x %.32q, error %v", label, len(data), crc32.ChecksumIEEE(data), data, err)
}

func (c *healthyCase) compare(t *testing.T, s Subject, p Protocol) {
	want := c.transcript(t, p, s.Adds, func(base http.RoundTripper) http.RoundTripper { return base })
	if !strings.Contains(want, c.shows) {
		t.Fatalf("the bare transport does not show %q:\n%s", c.shows, want)
	}
	if got := c.transcript(t, p, s.Adds, s.New); got != want {
		t.Errorf("got:\n%s\nthe bare transport:\n%s", got, want)
	}
}

// transcript runs the case, and returns all that the wire, the server and the caller saw.
func (c *healthyCase) transcript(t *testing.T, p Protocol, ignore []string, wrap func(http.RoundTripper) http.RoundTripper) string {
	var wire, served, caller notes
	var handlers sync.RWMutex
	server := Serve(t, p, func(_ int, w http.ResponseWriter, r *http.Request) {
		handlers.RLock()
		defer handlers.RUnlock()
		c.serve(w, r, &served, ignore)
	})
	if p == HTTP1 {
		server.Base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return &headTap{Conn: conn, notes: &wire, ignore: ignore}, err
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, cmp.Or(c.method, http.MethodGet), server.URL+"/path?q=1", nil)
	if err != nil {
		t.Fatal(err)
	}
	if c.prepare != nil {
		c.prepare(req, &caller)
	}
	c.call(&http.Client{Transport: wrap(server.Base)}, req, &caller)
	handlers.Lock()
	defer handlers.Unlock()
	return strings.ReplaceAll(wire.String()+served.String()+caller.String(), server.URL[strings.LastIndex(server.URL, "/")+1:], "server")
}

func (c *healthyCase) serve(w http.ResponseWriter, r *http.Request, served *notes, ignore []string) {
	header := r.Header.Clone()
	for _, name := range ignore {
		header.Del(name)
	}
	served.add("request: %s %s %s, host %s, length %d %v, close %t, %v",
		r.Method, r.RequestURI, r.Proto, r.Host, r.ContentLength, r.TransferEncoding, r.Close, header)
	w.Header()["Date"] = nil
	if !c.duplex {
		served.read("upload", r.Body)
		served.add("request trailers: %v", r.Trailer)
	}
	if c.answer == nil {
		Answer(w, http.StatusOK, "hello")
		return
	}
	c.answer(w, r.WithContext(context.WithValue(r.Context(), notesKey{}, served)))
}

type notesKey struct{}

// notesOf returns the server's notes on r.
func notesOf(r *http.Request) *notes {
	n, _ := r.Context().Value(notesKey{}).(*notes)
	return n
}

func (c *healthyCase) call(client *http.Client, req *http.Request, caller *notes) {
	resp, err := client.Do(req)
	if err != nil {
		caller.add("failed: %v", err)
		return
	}
	caller.add("response: %s %s, length %d %v, close %t, uncompressed %t, TLS %t, for %s %s, %v",
		resp.Status, resp.Proto, resp.ContentLength, resp.TransferEncoding, resp.Close, resp.Uncompressed,
		resp.TLS != nil, resp.Request.Method, resp.Request.URL, resp.Header)
	if c.use != nil {
		c.use(resp, caller)
	} else {
		caller.read("download", resp.Body)
		caller.add("response trailers: %v", resp.Trailer)
	}
	caller.add("closed: %v, its request's context: %v", resp.Body.Close(), resp.Request.Context().Err())
}

// A headTap notes the head of the first HTTP/1 request on a connection, whose
// spelling and order the server would not keep.
type headTap struct {
	net.Conn
	notes  *notes
	ignore []string
	once   sync.Once
}

func (c *headTap) Write(p []byte) (int, error) {
	c.once.Do(func() {
		head, _, _ := strings.Cut(string(p), "\r\n\r\n")
		c.notes.add("wire: %q", slices.DeleteFunc(strings.Split(head, "\r\n"), func(line string) bool {
			name, _, _ := strings.Cut(line, ":")
			return slices.Contains(c.ignore, http.CanonicalHeaderKey(name))
		}))
	})
	return c.Conn.Write(p)
}
