// Package fakevendor runs stand-ins for vendor APIs on loopback, over real TLS
// sockets. A server follows a script of faults, and records which requests took
// effect. The replies imitate only what the SDKs need to parse.
package fakevendor

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// A Request is what a server received.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   string
	// Conn is the client's address: equal values mean a reused connection.
	Conn string
	// TookEffect says that the vendor acted on it: sent the SMS, charged the card.
	TookEffect bool
}

// A Server is one fake vendor. It is safe for concurrent use.
type Server struct {
	vendor Vendor
	http   *httptest.Server
	base   *http.Transport
	closed chan struct{}
	close  sync.Once

	mu       sync.Mutex
	script   []Step
	standing Step
	requests []*Request
	results  map[string]string // by idempotency key
	serial   int
}

// Start returns a healthy server, which the caller must close.
func Start(v Vendor) *Server {
	s := &Server{vendor: v, closed: make(chan struct{}), standing: OK, results: map[string]string{}}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0) // broken connections are the point
	s.http.StartTLS()

	s.base = s.http.Client().Transport.(*http.Transport).Clone()
	s.base.TLSClientConfig.ServerName = s.http.Certificate().DNSNames[0]
	s.base.MaxIdleConnsPerHost = 100
	s.base.DialContext = s.dial
	return s
}

// Base returns a RoundTripper that takes the vendor's real host names to this
// server, and refuses all others. It uses no proxy and looks up no name.
func (s *Server) Base() http.RoundTripper { return s.base }

func (s *Server) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasSuffix("."+address, "."+s.vendor.domain+":443") {
		return nil, fmt.Errorf("fakevendor: %s is not a host of %s", address, s.vendor.domain)
	}
	return new(net.Dialer).DialContext(ctx, network, s.http.Listener.Addr().String())
}

// Close stops the server, after which connections are refused. It may be called again.
func (s *Server) Close() {
	s.close.Do(func() {
		close(s.closed)
		s.base.CloseIdleConnections()
		s.http.Close()
	})
}

// Script queues steps for the next requests, one each.
func (s *Server) Script(steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, steps...)
}

// Always sets the step for requests that find the script empty. At first it is [OK].
func (s *Server) Always(step Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.standing = step
}

// Requests returns what has arrived, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := make([]Request, len(s.requests))
	for i, r := range s.requests {
		requests[i] = *r
	}
	return requests
}

// Effects returns the requests that took effect.
func (s *Server) Effects() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool { return !r.TookEffect })
}

// Forget drops the record of requests and idempotency keys.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
	clear(s.results)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // half a request is none
	}
	record := &Request{Method: r.Method, URL: r.URL, Header: r.Header, Body: string(body), Conn: r.RemoteAddr}
	s.admit(record)(&Exchange{server: s, record: record, w: w, gone: r.Context().Done()})
}

func (s *Server) admit(r *Request) Step {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, r)
	if len(s.script) == 0 {
		return s.standing
	}
	step := s.script[0]
	s.script = s.script[1:]
	return step
}

// process acts on r, unless its idempotency key is known, and returns the result.
func (s *Server) process(r *Request) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var key string
	if s.vendor.honoursKey != nil && s.vendor.honoursKey(r) {
		key = r.Header.Get("Idempotency-Key")
	}
	if result, known := s.results[key]; known {
		return result
	}
	r.TookEffect = true
	s.serial++
	result := fmt.Sprintf(s.vendor.result, s.serial)
	if key != "" {
		s.results[key] = result
	}
	return result
}
