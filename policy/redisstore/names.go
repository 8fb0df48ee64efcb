package redisstore

import "net/url"

// names makes the names of keys from a prefix. All of one guard's have the same
// hash tag, so that one script can reach them in a Cluster.
type names string

const version = ":v1:"

func (n names) channel() string { return string(n) + version + "changes" }

func (n names) guard(name string) string { return string(n) + version + "{" + escape(name) + "}:" }

// escape leaves no brace, colon, space or byte beyond ASCII in users' text.
func escape(text string) string { return url.QueryEscape(text) }

// unescape undoes escape. It returns other text as it is.
func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
