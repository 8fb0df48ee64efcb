// Package connectrpc puts a transport under a connect-go client.
package connectrpc

import (
	"context"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/holdfast/holdfast/transport"
)

// NewClient returns a client for a generated constructor. t is made from presets.Default.
// The option connecthttp.WithGRPC picks that protocol.
func NewClient(t *transport.Transport, url string, opts ...connecthttp.Option) *connect.Client {
	return connect.NewClient(connecthttp.NewTransport(t.Client(), url, opts...), repeatIdempotent)
}

// repeatIdempotent lets the transport repeat the methods whose schema has an idempotency_level.
func repeatIdempotent(next connect.ClientFunc) connect.ClientFunc {
	return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
		if spec.IdempotencyLevel != connect.IdempotencyUnknown && spec.StreamType&connect.StreamTypeClient == 0 {
			ctx = transport.ContextWithRepeat(ctx, true)
		}
		return next(ctx, spec)
	}
}
