package transport

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"sync"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/writecheck"
)

// ContextWithKey gives a job's writes the same idempotency keys each time that the job runs,
// so that a vendor that still remembers them does not act twice. Call it at the start of each
// run, with the job's id, and make the writes under the returned context.
//
// Each request that Rules.NeedsKey picks gets a key made from id, its method, its path and
// the number of such requests before it. So writes to one path must come in the same order
// on every run. The key replaces the random one that stripe-go adds, but no other.
func ContextWithKey(ctx context.Context, id string) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.Keys = &stableKeys{id: id} })
}

// sendRerunnable sends a request whose context has stable keys, or a check. The first layer
// that has the rules adds the key: fallbacks must see it, and a write that is refused must still use up its number.
func (l *layer) sendRerunnable(req *http.Request, said *call.Overrides) (*http.Response, error) {
	keyed := req
	var err error
	httpx.BeforeSending(req, func() {
		rules := l.rules.orStandard()
		keys, _ := said.Keys.(*stableKeys)
		if keys != nil && rules.NeedsKey != nil && rules.NeedsKey(req) {
			keyed = keys.apply(req)
		}
		check, _ := said.Check.(*func(writecheck.Write) error)
		if check == nil || !l.has(retryLayer) {
			return
		}
		repeat := call.RepeatByRules
		if said.Repeat != nil {
			repeat = *said.Repeat
		}
		repeatable := rules.mayRepeat(keyed, repeat)
		if repeatable && httpx.IsRead(req.Method) {
			return
		}
		w := writecheck.Write{Key: httpx.HeaderValue(keyed.Header, httpx.KeyHeaders[:]...)}
		w.Stable = keys.made(w.Key)
		if repeatable {
			w.KeyLifetime = rules.keyLifetime(keyed)
		}
		err = (*check)(w)
	})
	if err != nil {
		return nil, httpx.Refuse(req, httpx.Reject(err))
	}
	resp, err := l.send(keyed)
	if err == nil && keyed != req {
		httpx.RestoreRequest(resp, keyed, req)
	}
	return resp, err
}

// stripeGoKey matches a key that stripe-go makes up: the time in nanoseconds, and six random characters.
var stripeGoKey = regexp.MustCompile(`^\d{18,19}_[\w-]{6}$`)

// stableKeys makes the keys of one run.
type stableKeys struct {
	id string

	mu     sync.Mutex
	counts map[string]int // of writes so far, by method and path
	// given has each key that was made, under itself and under the key that it replaced:
	// an SDK's own retry comes with the same random key, and is the same write.
	given map[string]string
}

// apply returns req, or a copy with a stable key.
func (k *stableKeys) apply(req *http.Request) *http.Request {
	old := httpx.HeaderValue(req.Header, httpx.KeyHeader)
	if old != "" && !stripeGoKey.MatchString(old) {
		return req
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	key, known := k.given[old]
	if !known {
		if k.given == nil {
			k.counts, k.given = map[string]int{}, map[string]string{}
		}
		// Stored work outlives a release, so this recipe must never change.
		target := req.Method + " " + req.URL.EscapedPath()
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s", target, k.counts[target], k.id))
		key = fmt.Sprintf("%x", sum[:16])
		k.counts[target]++
		k.given[key] = key
		if old != "" {
			k.given[old] = key
		}
	}
	return withKeyHeader(req, key)
}

func (k *stableKeys) made(key string) bool {
	if k == nil || key == "" {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.given[key] == key
}
