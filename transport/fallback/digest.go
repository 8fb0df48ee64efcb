package fallback

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/httpx"
)

// perCallHeaders are left out of a request's key. Any other could be a credential.
var perCallHeaders = []string{
	"Traceparent", "Tracestate", "Baggage", "Sentry-Trace", "Uber-Trace-Id", "X-Amzn-Trace-Id", "X-Cloud-Trace-Context",
	"B3", "X-B3-Traceid", "X-B3-Spanid", "X-B3-Parentspanid", "X-B3-Sampled", "X-B3-Flags",
	"X-Datadog-Trace-Id", "X-Datadog-Parent-Id", "X-Datadog-Sampling-Priority", "X-Datadog-Tags",
	"Request-Id", "X-Request-Id", "X-Correlation-Id", "X-Client-Request-Id", "Idempotency-Key", "X-Idempotency-Key",
	"X-Stainless-Retry-Count", "X-Stripe-Client-Telemetry",
}

// A digest stands for parts of a request, which may be secret.
type digest [sha256.Size]byte

func digestOf(parts ...string) digest {
	var data []byte
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	return sha256.Sum256(data)
}

// requestKey is the same for two GETs only if they ask the same thing in the same name.
func requestKey(req *http.Request, ignored []string) digest {
	u := req.URL
	parts := []string{u.Scheme, u.User.String(), u.Host, cmp.Or(req.Host, u.Host), u.RequestURI()}
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if !listed(ignored, name) {
			for _, value := range req.Header[name] {
				parts = append(parts, name, value)
			}
		}
	}
	return digestOf(parts...)
}

// The groups of responses that an answer to req can put in doubt.

func samePath(req *http.Request) digest { return digestOf("path", host(req), pathOf(req.URL).Path) }

func sameURL(req *http.Request) digest { return digestOf("url", host(req), req.URL.RequestURI()) }

// sameAuthorization also groups all that have none, since their key could be anywhere.
func sameAuthorization(req *http.Request) digest {
	return digestOf("authorization", host(req), httpx.HeaderValue(req.Header, "Authorization"))
}

func host(req *http.Request) string { return strings.ToLower(req.URL.Hostname()) }

// pathOf returns u, or its Opaque parsed, since net/http sends that in place of
// the path. One that is no path gives an empty URL.
func pathOf(u *url.URL) *url.URL {
	if u.Opaque == "" {
		return u
	}
	parsed, err := url.Parse(u.Opaque)
	if err != nil || !strings.HasPrefix(u.Opaque, "/") || strings.ContainsAny(u.Opaque, "?#") {
		return new(url.URL)
	}
	return parsed
}
