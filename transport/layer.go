package transport

import (
	"net/http"
	"slices"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/policy"
)

// A Layer wraps a RoundTripper. For this package's layers, nil means the default base.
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

// guarded returns a Layer that build makes, or one that fails each request if g
// is of no use.
func guarded(g *policy.Guard, build func(*engine.Guard, http.RoundTripper) http.RoundTripper) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		if guard := engine.Of(g); guard != nil {
			return build(guard, next)
		}
		return broken{engine.ErrNoGuard}
	}
}

type broken struct{ err error }

func (b broken) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	return nil, httpx.Refuse(req, httpx.Reject(b.err))
}

// clone returns a copy of req for a user's function to change. The trailers stay
// shared, because the body fills them in as it is read.
func clone(req *http.Request) *http.Request {
	shallow := *req
	shallow.Trailer = nil
	copied := shallow.Clone(req.Context())
	copied.Trailer = req.Trailer
	return copied
}

// sendAs sends a changed copy of req. The response points at req.
func sendAs(next httpx.Next, req, changed *http.Request) (*http.Response, error) {
	resp, err := next.Send(changed)
	if err == nil {
		httpx.Repoint(resp, changed, req)
	}
	return resp, err
}

// sendThen is sendAs for a layer that holds something while the response is in
// use. release runs once, with a nil response if there is none.
func sendThen(next httpx.Next, req, changed *http.Request, release func(*http.Response)) (resp *http.Response, err error) {
	watching := false
	defer func() {
		if !watching {
			release(resp)
		}
	}()
	resp, err = sendAs(next, req, changed)
	if err == nil && !httpx.Finished(changed.Context(), req, resp) {
		watching = true
		w := &releaser{resp: resp, release: release}
		w.Watch(resp, w)
	}
	return resp, err
}

type releaser struct {
	httpx.Watched
	resp    *http.Response
	release func(*http.Response)
}

func (r *releaser) BodyEnded(error) { r.release(r.resp) }
