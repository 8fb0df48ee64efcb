package transport

import (
	"context"
	"net/http"
	"slices"

	"github.com/holdfast/holdfast/internal/httpx"
)

// A Layer wraps a RoundTripper. For this package's layers, a nil next means the default base.
type Layer func(next http.RoundTripper) http.RoundTripper

// Chain stacks layers on base, outermost first. A nil base means the default,
// and nil layers are skipped.
//
// A layer of your own should pass on CloseIdleConnections, and should derive any
// new context from the request's, which carries the call.
func Chain(base http.RoundTripper, layers ...Layer) http.RoundTripper {
	if base == nil {
		base = httpx.DefaultBase()
	}
	for _, layer := range slices.Backward(layers) {
		if layer != nil {
			base = layer(base)
		}
	}
	return base
}

// clone returns a copy of req under ctx, for a user's function to change. The trailers stay
// shared, because the body fills them in as it is read.
func clone(ctx context.Context, req *http.Request) *http.Request {
	shallow := *req
	shallow.Trailer = nil
	copied := shallow.Clone(ctx)
	copied.Trailer = req.Trailer
	return copied
}

// sendAs sends a changed copy of req. The response points at req.
func sendAs(next httpx.Next, req, changed *http.Request) (*http.Response, error) {
	resp, err := next.Send(changed)
	if err == nil {
		httpx.RestoreRequest(resp, changed, req)
	}
	return resp, err
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
