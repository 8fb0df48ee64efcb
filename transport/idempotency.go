package transport

import (
	"crypto/rand"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// IdempotencyKey returns the layer that gives a random Idempotency-Key to the
// requests that rules.NeedsKey picks, unless they have one. It belongs above
// [Retry], so that every attempt carries the same key.
func IdempotencyKey(rules *Rules) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		return stack{stages: engine.KeyStage, rules: rules.orStandard()}.on(next)
	}
}

// withKey returns req, or a copy with a key if it needs one.
func (s *stack) withKey(req *http.Request) *http.Request {
	if !s.stages.Has(engine.KeyStage) || s.rules.NeedsKey == nil {
		return req
	}
	needed := false
	if httpx.BeforeSending(req, func() { needed = s.rules.NeedsKey(req) }); !needed || httpx.HeaderValue(req.Header, httpx.KeyHeader) != "" {
		return req
	}
	return withKeyHeader(req, rand.Text())
}

// withKeyHeader returns a copy of req whose only idempotency key is key.
func withKeyHeader(req *http.Request, key string) *http.Request {
	keyed := *req
	keyed.Header = make(http.Header, len(req.Header)+1)
	for name, values := range req.Header {
		if !httpx.SameToken(name, httpx.KeyHeader) {
			keyed.Header[name] = values
		}
	}
	keyed.Header[httpx.KeyHeader] = []string{key}
	return &keyed
}

// keyLifetime returns how long the vendor honours the key that req has, or zero.
func (r *Rules) keyLifetime(req *http.Request) time.Duration {
	if r.KeyLifetime == nil || httpx.HeaderValue(req.Header, httpx.KeyHeaders[:]...) == "" {
		return 0
	}
	return max(r.KeyLifetime(req), 0)
}
