package fallback

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// maxAbsent bounds the context keys that an entry holds.
const maxAbsent = 32

// impersonalPackages put nothing in a context that says who is calling, apart from
// the tenant, which is in the key, and OpenTelemetry's baggage.
var impersonalPackages = []string{
	"github.com/holdfast/holdfast/internal/", "go.opentelemetry.io/", "internal/nettrace", "net/http/httptrace", "runtime/",
}

// An audit is the context that the tap passes down. It watches for signs that a
// layer below sent the request for a user whom its key does not name. One sign is
// a change to the request. The other is a value read from the context, which also
// shows what no request does, such as the choice of a client certificate.
type audit struct {
	context.Context
	cache    *lastGood
	owner    owner
	original digest // the key of the request that the tap passed down

	mu       sync.Mutex
	found    conditions
	personal bool // the answer must not be kept
}

// conditions say which callers may be given an answer, besides having its key.
type conditions struct {
	// audited is false if the request had a scope. Then there are no conditions.
	audited bool
	// absent are the context keys that were looked up and had no value. A caller
	// must have none either.
	absent []any
	// changedTo is the key of the request as it was sent, or zero if it was
	// not changed. Sign must make the same of a caller's request.
	changedTo digest
}

// see checks the request as one of the layers below sent it. req may be nil.
func (a *audit) see(req *http.Request) {
	if req == nil || req.URL == nil {
		return
	}
	sum := a.cache.fingerprintOf(req, a.owner).key
	if sum == a.original {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if earlier := a.found.changedTo; earlier != (digest{}) && earlier != sum {
		a.personal = true // Sign alone would have made one change
	}
	a.found.changedTo = sum
}

// Value implements context.Context.
func (a *audit) Value(key any) any {
	value := a.Context.Value(key)
	if impersonal(key, value) {
		return value
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case value != nil || !reflect.ValueOf(key).Comparable():
		a.personal = true
	case slices.Contains(a.found.absent, key):
	case len(a.found.absent) == maxAbsent:
		a.personal = true
	default:
		a.found.absent = append(a.found.absent, key)
	}
	return value
}

// result reports whether the answer may be kept, and on what conditions.
func (a *audit) result() (_ conditions, keep bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return conditions{true, slices.Clone(a.found.absent), a.found.changedTo}, !a.personal
}

// impersonal reports whether a context key is known not to say who is calling.
func impersonal(key, value any) bool {
	t := reflect.TypeOf(key)
	if _, isContext := value.(context.Context); t == reflect.TypeFor[*int]() && (isContext || value == nil) {
		return true // this is how package context finds a parent to cancel with
	}
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil {
		return true
	}
	return !strings.HasSuffix(t.PkgPath(), "/baggage") &&
		slices.ContainsFunc(impersonalPackages, func(prefix string) bool { return strings.HasPrefix(t.PkgPath(), prefix) })
}
