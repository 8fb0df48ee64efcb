package redact

import (
	"net/url"
	"strings"
)

// Mask stands in for what is hidden, as in the OpenTelemetry conventions.
const Mask = "REDACTED"

// URL returns u without its userinfo, query values and fragment. maskPath, if
// not nil, rewrites the escaped path.
func URL(u *url.URL, maskPath func(string) string) string {
	path := u.EscapedPath()
	if u.Opaque != "" {
		path = "/" + Mask // it may hold anything, a query too
	} else if maskPath != nil {
		path = maskPath(path)
	}
	var b strings.Builder
	b.Grow(len(u.Scheme) + len("://") + len(u.Host) + len(path))
	b.WriteString(u.Scheme)
	b.WriteString("://")
	b.WriteString(u.Host)
	b.WriteString(path)
	if u.RawQuery == "" {
		return b.String()
	}
	separator := "?"
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		b.WriteString(separator)
		separator = "&"
		// A pair with no value, or only base64 padding for one, may itself be a token.
		if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" && isName(name) {
			b.WriteString(name)
			b.WriteByte('=')
		}
		b.WriteString(Mask)
	}
	return b.String()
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
