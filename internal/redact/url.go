package redact

import (
	"net/url"
	"strings"
)

// Mask stands in for what is hidden, as in the OpenTelemetry conventions.
const Mask = "REDACTED"

// URL returns u without its userinfo, query values and fragment. maskPath rewrites
// the escaped path; nil means Path.
func URL(u *url.URL, maskPath func(string) string) string {
	var room [pathRoom]byte
	b := append(append(append(room[:0], u.Scheme...), "://"...), u.Host...)
	switch {
	case u.Opaque != "":
		b = append(b, "/"+Mask...) // it may hold anything, a query too
	case maskPath != nil:
		b = append(b, maskPath(u.EscapedPath())...)
	default:
		b = appendPath(b, u.EscapedPath())
	}
	return string(appendQuery(b, u.RawQuery))
}

func appendQuery(b []byte, query string) []byte {
	if query == "" {
		return b
	}
	separator := byte('?')
	for pair := range strings.SplitSeq(query, "&") {
		b, separator = append(b, separator), '&'
		if name, value, _ := strings.Cut(pair, "="); ShowsName(name, value) {
			b = append(append(b, name...), '=')
		}
		b = append(b, Mask...)
	}
	return b
}
