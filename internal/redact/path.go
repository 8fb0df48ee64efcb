package redact

import (
	"strings"
	"sync"
)

var routeWords = sync.OnceValue(func() map[string]bool {
	words := make(map[string]bool)
	for _, routes := range [...]string{commonRoutes, openRouterRoutes, resendRoutes, stripeRoutes, twilioRoutes} {
		for word := range strings.FieldsSeq(routes) {
			words[word] = true
		}
	}
	return words
})

// Path masks every segment of an escaped path that is not a known API word. It
// goes by a list because neither spelling nor position marks a secret: a password
// can be all lower-case letters, and SDKs paste in identifiers that hold slashes.
func Path(escapedPath string) string {
	var room [pathRoom]byte
	if masked := appendPath(room[:0], escapedPath); string(masked) != escapedPath {
		return string(masked)
	}
	return escapedPath
}

// pathRoom is enough for most URLs to be built on the stack.
const pathRoom = 256

func appendPath(b []byte, path string) []byte {
	words := routeWords()
	for {
		segment, rest, more := strings.Cut(path, "/")
		if segment != "" && !words[strings.TrimSuffix(segment, ".json")] {
			segment = Mask
		}
		if b = append(b, segment...); !more {
			return b
		}
		b, path = append(b, '/'), rest
	}
}
