package httpx

import (
	"context"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/scope"
)

// A Journey is the context of an attempt, and records how far net/http got with
// it. The attempt's error alone cannot tell: a failed dial may follow a first
// send on a connection that broke.
type Journey struct {
	scope.Relay
	trace       httptrace.ClientTrace
	once        bool
	asked       atomic.Bool
	connections atomic.Int32
}

type onceKey struct{}

// traceKey is httptrace's context key, so that a Journey can hold its trace
// without a second context.
var traceKey = func() any {
	asked := &keyRecorder{Context: context.Background()}
	httptrace.ContextClientTrace(asked)
	return asked.key
}()

type keyRecorder struct {
	context.Context
	key any
}

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return nil
}

// Follow returns a Journey under ctx. once says that the request must not take
// effect twice.
func Follow(ctx context.Context, once bool) *Journey {
	j := &Journey{once: once}
	j.trace.GetConn = func(string) { j.asked.Store(true) }
	j.trace.GotConn = func(httptrace.GotConnInfo) { j.connections.Add(1) }
	j.Relay = scope.NewRelay(ctx, ctx)
	if httptrace.ContextClientTrace(ctx) != nil {
		j.Context = httptrace.WithClientTrace(ctx, &j.trace) // which adds the caller's hooks to ours
	}
	return j
}

// Value implements context.Context.
func (j *Journey) Value(key any) any {
	if _, ok := key.(onceKey); ok && j.once {
		return j
	}
	if key == traceKey {
		return &j.trace
	}
	return j.Context.Value(key)
}

// NeverLeft reports whether the attempt that failed with err provably reached no
// server that would act on it. j is nil if the attempt was not followed.
func (j *Journey) NeverLeft(err error) bool {
	if unsent, known := engine.Delivery(err); known {
		return unsent
	}
	switch {
	case j == nil:
		return FailedToConnect(err)
	case j.connections.Load() == 0:
		return j.asked.Load() || FailedToConnect(err)
	default:
		// These errors speak only for the last connection that net/http tried.
		return j.connections.Load() == 1 && (closedWhileIdle(err) || turnedAway(err))
	}
}
