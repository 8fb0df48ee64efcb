package conformance

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Protocol is a version of HTTP.
type Protocol string

// The protocols that the suite covers.
const (
	HTTP1 Protocol = "h1"
	HTTP2 Protocol = "h2"
)

// EachProtocol runs f as a subtest for each protocol.
func EachProtocol(t *testing.T, f func(*testing.T, Protocol)) {
	t.Helper()
	for _, p := range []Protocol{HTTP1, HTTP2} {
		t.Run(string(p), func(t *testing.T) { f(t, p) })
	}
}

// A Server is an HTTP server that lasts until its test ends.
type Server struct {
	URL string
	// Base is a bare transport that reaches the server.
	Base *http.Transport
	// Requests and Connections count those that have arrived.
	Requests, Connections atomic.Int64
}

// A Handler answers a server's nth request, counted from 1.
type Handler func(n int, w http.ResponseWriter, r *http.Request)

func (s *Server) configure(server *http.Server, h Handler) {
	server.ErrorLog = log.New(io.Discard, "", 0)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h(int(s.Requests.Add(1)), w, r) })
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.Connections.Add(1)
		}
	}
}

// Serve starts a server on a loopback socket, with TLS for HTTP/2.
func Serve(t *testing.T, p Protocol, h Handler) *Server {
	s, server := new(Server), httptest.NewUnstartedServer(nil)
	s.configure(server.Config, h)
	if server.EnableHTTP2 = p == HTTP2; server.EnableHTTP2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	s.URL = server.URL
	s.Base, _ = server.Client().Transport.(*http.Transport)
	s.Base.ExpectContinueTimeout = time.Minute
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return s
}

// ServeInMemory is Serve for a synctest bubble, whose clock a socket would stop.
// Its Base reaches it under any host name.
func ServeInMemory(t *testing.T, p Protocol, h Handler) *Server {
	listener := &pipeListener{conns: make(chan net.Conn), done: make(chan struct{})}
	s := &Server{URL: "http://vendor.test", Base: &http.Transport{DialContext: listener.dial, Protocols: cleartext(p)}}
	server := &http.Server{Protocols: cleartext(p)} //nolint:gosec // it has no peer but its test
	s.configure(server, h)
	go server.Serve(listener) //nolint:errcheck // it always fails, when it is closed
	t.Cleanup(func() {
		_ = server.Close()    // the test has its result
		time.Sleep(time.Hour) // handlers and lingering connections end
	})
	return s
}

func cleartext(p Protocol) *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(p == HTTP1)
	protocols.SetUnencryptedHTTP2(p == HTTP2)
	return &protocols
}

type pipeListener struct {
	conns chan net.Conn
	done  chan struct{}
	once  sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.done) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }

// Answer writes a status and a body.
func Answer(w http.ResponseWriter, status int, body string) {
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // the client's side of the test notices
}

// Flush sends text, and all that went before it, at once.
func Flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)            // the client's side of the test notices
	_ = http.NewResponseController(w).Flush() // likewise
}

// Stall reads the request, and holds it until the client gives up.
func Stall(r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // an HTTP/1 server notices no hang-up before this
	<-r.Context().Done()
}

// Cut breaks the connection, or in HTTP/2 the stream.
func Cut() { panic(http.ErrAbortHandler) }
