package redact

import "strings"

// ShowsName reports whether the name of a query parameter is safe to show. A
// token on its own can look like a name: one with no value, or with base64's
// padding for a value, or with punctuation that names do not have.
func ShowsName(name, value string) bool {
	return strings.Trim(value, "=") != "" && !strings.ContainsAny(name, ";?@/:+, ")
}
