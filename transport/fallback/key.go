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

var (
	// versionHeaders have no bearing on the body of a 200.
	versionHeaders  = slices.Concat(conditionHeaders, []string{"Cache-Control", "If-Modified-Since", "If-Range", "Range"})
	credentialWords = []string{"auth", "cookie", "key", "passw", "secret", "session", "token"}
)

// usualBytes hold most requests' URL and headers, so that hashing them needs only the stack.
const usualBytes = 512

// A digest is a hash of parts of a request, kept in their place because they may be secret.
type digest [sha256.Size]byte

// appendParts adds each part after its length, so that no two lists give the same bytes.
func appendParts(data []byte, parts ...string) []byte {
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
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

// A fingerprint says what one user's GET asks for, each field more exactly than the one before.
type fingerprint struct {
	resource digest // the URL, in any format or language
	topic    digest // one format of it, in any version
	key      digest // the very same request
}

func (l *lastGood) fingerprintOf(req *http.Request, o owner) (f fingerprint) {
	u := req.URL
	data := appendParts(make([]byte, 0, usualBytes), o.tenant, o.scope, u.Scheme, u.User.String(), u.Host, cmp.Or(req.Host, u.Host), u.RequestURI())
	var formats, versions []byte
	for _, name := range sortedNames(req.Header) {
		switch values := req.Header[name]; {
		case listed(l.ignored, name):
		case listed(contentHeaders, name):
			formats = appendField(formats, name, values)
		case listed(versionHeaders, name):
			versions = appendField(versions, name, values)
		default:
			data = appendField(data, name, values)
		}
	}
	f.resource = sha256.Sum256(data)
	f.topic = sha256.Sum256(append(f.resource[:], formats...))
	f.key = sha256.Sum256(append(f.topic[:], versions...))
	return f
}

// samePath groups every user's responses for req's path, with any query.
func samePath(req *http.Request) digest {
	return sha256.Sum256(appendParts(make([]byte, 0, usualBytes), "path", host(req), pathOf(req.URL).Path))
}

// sameCredentials groups the responses that req's host gave to req's credentials. If nothing
// shows whose request it is, the group is that of its resource.
func (l *lastGood) sameCredentials(req *http.Request, o owner, f fingerprint) digest {
	found := l.appendCredentials(make([]byte, 0, usualBytes), req.Header)
	if len(found) == 0 {
		// The query comes second, because names such as page_token match too.
		found = l.appendCredentials(found, req.URL.Query())
	}
	if len(found) == 0 && req.URL.User == nil && o == (owner{}) && !l.signsBelowTap() {
		return f.resource
	}
	return sha256.Sum256(appendParts(found, "credentials", host(req), req.URL.User.String(), o.tenant, o.scope))
}

// appendCredentials adds the fields that usually hold one. They only decide what a 401 forgets,
// never who may share a response.
func (l *lastGood) appendCredentials(data []byte, fields map[string][]string) []byte {
	for _, name := range sortedNames(fields) {
		lower := strings.ToLower(name)
		if slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(lower, word) }) && !listed(l.ignored, name) {
			data = appendField(data, name, fields[name])
		}
	}
	return data
}

func sortedNames(fields map[string][]string) []string {
	names := make([]string, 0, len(fields))
	for name := range fields {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func appendField(data []byte, name string, values []string) []byte {
	for _, value := range values {
		if strings.EqualFold(name, "Baggage") { // OpenTelemetry writes its members in random order
			value = strings.Join(slices.Sorted(strings.SplitSeq(value, ",")), ",")
		}
		data = appendParts(data, name, value)
	}
	return data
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
