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
func (r *Relay) AfterFunc(f func()) (stop func() bool) {
	if source, ok := r.source.(afterFuncer); ok {
		return source.AfterFunc(f)
	}
	return context.AfterFunc(r.source, f)
}
