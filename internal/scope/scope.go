// Package scope is the context that bounds one call or one attempt.
//
// The standard contexts cannot do this job: a call's deadline moves when the
// response turns out to be a stream, and its owner must know whether the vendor
// or the caller was being waited for when the time ran out.
package scope

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Watcher learns that a Context ended before its owner released it.
type Watcher interface{ Interrupted() }

type ending uint32

const (
	running ending = iota
	released
	parentDone
	expired
)

// A Context is a cancellable context made to be embedded, so that it costs no
// allocation of its own. Call Init or InitInside first, and Release or Detach last.
type Context struct {
	parent   context.Context
	start    time.Time
	deadline time.Duration // since start, as Deadline reports it; zero is none
	done     atomic.Value  // of chan struct{}, made when it is first asked for
	ending   atomic.Uint32

	mu       sync.Mutex
	unhook   func() bool // from the parent
	watcher  Watcher
	inner    *Context   // the latest from InitInside
	earlier  []*Context // the others that may still be running
	child    func()     // the usual case: the base transport's one derived context
	children map[*func()]struct{}
	timer
}

// Init makes c a child of parent that began at start.
func (c *Context) Init(parent context.Context, start time.Time) {
	c.parent, c.start = parent, start
	if parent.Done() != nil {
		c.mu.Lock()
		c.unhook = context.AfterFunc(parent, func() { c.end(parentDone, nil) })
		c.mu.Unlock()
	}
}

// InitInside is Init for a parent that is itself a Context. It allocates nothing.
func (c *Context) InitInside(outer *Context, start time.Time) {
	c.parent, c.start = outer, start
	outer.mu.Lock()
	ended := outer.Ended()
	if outer.inner != nil && !ended {
		outer.earlier = append(slices.DeleteFunc(outer.earlier, (*Context).Ended), outer.inner)
	}
	outer.inner = c
	outer.mu.Unlock()
	if ended {
		c.end(parentDone, nil)
	}
}

// Parent returns the context that c was made from.
func (c *Context) Parent() context.Context { return c.parent }

// Start returns the time at which c began.
func (c *Context) Start() time.Time { return c.start }

// Deadline implements context.Context. It keeps its answer after ReplaceTimeout,
// as that interface requires.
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
func (c *Context) Done() <-chan struct{} {
	if done, ok := c.done.Load().(chan struct{}); ok {
		return done
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	done, ok := c.done.Load().(chan struct{})
	if !ok {
		if done = make(chan struct{}); c.Ended() {
			close(done)
		}
		c.done.Store(done)
	}
	return done
}

// Err implements context.Context.
func (c *Context) Err() error {
	if !c.Ended() {
		if c.parent.Err() == nil {
			return nil
		}
		c.end(parentDone, nil) // the hook on the parent runs later, on another goroutine
	}
	if done, ok := c.done.Load().(chan struct{}); ok {
		<-done // no one may see an error before Done is closed
	}
	switch ending(c.ending.Load()) {
	case parentDone:
		return c.parent.Err()
	case expired:
		return context.DeadlineExceeded
	default:
		return context.Canceled
	}
}

// cancellable has one value: the one by which package context finds a parent that can be cancelled.
var cancellable, _ = context.WithCancel(context.Background())

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if how := ending(c.ending.Load()); (how == expired || how == released) && cancellable.Value(key) != nil {
		// context.Cause looks for a parent by its value, and would report a cause
		// that the parent got after c had ended for a reason of its own.
		return nil
	}
	return c.parent.Value(key)
}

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
		return keepChild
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

// keepChild stands in for the first child's stop, which would cost an allocation. Package
// context ignores the result, and cancelling a child twice does no harm.
func keepChild() bool { return false }

// Ended reports whether c has ended, for any reason.
func (c *Context) Ended() bool { return ending(c.ending.Load()) != running }

// Watch has w told, once, if c is interrupted or already has been.
func (c *Context) Watch(w Watcher) {
	c.mu.Lock()
	c.watcher = w
	how := ending(c.ending.Load())
	c.mu.Unlock()
	if how == parentDone || how == expired {
		w.Interrupted()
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
	c.stopTimer()
	if c.unhook != nil {
		c.unhook()
	}
}

func (c *Context) end(how ending, passed *Timeout) {
	c.mu.Lock()
	if c.Ended() {
		c.mu.Unlock()
		return
	}
	c.letGo()
	c.timeout, c.stalled = passed, c.waitDue.Load() != 0
	c.ending.Store(uint32(how))
	if done, ok := c.done.Load().(chan struct{}); ok {
		close(done)
	}
	inner, earlier, child, children, watcher := c.inner, c.earlier, c.child, c.children, c.watcher
	c.earlier, c.children = nil, nil
	c.mu.Unlock()

	if inner != nil {
		inner.end(parentDone, nil)
	}
	for _, inner := range earlier {
		inner.end(parentDone, nil)
	}
	if child != nil {
		child()
	}
	for f := range children {
		(*f)()
	}
	if watcher != nil && how != released {
		go interrupt(watcher) // Err gets here too, and its caller may hold any lock
	}
}

func interrupt(w Watcher) {
	defer func() { _ = recover() }() // it may close a user's body, and no caller is there to recover
	w.Interrupted()
}
