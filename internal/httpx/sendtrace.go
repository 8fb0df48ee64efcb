package httpx

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/scope"
)

const (
	// ErrDropped ends an attempt that net/http was about to send again by itself.
	ErrDropped = redact.Plain("http2: the server reset the request or left the connection, and may have acted on it")
	// ErrSlowConnect ends an attempt so that the next can dial afresh.
	ErrSlowConnect = redact.Plain("holdfast: no connection was made in time")
)

// cancelTime lets a cancellation reach a context that a wrapper of the base has derived,
// which may take another goroutine.
const cancelTime = 50 * time.Millisecond

// A Plan says what a SendTrace must do for its attempt.
type Plan struct {
	// Once says that the request must not take effect twice.
	Once bool
	// Light asks for the cheapest trace. It suits only the first attempt at a safe read,
	// where a wrong guess costs no more than a retry.
	Light bool
	// Resends is how many resends over HTTP/2 to allow. Negative is any number.
	Resends int8
}

// A SendTrace follows one attempt through net/http, however that is wrapped. It records how
// far the request got, and stops the resends that net/http would make unseen.
type SendTrace struct {
	*scope.Context                 // released to stop the request
	values         context.Context // the same context, with any values that its owner adds
	hooks          httptrace.ClientTrace
	pool           *Pool

	mu         sync.Mutex
	wait       connectWait
	conn       net.Conn // the latest
	plan       Plan
	composed   bool // its hooks were added to others, or watch for dials
	reused     bool // it had served before
	unanswered bool // a request has been written to it in HTTP/2
	over       bool
	stopped    error // why the attempt was stopped
}

type traceKey struct{}

func traceIn(ctx context.Context) *SendTrace {
	s, _ := ctx.Value(traceKey{}).(*SendTrace)
	return s
}

// outer returns the trace of an earlier stack, or nil.
func (s *SendTrace) outer() *SendTrace {
	if !s.composed {
		return nil
	}
	return traceIn(s.values)
}

// Follow makes s the context under which to send an attempt that began at the given age of
// its Root. values is c, or has been made by adding values to c. Call it before s is shared.
func (s *SendTrace) Follow(values context.Context, c *scope.Context, began time.Duration, pool *Pool, plan Plan) {
	crowded := pool.slow.Load()
	plan.Light = plan.Light && !crowded && !pool.cleartextHTTP2.Load()
	s.Context, s.values, s.plan, s.pool, s.wait.since = c, values, plan, pool, began
	// Each hook costs an allocation.
	s.hooks.GotConn = s.gotConn
	if !plan.Light {
		s.hooks.GetConn, s.hooks.WroteHeaderField, s.hooks.GotFirstResponseByte = s.getConn, s.wroteField, s.answered
	}
	if crowded {
		s.watchDials(&s.hooks)
	}
	if crowded || c.Value(hooksKey) != nil {
		s.composed, s.values = true, httptrace.WithClientTrace(values, &s.hooks)
	}
}

// Deadline implements context.Context.
func (s *SendTrace) Deadline() (time.Time, bool) { return s.values.Deadline() }

// Value implements context.Context.
func (s *SendTrace) Value(key any) any {
	switch key {
	case traceKey{}:
		return s
	case hooksKey:
		return &s.hooks
	default:
		return s.values.Value(key)
	}
}

func (s *SendTrace) gotConn(info httptrace.GotConnInfo) {
	s.mu.Lock()
	if s.over {
		s.mu.Unlock()
		return
	}
	stop := false
	if s.wait.connections == 0 {
		s.connected()
	} else if s.isResend(info.Conn) {
		if stop = s.plan.Resends == 0; s.plan.Resends > 0 {
			s.plan.Resends--
		}
	}
	if s.wait.connections++; stop {
		s.stopped = ErrDropped
	} else {
		s.conn, s.reused, s.unanswered = info.Conn, info.Reused, false
	}
	s.mu.Unlock()
	if stop {
		s.Release()
		time.Sleep(cancelTime)
	}
}

// isResend reports whether next is for a request that an HTTP/2 server has had and may have
// acted on. A wrapper's own request, for a token say, has an answer or goes to another server.
func (s *SendTrace) isResend(next net.Conn) bool {
	if s.conn == nil || next == nil {
		return s.unanswered
	}
	was, now := peerOf(s.conn), peerOf(next)
	// In HTTP/1 a resend only ever follows a reused connection.
	guessed := s.plan.Light && (was.protocol == "h2" || (!was.tls && !s.reused))
	return (s.unanswered || guessed) && was.name == now.name && was.port == now.port && !sameConn(s.conn, next)
}

func (s *SendTrace) wroteField(name string, _ []string) {
	if startsHTTP2Request(name) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unanswered = true
	}
}

func (s *SendTrace) answered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered = false
}

// End takes the base's result, and returns the attempt's.
func (s *SendTrace) End(resp *http.Response, err error) (*http.Response, error) {
	s.mu.Lock()
	s.over = true
	stopped := s.stopped
	if s.waiting() {
		s.noteWait()
	}
	s.mu.Unlock()
	if stopped != nil {
		Discard(resp)
		return nil, stopped
	}
	if err == nil && resp.ProtoMajor == 2 && resp.TLS == nil {
		raise(&s.pool.cleartextHTTP2)
	}
	return resp, err
}

// Once returns Plan.Once.
func (s *SendTrace) Once() bool { return s.plan.Once }

// Resent reports whether the request may have gone out on an earlier connection too.
func (s *SendTrace) Resent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wait.connections > 1
}

// NeverLeft reports whether the attempt that failed with err provably reached no
// server that would act on it.
func (s *SendTrace) NeverLeft(err error) bool {
	if unsent, known := engine.Delivery(err); known {
		return unsent
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wait.connections == 0 {
		return s.wait.asked || FailedToConnect(err) || (s.waiting() && ProxyRefused(err))
	}
	// These errors speak only for the last connection that net/http tried.
	return s.wait.connections == 1 && (closedWhileIdle(err) || turnedAway(err))
}

// A peer is the far end of a connection.
type peer struct {
	name, port, protocol string
	tls                  bool
}

func peerOf(conn net.Conn) (p peer) {
	if addr := conn.RemoteAddr(); addr != nil {
		_, p.port, _ = net.SplitHostPort(addr.String()) // only TCP has a port
	}
	if secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		state := secure.ConnectionState()
		p.name, p.protocol, p.tls = state.ServerName, state.NegotiatedProtocol, true
	}
	return p
}
