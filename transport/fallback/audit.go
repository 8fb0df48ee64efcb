package fallback

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

// maxAbsent bounds the context keys that an entry holds.
const maxAbsent = 32

// impersonalPackages keep nothing in a context that says who is calling.
var impersonalPackages = []string{
	"github.com/holdfast/holdfast/internal/", "go.opentelemetry.io/", "internal/", "net/", "runtime/",
}

// An audit is the context of an attempt in the base. It looks for signs that the
// base sent it in a name that the request's key does not cover: a change to the
// request, or a value taken from the caller's context. The second also gives away
// what leaves no mark on the request, such as the choice of a client certificate.
type audit struct {
	scope.Relay
	key     digest
	ignored []string

	mu       sync.Mutex
	personal bool
	absent   []any // the keys that the base asked for in vain
}

func newAudit(ctx context.Context, key digest, ignored []string) *audit {
	a := &audit{key: key, ignored: ignored}
	a.Relay = scope.NewRelay(httpx.WithWitness(ctx, a.see), ctx)
	return a
}

// see checks one form of the request. It may be nil.
func (a *audit) see(req *http.Request) {
	if req != nil && req.URL != nil && requestKey(req, a.ignored) != a.key {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.personal = true
	}
}

// Value implements context.Context.
func (a *audit) Value(key any) any {
	value := a.Context.Value(key)
	if impersonal(key, value) {
		return value
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if value != nil || len(a.absent) == maxAbsent {
		a.personal = true
	} else {
		a.absent = append(a.absent, key)
	}
	return value
}

// verdict reports whether the answer may be shared, and if so with whom: callers
// whose contexts lack the same keys.
func (a *audit) verdict() (absent []any, shareable bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.absent), !a.personal
}

func impersonal(key, value any) bool {
	t := reflect.TypeOf(key)
	if _, isContext := value.(context.Context); t == reflect.TypeFor[*int]() && (isContext || value == nil) {
		return true // package context, in search of a parent
	}
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t == nil || slices.ContainsFunc(impersonalPackages, func(prefix string) bool { return strings.HasPrefix(t.PkgPath(), prefix) })
}
