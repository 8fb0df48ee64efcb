package otelx

import (
	"cmp"
	"net/http"
	"os"
	"slices"
	"strings"
)

// The conventions name this variable, and these methods as the default.
const (
	methodsEnv     = "OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"
	defaultMethods = "GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS,CONNECT,TRACE,QUERY"
)

// WithKnownMethods replaces the list of HTTP methods that spans and metrics name.
// Any other is recorded as _OTHER. Letter case matters. Without this option the list
// is that of OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS, with commas between, or else
// the ten standard methods.
func WithKnownMethods(methods ...string) Option {
	known := append(knownMethods{}, methods...)
	return func(c *config) { c.methods = known }
}

type knownMethods []string

func methodsFromEnv() knownMethods {
	list := cmp.Or(strings.TrimSpace(os.Getenv(methodsEnv)), defaultMethods)
	return strings.Fields(strings.ReplaceAll(list, ",", " "))
}

// name returns the value of http.request.method for a request's method.
func (known knownMethods) name(method string) string {
	if i := slices.Index(known, cmp.Or(method, http.MethodGet)); i >= 0 {
		return known[i]
	}
	return other
}
