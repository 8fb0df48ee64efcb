package presets

import (
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/redact"
)

var routeWords = sync.OnceValue(func() map[string]bool {
	words := make(map[string]bool)
	for _, routes := range [...]string{openRouterRoutes, resendRoutes, stripeRoutes, twilioRoutes} {
		for word := range strings.FieldsSeq(routes) {
			words[word] = true
		}
	}
	return words
})

// maskIdentifiers hides every segment of path but the words of known routes.
// Neither spelling nor position would do: users choose identifiers such as
// "alice", and SDKs paste them in unescaped, slashes and all.
func maskIdentifiers(path string) string {
	words := routeWords()
	var masked strings.Builder
	copied, at := 0, 0
	for segment := range strings.SplitSeq(path, "/") {
		if segment != "" && !words[strings.TrimSuffix(segment, ".json")] {
			if copied == 0 {
				masked.Grow(len(path) + len(redact.Mask))
			}
			masked.WriteString(path[copied:at])
			masked.WriteString(redact.Mask)
			copied = at + len(segment)
		}
		at += len(segment) + len("/")
	}
	if copied == 0 {
		return path
	}
	masked.WriteString(path[copied:])
	return masked.String()
}
