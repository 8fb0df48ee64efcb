package redact

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

const (
	scheme = `[A-Za-z][A-Za-z0-9+.-]*://`
	quoted = `(?:[^"\\]|\\.)*"`
)

// addresses finds URLs. In each alternative, the one group is what to clean.
var addresses = regexp.MustCompile(
	// net/http and net/url quote these even when they are malformed or have no scheme.
	`\b(?:Get|Head|Post|Put|Patch|Delete|Options|parse|Location header) ("` + quoted + `):` +
		// What passes for a port or an escape may be a piece of a password.
		`|invalid (?:port|URL escape) ("` + quoted + `)` +
		`|("` + scheme + quoted + `)` +
		`|(` + scheme + `\S*[^\s.,:;)>'])`)

// Text returns text with each URL in it cleaned as by URL.
func Text(text string) string {
	var b strings.Builder
	copied := 0
	for _, match := range addresses.FindAllStringSubmatchIndex(text, -1) {
		for group := match[2:]; len(group) > 0; group = group[2:] {
			if start, end := group[0], group[1]; start >= 0 {
				b.WriteString(text[copied:start])
				b.WriteString(address(text[start:end]))
				copied = end
			}
		}
	}
	return b.String() + text[copied:]
}

// address cleans a URL that may be in quotes. One that cannot be read is masked whole.
func address(raw string) string {
	if raw[0] != '"' {
		return parsed(raw)
	}
	unquoted, _ := strconv.Unquote(raw) // empty if it fails
	return strconv.Quote(parsed(unquoted))
}

func parsed(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return Mask
	}
	// What passes for a host may hold parameters, or be userinfo that a slash, ? or # cut short.
	cutShort := !strings.Contains(u.Host, ".") && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
	if cutShort || strings.Contains(u.Host, "=") {
		return Mask
	}
	return URL(u, nil)
}
