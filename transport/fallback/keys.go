package fallback

import (
	"encoding/hex"
	"net/http"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/transport"
)

// withKeys gives second a hash of each idempotency key of first, so that the
// secondary can tell a caller's retry from a new write. It may change second.
func (f *failover) withKeys(second, first *http.Request) *http.Request {
	if isRead(first) {
		return second
	}
	hashed := false
	for _, name := range httpx.KeyHeaders {
		if key := httpx.HeaderValue(first.Header, name); key != "" && !listed(f.KeepHeaders, name) {
			// A key need be unique only at its own address, and many can share a secondary.
			sum := digestOf(host(first), pathOf(first.URL).Path, key)
			second.Header.Set(name, hex.EncodeToString(sum[:16]))
			hashed = true
		}
	}
	if !hashed || first.Method == http.MethodPut || first.Method == http.MethodDelete {
		return second
	}
	return f.once(second)
}

// once keeps a key, which the secondary may not honour, from licensing a resend.
func (f *failover) once(req *http.Request) *http.Request {
	req = req.WithContext(transport.ContextWithRepeat(req.Context(), false))
	if _, heedsContext := f.Transport.(*transport.Transport); heedsContext {
		return req
	}
	// net/http resends if it can get the body again and finds a key in its canonical spelling.
	req.GetBody = nil
	if !httpx.HasBody(req) {
		httpx.HideKeys(req)
	}
	return req
}
