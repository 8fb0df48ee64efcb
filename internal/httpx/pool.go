package httpx

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	// badConnFailures in a row make the next request the last on a connection, which
	// may lead to the one bad backend behind a balancer.
	badConnFailures = 2
	maxFailingConns = 1024
)

// A Pool is what one layer has learnt of the connections below it.
type Pool struct {
	slow atomic.Bool // an attempt has waited long for a connection

	inUse    atomic.Bool // the maps are not empty
	mu       sync.Mutex
	failures map[net.Conn]int // in a row
	retire   map[string]bool  // hosts whose next request closes its connection
}

// RetireBadConn makes req close its connection, if one to its host keeps failing. The pool
// prefers the connection that was used last, so it is likely to be that one. Closing it
// ourselves could break other calls.
func (p *Pool) RetireBadConn(req *http.Request) {
	if !p.inUse.Load() || HeaderValue(req.Header, "Connection") != "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retire[req.URL.Host] {
		delete(p.retire, req.URL.Host)
		retireConnection(req)
	}
}

// Count notes whether req, which s followed, failed on its connection.
func (s *SendTrace) Count(req *http.Request, failed bool) {
	p := s.pool
	if !failed && !p.inUse.Load() {
		return
	}
	s.mu.Lock()
	conn := s.conn
	s.mu.Unlock()
	if !Same(conn, conn) {
		return // it cannot be a key
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures == nil || len(p.failures)+len(p.retire) >= maxFailingConns {
		p.failures, p.retire = map[net.Conn]int{}, map[string]bool{}
	}
	p.failures[conn]++
	if !failed || req.Close {
		delete(p.failures, conn)
	} else if p.failures[conn] >= badConnFailures {
		p.retire[req.URL.Host] = true
	}
	p.inUse.Store(len(p.failures)+len(p.retire) > 0)
}
