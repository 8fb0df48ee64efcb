package httpx

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// KeyHeader is the usual name of an idempotency key.
const KeyHeader = "Idempotency-Key"

// KeyHeaders are the names that net/http takes for one.
var KeyHeaders = [...]string{KeyHeader, "X-Idempotency-Key"}

// HideKeys keeps net/http from taking req's idempotency keys as leave to resend
// it. net/http looks only for the canonical spelling; servers take any. The map
// that req had is not changed.
func HideKeys(req *http.Request) {
	for _, name := range KeyHeaders {
		if values, ok := req.Header[name]; ok {
			req.Header = maps.Clone(req.Header)
			delete(req.Header, name)
			lower := strings.ToLower(name)
			req.Header[lower] = slices.Concat(values, req.Header[lower])
		}
	}
}
