package rig

import (
	"context"
	"net/http"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// Layers returns all the layers, in the order of transport.New.
func Layers(g *policy.Guard, rules *transport.Rules, fallbacks ...transport.FallbackFunc) []transport.Layer {
	return []transport.Layer{
		transport.Fallback(g, rules, fallbacks...), transport.Breaker(g, rules), transport.Timeout(g),
		transport.IdempotencyKey(rules), transport.Retry(g, rules), transport.Limit(g, rules),
		transport.AttemptTimeout(g), transport.Sign(rules.Sign),
	}
}

// Separate stacks all the layers, with a user's layer between each two.
func Separate(g *policy.Guard, rules *transport.Rules, base http.RoundTripper, fallbacks ...transport.FallbackFunc) http.RoundTripper {
	var all []transport.Layer
	for _, layer := range Layers(g, rules, fallbacks...) {
		all = append(all, func(next http.RoundTripper) http.RoundTripper { return usersLayer{httpx.NewNext(next)} }, layer)
	}
	return transport.Chain(base, all...)
}

// usersLayer passes on a copy of each request, under a context of its own.
type usersLayer struct{ httpx.Next }

func (l usersLayer) RoundTrip(req *http.Request) (*http.Response, error) {
	type key struct{}
	return l.Send(req.WithContext(context.WithValue(req.Context(), key{}, true)))
}
