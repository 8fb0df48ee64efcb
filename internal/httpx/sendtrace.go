package httpx

import (
	"context"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/scope"
)

// A SendTrace records how far net/http got with an attempt. The attempt's error
// alone cannot tell: a failed dial may follow a first send on a connection that
// broke. The zero SendTrace has recorded nothing.
type SendTrace struct {
	scope.Relay
	trace       httptrace.ClientTrace
	once        bool
	asked       atomic.Bool
	connections atomic.Int32
}

type onceKey struct{}

// Follow returns the context under which to send the attempt. once says that the
// request must not take effect twice.
func (s *SendTrace) Follow(ctx context.Context, once bool) context.Context {
	s.once = once
	s.trace.GetConn = func(string) { s.asked.Store(true) }
	s.trace.GotConn = func(httptrace.GotConnInfo) { s.connections.Add(1) }
	s.Relay = scope.NewRelay(httptrace.WithClientTrace(ctx, &s.trace), ctx)
	return s
}

// Value implements context.Context.
func (s *SendTrace) Value(key any) any {
	if _, ok := key.(onceKey); ok && s.once {
		return s
	}
	return s.Context.Value(key)
}

// NeverLeft reports whether the attempt that failed with err provably reached no
// server that would act on it.
func (s *SendTrace) NeverLeft(err error) bool {
	if unsent, known := engine.Delivery(err); known {
		return unsent
	}
	if s.connections.Load() == 0 {
		return s.asked.Load() || FailedToConnect(err)
	}
	// These errors speak only for the last connection that net/http tried.
	return s.connections.Load() == 1 && (closedWhileIdle(err) || turnedAway(err))
}
