package redisstore

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/fleet"
)

// names makes the names of keys from a prefix. All of one guard's have the same
// hash tag, so that one script can reach them in a Cluster.
type names string

const version = ":v1:"

func (n names) channel() string { return string(n) + version + "changes" }

func (n names) guard(name string) string { return string(n) + version + "{" + escape(name) + "}:" }

const partFormat = "%x.%x"

func partName(p breaker.Part) string { return fmt.Sprintf(partFormat, p.Route, p.Credential) }

func parsePart(name string) (p breaker.Part, ok bool) {
	_, err := fmt.Sscanf(name, partFormat, &p.Route, &p.Credential)
	return p, err == nil
}

// parseSubject reads KEY or KEY:PART, as notices have them.
func parseSubject(text string) fleet.Subject {
	key, name, _ := strings.Cut(text, ":")
	p, _ := parsePart(name) // without one, it is the whole circuit
	return fleet.Subject{Key: unescape(key), Part: p}
}

// escape leaves no brace, colon, space or byte beyond ASCII in users' text.
func escape(text string) string { return url.QueryEscape(text) }

// unescape undoes escape. It returns other text as it is.
func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
