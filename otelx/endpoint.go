package otelx

import (
	"cmp"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"github.com/holdfast/holdfast/internal/call"
)

const (
	// The conventions name this variable, and these methods as the default.
	methodsEnv     = "OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"
	defaultMethods = "GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS,CONNECT,TRACE,QUERY"

	maxHostBytes = 260
)

func methodsFromEnv() []string {
	list := cmp.Or(strings.TrimSpace(os.Getenv(methodsEnv)), defaultMethods)
	return strings.Fields(strings.ReplaceAll(list, ",", " "))
}

// An endpoint is what a request is sent to, in the terms of the HTTP conventions.
type endpoint struct {
	guard    string // empty if the layer has none
	method   string // a known one, or other
	template string // the path of the route; empty if there is none
	address  string
	port     int
}

func endpointOf(attempt *call.Info, req *http.Request, knownMethods []string) endpoint {
	e := endpoint{guard: attempt.Guard, method: cmp.Or(req.Method, http.MethodGet), port: 443}
	if !slices.Contains(knownMethods, e.method) {
		e.method = other
	}
	if at := strings.Index(attempt.Route, "/"); at >= 0 {
		e.template = clean(strings.TrimSuffix(attempt.Route[at:], "{$}"))
	}
	// The host is a slice of the URL, which must not be kept: it may be large or secret.
	host := strings.Clone(req.URL.Host[:min(len(req.URL.Host), maxHostBytes)])
	u := url.URL{Host: strings.ToLower(host)}
	e.address = clean(u.Hostname())
	if stated := u.Port(); stated != "" {
		e.port, _ = strconv.Atoi(stated) // it is all digits
	} else if req.URL.Scheme == "http" {
		e.port = 80
	}
	return e
}

func (e endpoint) spanName() string {
	name := e.method
	if name == other {
		name = "HTTP"
	}
	if e.template != "" {
		name += " " + e.template
	}
	return name
}

func (e endpoint) attributes() []attribute.KeyValue {
	attrs := make([]attribute.KeyValue, 0, 8) // with room for those of the response
	attrs = append(attrs, semconv.HTTPRequestMethodKey.String(e.method), semconv.ServerAddress(e.address))
	if e.address != other {
		attrs = append(attrs, semconv.ServerPort(e.port))
	}
	if e.guard != "" {
		attrs = append(attrs, text(nameKey, e.guard))
	}
	if e.template != "" {
		attrs = append(attrs, semconv.URLTemplate(e.template))
	}
	return attrs
}

var protocolVersions = map[[2]int]string{{1, 0}: "1.0", {1, 1}: "1.1", {2, 0}: "2", {3, 0}: "3"}

// appendResponse adds what the first line of resp says. resp may be nil.
func appendResponse(attrs []attribute.KeyValue, resp *http.Response) []attribute.KeyValue {
	if resp == nil {
		return attrs
	}
	if version, ok := protocolVersions[[2]int{resp.ProtoMajor, resp.ProtoMinor}]; ok {
		attrs = append(attrs, semconv.NetworkProtocolVersion(version))
	}
	return append(attrs, semconv.HTTPResponseStatusCode(resp.StatusCode))
}
