package httpx

import (
	"net/http"
	"strings"
)

// HeaderValue is Header.Get for any of names, in a map whose keys may not be
// canonical. A blank value is none, as it is on the wire.
func HeaderValue(h http.Header, names ...string) string {
	for key, values := range h {
		for _, name := range names {
			if sameToken(key, name) && len(values) > 0 && strings.Trim(values[0], " \t") != "" {
				return values[0]
			}
		}
	}
	return ""
}

// sameToken compares ASCII words in any letter case.
func sameToken(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

// HasMediaType reports whether h's Content-Type is mediaType, whatever its parameters.
func HasMediaType(h http.Header, mediaType string) bool {
	values := h["Content-Type"]
	if len(values) == 0 {
		return false
	}
	name, _, _ := strings.Cut(values[0], ";")
	return sameToken(strings.TrimSpace(name), mediaType)
}

// IsStream reports whether resp is a stream of server-sent events.
func IsStream(resp *http.Response) bool { return HasMediaType(resp.Header, "text/event-stream") }
