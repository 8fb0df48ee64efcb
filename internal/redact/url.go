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
	if maskPath == nil {
		maskPath = Path
	}
	path := "/" + Mask // an opaque URL may hold anything, a query too
	if u.Opaque == "" {
		path = maskPath(u.EscapedPath())
	}
	return u.Scheme + "://" + u.Host + path + maskQuery(u.RawQuery)
}

func maskQuery(query string) string {
	if query == "" {
		return ""
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		pairs[i] = Mask
		if name, value, _ := strings.Cut(pair, "="); ShowsName(name, value) {
			pairs[i] = name + "=" + Mask
		}
	}
	return "?" + strings.Join(pairs, "&")
}
