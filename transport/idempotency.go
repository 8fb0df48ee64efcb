package transport

import (
	"crypto/rand"
	"maps"
	"net/http"
	"strings"

	"github.com/holdfast/holdfast/internal/httpx"
)

// IdempotencyKey returns the layer that gives a random Idempotency-Key to the
// requests that rules.NeedsKey picks, unless they have one. It belongs above
// [Retry], so that every attempt carries the same key.
func IdempotencyKey(rules *Rules) Layer {
	rules = rules.orStandard()
	return func(next http.RoundTripper) http.RoundTripper {
		if inner, ok := next.(*stack); ok {
			if merged := inner.under(keyStage, rules); merged != nil {
				return merged
			}
		}
		return &keyLayer{Next: httpx.NewNext(next), rules: rules}
	}
}

type keyLayer struct {
	httpx.Next
	rules *Rules
}

func (l *keyLayer) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	var keyed *http.Request
	httpx.BeforeSending(req, func() { keyed = withKey(l.rules, req) })
	return sendAs(l.Next, req, keyed)
}

// withKey returns req, or a copy with a key if it needs one.
func withKey(rules *Rules, req *http.Request) *http.Request {
	if rules.NeedsKey == nil || !rules.NeedsKey(req) || httpx.HeaderValue(req.Header, httpx.KeyHeader) != "" {
		return req
	}
	keyed := *req
	keyed.Header = maps.Clone(req.Header)
	maps.DeleteFunc(keyed.Header, func(name string, _ []string) bool { return strings.EqualFold(name, httpx.KeyHeader) })
	keyed.Header[httpx.KeyHeader] = []string{rand.Text()}
	return &keyed
}
