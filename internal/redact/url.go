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
		// A pair with no value, or only base64 padding for one, may itself be a token.
		if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" && isName(name) {
			b = append(append(b, name...), '=')
		}
		b = append(b, Mask...)
	}
	return b
}

// isName reports whether s is spelt like a parameter's name, and not like a bare
// value that has an equals sign somewhere in it.
func isName(s string) bool {
	for i := range len(s) {
		switch s[i] {
		case ';', '?', '@', '/', ':', '+', ',', ' ':
			return false
		}
	}
	return true
}
