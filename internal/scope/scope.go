// Package scope is the context that bounds one call or one attempt.
//
// The standard contexts cannot do this job: a call's deadline moves when the
// response turns out to be a stream, and its owner must know whether the vendor
// or the caller was being waited for when the time ran out.
package scope

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// An Observer learns that a Context ended before its owner released it.
type Observer interface{ Interrupted() }

type ending uint32

const (
	running ending = iota
	released
	parentDone
	expired
)

// A Context is a cancellable context made to be embedded, so that it costs no
// allocation of its own. Call Init first, and Release or Detach last.
type Context struct {
	parent   context.Context
	start    time.Time
	deadline time.Duration // since start, as Deadline reports it; zero is none
	done     chan struct{}
	ending   atomic.Uint32
	orphaned atomic.Bool // child has been stopped

	mu       sync.Mutex
	unhook   func() bool
	observer Observer
	child    func() // the usual case: the base transport's one derived context
	children map[*func()]struct{}
	clock
}

// Init makes c a child of parent that began at start.
func (c *Context) Init(parent context.Context, start time.Time) {
	c.parent, c.start, c.done = parent, start, make(chan struct{})
	if parent.Done() != nil {
		c.mu.Lock()
		c.unhook = context.AfterFunc(parent, func() { c.end(parentDone, nil) })
		c.mu.Unlock()
	}
}

// Parent returns the context given to Init.
func (c *Context) Parent() context.Context { return c.parent }

// Start returns the time given to Init.
func (c *Context) Start() time.Time { return c.start }

// Deadline implements context.Context. It keeps its answer after Relimit, as
// that interface requires.
func (c *Context) Deadline() (time.Time, bool) {
	outer, ok := c.parent.Deadline()
	if c.deadline == 0 {
		return outer, ok
	}
	if own := c.start.Add(c.deadline); !ok || own.Before(outer) {
		return own, true
	}
	return outer, true
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.done }

// Err implements context.Context.
func (c *Context) Err() error {
	if !c.Ended() {
		if c.parent.Err() == nil {
			return nil
		}
		c.end(parentDone, nil) // the hook on the parent runs later, on another goroutine
	}
	<-c.done
	switch ending(c.ending.Load()) {
	case parentDone:
		return c.parent.Err()
	case expired:
		return context.DeadlineExceeded
	default:
		return context.Canceled
	}
}

// Value implements context.Context.
func (c *Context) Value(key any) any { return c.parent.Value(key) }

// AfterFunc lets package context derive children without a goroutine. Only that
// package may call it: f runs on whichever goroutine ends c.
func (c *Context) AfterFunc(f func()) (stop func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Ended() {
		go f()
		return func() bool { return false }
	}
	if c.child == nil {
		c.child = f
		return c.stopChild
	}
	if c.children == nil {
		c.children = map[*func()]struct{}{}
	}
	key := new(f)
	c.children[key] = struct{}{}
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, found := c.children[key]
		delete(c.children, key)
		return found
	}
}

// stopChild leaves the slot taken, so that a repeated stop cannot drop another child.
func (c *Context) stopChild() bool { return !c.orphaned.Swap(true) && !c.Ended() }

// Ended reports whether c has ended, for any reason.
func (c *Context) Ended() bool { return ending(c.ending.Load()) != running }

// Observe has o told, once, if c is interrupted or already has been.
func (c *Context) Observe(o Observer) {
	c.mu.Lock()
	c.observer = o
	how := ending(c.ending.Load())
	c.mu.Unlock()
	if how == parentDone || how == expired {
		o.Interrupted()
	}
}

// Release cancels c and frees what it holds.
func (c *Context) Release() {
	if !c.Ended() {
		c.end(released, nil)
	}
}

// Detach frees what c holds without cancelling it.
func (c *Context) Detach() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.Ended() {
		c.idle.Store(nil)
		c.letGo()
	}
}

func (c *Context) letGo() {
	c.stopClock()
	if c.unhook != nil {
		c.unhook()
	}
}

func (c *Context) end(how ending, passed *Limit) {
	c.mu.Lock()
	if c.Ended() {
		c.mu.Unlock()
		return
	}
	c.letGo()
	c.limit, c.stalled = passed, c.waitDue.Load() != 0
	c.ending.Store(uint32(how))
	close(c.done)
	child, children, observer := c.child, c.children, c.observer
	c.children = nil
	c.mu.Unlock()

	if child != nil && !c.orphaned.Load() {
		child()
	}
	for f := range children {
		(*f)()
	}
	if observer != nil && how != released {
		go observer.Interrupted() // Err gets here too, and its caller may hold any lock
	}
}
