package property_test

import (
	"net/http"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// A stack is a client with all the layers, and their guard.
type stack struct {
	*http.Client
	*policy.Guard
}

// anyStack draws one of the two ways to stack the layers, which must behave alike.
func anyStack(t *rapid.T, cfg transport.Config, base http.RoundTripper, fallbacks ...transport.FallbackFunc) stack {
	if oneOf(t, "layout", "merged", "separated") == "separated" {
		g := rig.Guard(t, cfg.Policy)
		return stack{&http.Client{Transport: rig.Separate(g, &cfg.Rules, base, fallbacks...)}, g}
	}
	opts := []transport.Option{transport.WithBase(base)}
	for _, f := range fallbacks {
		opts = append(opts, transport.WithFallback(f))
	}
	tr := rig.Transport(t, cfg, opts...)
	return stack{tr.Client(), tr.Guard()}
}
