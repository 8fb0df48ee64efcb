package httpx

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/redact"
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
	// Resends is how many resends over HTTP/2 to allow. Negative is any number.
	Resends int8
}

// A SendTrace follows one attempt through net/http, however that is wrapped. It records how
// far the request got, and stops the resends that net/http would make unseen.
type SendTrace struct {
	context.Context
	attempt Stopper
	outer   *SendTrace // of a transport further up; may be nil
	hooks   httptrace.ClientTrace
	pool    *Pool

	mu         sync.Mutex
	wait       connectWait
	conn       net.Conn // the latest
	plan       Plan
	unanswered bool  // a request has been written to it in HTTP/2
	heard      bool  // some request has had an answer
	reached    bool  // a request that no trace further down was following has had a connection
	inner      int32 // such traces that are following one now
	over       bool
	stopped    error // why the attempt was stopped
}

// A Stopper is the context of an attempt that a SendTrace may have to stop.
type Stopper interface {
	context.Context
	Cancel()
	Age() time.Duration
}

type traceKey struct{}

func traceIn(ctx context.Context) *SendTrace {
	s, _ := ctx.Value(traceKey{}).(*SendTrace)
	return s
}

// Follow returns the context under which to send attempt. The attempt's timer may be running already.
func (s *SendTrace) Follow(attempt Stopper, pool *Pool, plan Plan) context.Context {
	s.mu.Lock()
	s.Context, s.attempt, s.outer, s.plan, s.pool = attempt, attempt, traceIn(attempt), plan, pool
	s.mu.Unlock()
	s.hooks.GetConn, s.hooks.GotConn = s.getConn, s.gotConn
	s.hooks.WroteHeaderField, s.hooks.GotFirstResponseByte = s.wroteField, s.gotAnswer
	s.outer.countInner(1)
	if pool.slow.Load() {
		s.watchDials(&s.hooks)
	}
	return httptrace.WithClientTrace(s, &s.hooks)
}

// Value implements context.Context.
func (s *SendTrace) Value(key any) any {
	if key == (traceKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// PassOn has s stop following, because a later layer has a trace of its own.
func (s *SendTrace) PassOn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.over = true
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
		stop = s.plan.Resends == 0
		if s.plan.Resends > 0 {
			s.plan.Resends--
		}
	}
	s.wait.connections++
	s.reached = s.reached || s.inner == 0
	if stop {
		s.stopped = ErrDropped
	} else {
		s.conn, s.unanswered = info.Conn, false
	}
	s.mu.Unlock()
	if stop {
		s.attempt.Cancel()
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
	return s.unanswered && was == now && !Same(s.conn, next)
}

func (s *SendTrace) wroteField(name string, _ []string) {
	if startsHTTP2Request(name) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unanswered = true
	}
}

func (s *SendTrace) gotAnswer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered, s.heard = false, true
}

// turnedAway notes that the request was declined unread, so that sending it again is no resend.
func (s *SendTrace) turnedAway() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered = false
}

// Heard reports whether a server has answered. If the attempt failed all the same, the base
// has sent a further request, as when it follows a redirect.
func (s *SendTrace) Heard() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard
}

// checkpoint returns a function that has s forget the connections since now, for a request that was
// declined unread.
func (s *SendTrace) checkpoint() (undo func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.reached
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reached = was
	}
}

// countInner counts the traces below s, which may be nil.
func (s *SendTrace) countInner(n int32) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inner += n
	}
}

// End takes the base's result, and returns the attempt's.
func (s *SendTrace) End(resp *http.Response, err error) (*http.Response, error) {
	s.outer.countInner(-1)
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
	return resp, err
}

// Resent reports whether the request may have gone out on an earlier connection too.
func (s *SendTrace) Resent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wait.connections > 1
}

// NeverLeft reports whether the attempt that failed with err provably reached no
// server that would act on it.
func (s *SendTrace) NeverLeft(err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if unsent, known := call.Delivery(err); known {
		return unsent && !s.reached // or else err may be that of some later request
	}
	if s.wait.connections == 0 {
		return s.wait.asked || FailedToConnect(err)
	}
	// These errors speak only for the last connection that net/http tried.
	return s.wait.connections == 1 && (closedWhileIdle(err) || TurnedAway(err))
}

// A peer is the far end of a connection.
type peer struct{ name, port string }

func peerOf(conn net.Conn) (p peer) {
	if addr := conn.RemoteAddr(); addr != nil {
		_, p.port, _ = net.SplitHostPort(addr.String()) // only TCP has a port
	}
	if secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		p.name = secure.ConnectionState().ServerName
	}
	return p
}
