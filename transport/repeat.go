package transport

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// isRead reports whether method is one that HTTP defines as having no effect.
func isRead(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	default:
		return false
	}
}

// mayRepeat reports whether the request may take effect twice.
func (x *exchange) mayRepeat() bool {
	if said := x.call.Overrides.Repeat; said != engine.RepeatByRules {
		return said == engine.RepeatSafe
	}
	if x.rules.Repeatable != nil {
		x.first = *x.original
		x.first.Header = x.header
		return x.rules.Repeatable(&x.first)
	}
	method := x.original.Method
	return isRead(method) || method == http.MethodPut || method == http.MethodDelete ||
		httpx.HeaderValue(x.header, keyHeader) != "" || httpx.HeaderValue(x.header, altKeyHeader) != ""
}

// harmless reports whether it is of no consequence that the request was sent.
func (x *exchange) harmless() bool { return x.repeatable && isRead(x.original.Method) }

// forbidReplay changes req so that net/http will not resend it when a reused
// connection breaks. It does that to reads, and to anything with an idempotency
// key, provided that it can get the body again.
func forbidReplay(req *http.Request) {
	if isRead(req.Method) {
		req.GetBody = nil
		if !httpx.HasBody(req) && req.ContentLength == 0 {
			req.Body = emptyBody{}
		}
		return
	}
	// net/http looks only for the canonical spelling; servers take any. This way
	// GetBody stays, for requests that an HTTP/2 server turned away unread.
	for _, name := range [...]string{keyHeader, altKeyHeader} {
		if values, ok := req.Header[name]; ok {
			req.Header = maps.Clone(req.Header)
			delete(req.Header, name)
			req.Header[strings.ToLower(name)] = values
		}
	}
}

// emptyBody is empty in a way that net/http cannot see without reading it.
type emptyBody struct{}

func (emptyBody) Read([]byte) (int, error) { return 0, io.EOF }
func (emptyBody) Close() error             { return nil }

// A journey records how far net/http got with an attempt. Its error alone cannot
// tell: a failed dial may follow a first send on a connection that broke.
type journey struct {
	trace            httptrace.ClientTrace
	asked, connected atomic.Bool
}

func followJourney(ctx context.Context) (context.Context, *journey) {
	j := new(journey)
	j.trace.GetConn = func(string) { j.asked.Store(true) }
	j.trace.GotConn = func(httptrace.GotConnInfo) { j.connected.Store(true) }
	return httptrace.WithClientTrace(ctx, &j.trace), j
}

// neverLeft reports whether the attempt that failed with err provably reached no
// server. j is nil if the attempt was not followed.
func (j *journey) neverLeft(err error) bool {
	if unsent, known := engine.Delivery(err); known {
		return unsent
	}
	if j != nil && j.connected.Load() {
		return false
	}
	return (j != nil && j.asked.Load()) || httpx.FailedToConnect(err)
}
