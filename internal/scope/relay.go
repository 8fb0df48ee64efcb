package scope

import "context"

type afterFuncer interface{ AfterFunc(func()) func() bool }

// A Relay is a context that only adds values to another. Package context looks
// for AfterFunc on a direct parent alone, and starts a goroutine for each child
// if it is not there, so a Relay passes the method on.
type Relay struct {
	context.Context
	source context.Context
}

// NewRelay returns a Relay for valued, which was made by adding values to source.
func NewRelay(valued, source context.Context) Relay { return Relay{valued, source} }

// AfterFunc is for package context.
func (r *Relay) AfterFunc(f func()) (stop func() bool) { return OnEnd(r.source, f) }

// OnEnd is a cheaper context.AfterFunc, for an f that does not block and that may still run
// after it has been stopped.
func OnEnd(ctx context.Context, f func()) (stop func() bool) {
	if own, ok := ctx.(afterFuncer); ok {
		return own.AfterFunc(f)
	}
	return context.AfterFunc(ctx, f)
}
