package transport

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/stage"
)

// IdempotencyKey returns the layer that gives a random Idempotency-Key to the
// requests that rules.NeedsKey picks, unless they have one. It belongs above
// [Retry], so that every attempt carries the same key.
func IdempotencyKey(rules *Rules) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		if rules.orStandard().NeedsKey == nil {
			return Chain(next)
		}
		return (&layer{names: []string{"IdempotencyKey"}, rules: rules, acting: []stage.Stage{addKey}}).on(next)
	}
}

func addKey(ctx context.Context, c stage.Call, next stage.Next) call.Result {
	keyed := *exchangeOf(&c)
	keyed.req = keyed.rules.withKey(keyed.req)
	c.Work = &keyed
	return next(ctx, c)
}

// withKey returns req, or a copy with a key if it needs one.
func (r *Rules) withKey(req *http.Request) *http.Request {
	if !r.NeedsKey(req) || httpx.HeaderValue(req.Header, httpx.KeyHeader) != "" {
		return req
	}
	return withKeyHeader(req, rand.Text())
}

func hasKey(req *http.Request) bool {
	return httpx.HeaderValue(req.Header, httpx.KeyHeaders[:]...) != ""
}

// withKeyHeader returns a copy of req whose only idempotency key is key.
func withKeyHeader(req *http.Request, key string) *http.Request {
	keyed := *req
	keyed.Header = maps.Clone(req.Header)
	maps.DeleteFunc(keyed.Header, func(name string, _ []string) bool { return httpx.SameToken(name, httpx.KeyHeader) })
	keyed.Header[httpx.KeyHeader] = []string{key}
	return &keyed
}

// keyLifetime returns how long the vendor honours the key that req has, or zero.
func (r *Rules) keyLifetime(req *http.Request) time.Duration {
	if r.KeyLifetime == nil || !hasKey(req) {
		return 0
	}
	return max(r.KeyLifetime(req), 0)
}
