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
	var masked strings.Builder
	copied, start := 0, 0
	for segment := range strings.SplitSeq(escapedPath, "/") {
		if segment != "" && !routeWords()[strings.TrimSuffix(segment, ".json")] {
			masked.WriteString(escapedPath[copied:start] + Mask)
			copied = start + len(segment)
		}
		start += len(segment) + 1
	}
	return masked.String() + escapedPath[copied:]
}
