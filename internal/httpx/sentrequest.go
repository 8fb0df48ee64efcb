package httpx

import (
	"context"
	"net/http"
)

// A requestObserver is shown a request as the layers below it have changed it.
type requestObserver struct {
	observe func(*http.Request)
	outer   *requestObserver
}

type observerKey struct{}

// WithRequestObserver returns a context under which each layer passes observe the request
// that it sent in place of its caller's. observe must be safe for concurrent use.
func WithRequestObserver(ctx context.Context, observe func(*http.Request)) context.Context {
	outer, _ := ctx.Value(observerKey{}).(*requestObserver)
	return context.WithValue(ctx, observerKey{}, &requestObserver{observe: observe, outer: outer})
}

// RestoreRequest makes resp, the answer to sent, point at original, so that neither our
// contexts nor added credentials reach the caller.
func RestoreRequest(resp *http.Response, sent, original *http.Request) {
	o, _ := original.Context().Value(observerKey{}).(*requestObserver)
	for ; o != nil; o = o.outer {
		o.observe(sent)
		if resp.Request != nil && resp.Request != sent {
			o.observe(resp.Request)
		}
	}
	resp.Request = original
}
