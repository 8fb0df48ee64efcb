package transport

import (
	"io"
	"net/http"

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
		return x.rules.Repeatable(x.keyed)
	}
	method := x.original.Method
	return isRead(method) || method == http.MethodPut || method == http.MethodDelete ||
		httpx.HeaderValue(x.keyed.Header, httpx.KeyHeaders[:]...) != ""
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
	// This way GetBody stays, for requests that an HTTP/2 server turned away unread.
	httpx.HideKeys(req)
}

// emptyBody is empty in a way that net/http cannot see without reading it.
type emptyBody struct{}

func (emptyBody) Read([]byte) (int, error) { return 0, io.EOF }
func (emptyBody) Close() error             { return nil }
