package httpx

import (
	"context"
	"net/http"
	"sync/atomic"
)

// A witness is shown the forms that a request took in the layers below it.
type witness struct {
	see   func(*http.Request)
	outer *witness
}

type witnessKey struct{}

// witnessed spares a program that never uses a witness the search for one.
var witnessed atomic.Bool

// WithWitness returns a context under which each layer calls see with the
// requests that it is about to hide from those above. see must be safe for
// concurrent use.
func WithWitness(ctx context.Context, see func(*http.Request)) context.Context {
	if !witnessed.Load() {
		witnessed.Store(true)
	}
	outer, _ := ctx.Value(witnessKey{}).(*witness)
	return context.WithValue(ctx, witnessKey{}, &witness{see: see, outer: outer})
}

// Repoint makes resp, the answer to sent, point at original, so that neither our
// contexts nor added credentials reach the caller.
func Repoint(resp *http.Response, sent, original *http.Request) {
	if witnessed.Load() {
		w, _ := original.Context().Value(witnessKey{}).(*witness)
		for ; w != nil; w = w.outer {
			w.see(sent)
			if resp.Request != nil && resp.Request != sent {
				w.see(resp.Request)
			}
		}
	}
	resp.Request = original
}
