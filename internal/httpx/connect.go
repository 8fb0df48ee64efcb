package httpx

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// slowConnect is the wait for a connection after which a Pool's attempts watch for dials.
const slowConnect = 100 * time.Millisecond

// A connectWait is an attempt's wait for its first connection. Until a dial begins it is
// queued in our own pool, which is not the vendor's doing. The SendTrace's lock guards it.
type connectWait struct {
	since       time.Duration // the attempt's age
	queued      time.Duration // once the time in the pool is over
	connections int32         // that it has been given
	asked       bool          // net/http has been asked for a connection
	watching    bool          // a dial would be noticed
	dialing     bool          // one has begun, or the pool has no limit
}

// waiting reports whether the attempt needs a connection.
func (s *SendTrace) waiting() bool { return s.wait.connections == 0 && s.wait.asked }

func (s *SendTrace) waited() time.Duration { return s.attempt.Age() - s.wait.since }

func (s *SendTrace) getConn(string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.wait.asked && !s.over {
		s.wait.asked, s.wait.since = true, s.attempt.Age()
	}
}

// enterBase notes that req is about to reach an *http.Transport, and returns the request to send.
func (s *SendTrace) enterBase(req *http.Request, limitedPool bool) *http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !limitedPool {
		s.wait.dialing = true
	}
	if !limitedPool || s.wait.watching {
		return req
	}
	hooks := new(httptrace.ClientTrace)
	s.watchDials(hooks)
	return req.WithContext(httptrace.WithClientTrace(req.Context(), hooks))
}

func (s *SendTrace) watchDials(hooks *httptrace.ClientTrace) {
	s.wait.watching = true
	hooks.DNSStart = func(httptrace.DNSStartInfo) { s.dialBegan() }
	hooks.ConnectStart = func(string, string) { s.dialBegan() }
}

func (s *SendTrace) dialBegan() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting() && !s.wait.dialing {
		s.wait.dialing, s.wait.queued = true, s.waited()
	}
}

// connected ends the wait.
func (s *SendTrace) connected() {
	took := s.noteWait()
	if !s.wait.dialing && (s.wait.watching || took >= slowConnect) {
		s.wait.queued = took
	}
}

// noteWait has later attempts watch for dials, if this one's wait was long and unexplained.
func (s *SendTrace) noteWait() (took time.Duration) {
	if s.wait.dialing {
		return 0
	}
	took = s.waited()
	if took >= slowConnect {
		s.pool.slow.Store(true)
	}
	return took
}

// Queued implements stage.Owner. A wait that may have been for a dial counts too.
func (s *SendTrace) Queued() (took time.Duration, still bool) {
	s.mu.Lock()
	took, still = s.wait.queued, s.waiting() && !s.wait.dialing
	if still {
		took = s.waited()
	}
	s.mu.Unlock()
	return took, still
}

// StopConnecting ends the attempt if it has spent limit on a dial. Otherwise it returns when to
// ask again, or zero if there is no need. net/http goes on with the dial, for the next to use.
func (s *SendTrace) StopConnecting(limit time.Duration) (again time.Duration) {
	s.mu.Lock()
	left := limit
	if s.waiting() {
		left -= s.waited() - s.wait.queued
	}
	switch {
	case s.over || s.wait.connections > 0:
	case !s.waiting() || (s.wait.watching && !s.wait.dialing):
		again = limit
	case left > 0:
		again = left
	default:
		s.stopped = ErrSlowConnect
		defer s.attempt.Cancel()
	}
	s.mu.Unlock()
	return again
}

// An Untraced context hides traces from a hook, so that requests which the hook makes
// are not taken for the attempt's.
type Untraced struct {
	context.Context
	over atomic.Bool
}

// Value implements context.Context.
func (u *Untraced) Value(key any) any {
	value := u.Context.Value(key)
	switch value.(type) {
	case *SendTrace, *httptrace.ClientTrace:
		if !u.over.Load() {
			return nil
		}
	}
	return value
}

// End shows the traces again, in case the hook has given its request a context made from u.
func (u *Untraced) End() { u.over.Store(true) }
