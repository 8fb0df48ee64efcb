package httpx

import (
	"net/http"
	"strings"
)

// HeaderValue is Header.Get for any of names, in a map whose keys may not be
// canonical. A blank value is none, as it is on the wire.
func HeaderValue(h http.Header, names ...string) string {
	for key, values := range h {
		if indexOfField(names, key, values) >= 0 {
			return values[0]
		}
	}
	return ""
}

// HeaderValues sets found[i] to the HeaderValue for names[i], in one pass over h.
func HeaderValues(h http.Header, names, found []string) {
	for key, values := range h {
		if i := indexOfField(names, key, values); i >= 0 {
			found[i] = values[0]
		}
	}
}

// indexOfField returns which of names a header field has, or -1 if it has none or is blank.
func indexOfField(names []string, key string, values []string) int {
	for i, name := range names {
		if SameToken(key, name) && len(values) > 0 && strings.Trim(values[0], " \t") != "" {
			return i
		}
	}
	return -1
}

// SameToken compares ASCII words in any letter case.
func SameToken(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

// HasMediaType reports whether h's Content-Type is want, whatever its parameters.
func HasMediaType(h http.Header, want string) bool {
	name, _ := mediaType(h)
	return SameToken(name, want)
}

func mediaType(h http.Header) (name, parameters string) {
	name, parameters, _ = strings.Cut(h.Get("Content-Type"), ";")
	return strings.TrimSpace(name), parameters
}
