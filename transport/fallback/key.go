package fallback

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/call"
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

// usualBytes holds the parts of most requests, so that hashing them allocates nothing.
const usualBytes = 1024

func digestOf(parts ...string) digest {
	return sha256.Sum256(appendParts(make([]byte, 0, usualBytes), parts...))
}

// appendParts adds each part after its length, so that no two lists give the same bytes.
func appendParts(data []byte, parts ...string) []byte {
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	return data
}

// fingerprint hashes a request's URL, and its headers apart from those in any of the lists.
func fingerprint(req *http.Request, ignored ...[]string) digest {
	u := req.URL
	data := appendParts(make([]byte, 0, usualBytes), u.Scheme, u.User.String(), u.Host, cmp.Or(req.Host, u.Host), u.RequestURI())
	return sha256.Sum256(appendFields(data, req.Header, func(name string) bool {
		return !slices.ContainsFunc(ignored, func(list []string) bool { return listed(list, name) })
	}))
}

// appendFields adds the wanted names of a header or a query in order, each before its value.
func appendFields(data []byte, fields map[string][]string, wanted func(name string) bool) []byte {
	names := make([]string, 0, 32)
	for name := range fields {
		if wanted(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range fields[name] {
			if strings.EqualFold(name, "Baggage") { // OpenTelemetry writes its members in random order
				value = strings.Join(slices.Sorted(strings.SplitSeq(value, ",")), ",")
			}
			data = appendParts(data, name, value)
		}
	}
	return data
}

// An owner is who a request is for, as far as its URL and headers do not say so.
type owner struct{ tenant, scope string }

func (l *lastGood) ownerOf(req *http.Request) owner {
	o := owner{tenant: call.OverridesIn(req.Context()).Tenant}
	if l.scope != nil {
		o.scope = l.scope(req)
	}
	return o
}

// key is the same for two GETs only if they ask the same thing for the same user. It takes
// the fingerprint of one.
func (o owner) key(request digest) digest {
	return digestOf("request", string(request[:]), o.tenant, o.scope)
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
