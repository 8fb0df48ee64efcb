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

	"github.com/holdfast/holdfast/internal/engine"
)

// perCallHeaders differ on each call and are known not to say who is calling.
// Every other header counts as part of a request. That includes Baggage,
// X-Amzn-Trace-Id and X-Datadog-Tags, where programs put fields of their own.
var perCallHeaders = []string{
	"Traceparent", "Tracestate", "Sentry-Trace", "Uber-Trace-Id", "X-Cloud-Trace-Context",
	"B3", "X-B3-Traceid", "X-B3-Spanid", "X-B3-Parentspanid", "X-B3-Sampled", "X-B3-Flags",
	"X-Datadog-Trace-Id", "X-Datadog-Parent-Id", "X-Datadog-Sampling-Priority",
	"Request-Id", "X-Request-Id", "X-Correlation-Id", "X-Client-Request-Id", "Idempotency-Key", "X-Idempotency-Key",
	"X-Stainless-Retry-Count", "X-Stripe-Client-Telemetry",
}

// A digest is a hash of parts of a request, kept in their place because they may be secret.
type digest [sha256.Size]byte

func digestOf(parts ...string) digest {
	var data []byte
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	return sha256.Sum256(data)
}

// fingerprint hashes a request's URL, and its headers apart from the ignored ones.
func fingerprint(req *http.Request, ignored []string) digest {
	u := req.URL
	parts := []string{u.Scheme, u.User.String(), u.Host, cmp.Or(req.Host, u.Host), u.RequestURI()}
	return digestOf(append(parts, pairs(req.Header, func(name string) bool { return !listed(ignored, name) })...)...)
}

// pairs lists the wanted names of a header or a query in order, each before its value.
func pairs(fields map[string][]string, wanted func(name string) bool) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !wanted(name) {
			continue
		}
		for _, value := range fields[name] {
			if strings.EqualFold(name, "Baggage") { // OpenTelemetry writes its members in random order
				value = strings.Join(slices.Sorted(strings.SplitSeq(value, ",")), ",")
			}
			list = append(list, name, value)
		}
	}
	return list
}

// An owner is who a request is for, as far as its URL and headers do not say so.
type owner struct{ tenant, scope string }

func (l *lastGood) ownerOf(req *http.Request) owner {
	o := owner{tenant: engine.OverridesIn(req.Context()).Tenant}
	if l.scope != nil {
		o.scope = l.scope(req)
	}
	return o
}

// key is the same for two GETs only if they ask the same thing for the same user.
func (l *lastGood) key(req *http.Request, o owner) digest {
	sum := fingerprint(req, l.ignored)
	return digestOf("request", string(sum[:]), o.tenant, o.scope)
}

func host(req *http.Request) string { return strings.ToLower(req.URL.Hostname()) }

// pathOf returns the URL that holds u's path. That is u, unless u.Opaque is set,
// which net/http sends instead. An Opaque that is not a path gives an empty URL.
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
