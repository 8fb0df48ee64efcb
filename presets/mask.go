package presets

import (
	"regexp"
	"strings"

	"github.com/holdfast/holdfast/internal/redact"
)

var (
	// A route is spelt in words; identifiers have digits, escapes or mixed-up case.
	routeWord    = regexp.MustCompile(`^([a-z]+([_-][a-z]+)*|([A-Z][a-z]+)+)(\.json)?$`)
	routeVersion = regexp.MustCompile(`^(v\d{1,2}|20\d\d-\d\d-\d\d)$`)
)

// maskIdentifiers hides every segment of path that is not plainly part of a route.
func maskIdentifiers(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if segment != "" && !routeWord.MatchString(segment) && (i > 2 || !routeVersion.MatchString(segment)) {
			segments[i] = redact.Mask
		}
	}
	return strings.Join(segments, "/")
}
