// Package scope is the contexts that bound one call and its attempts.
//
// The standard contexts cannot do this job: a call's deadline moves when the
// response turns out to be a stream, and its owner must know whether the vendor
// or the caller was being waited for when the time ran out.
package scope

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

type ending uint32

const (
	running ending = iota
	released
	parentDone
	expired
	expiredAlone // by Expire, while its Root ran on
)

// A Context is a cancellable context that ends no later than its Root, whose lock guards it.
// It is made to be embedded, so that it costs no allocation of its own. Call Init first.
type Context struct {
	root    *Root
	done    chan struct{} // made when it is first asked for
	child   func()        // the usual case: the base transport's one derived context
	hasDone atomic.Bool
	ending  atomic.Uint32
}

// Init makes c a child of r.
func (c *Context) Init(r *Root) {
	c.root = r
	r.mu.Lock()
	if r.inner != nil {
		more := r.more()
		more.earlier = append(slices.DeleteFunc(more.earlier, (*Context).Ended), r.inner)
	}
	if r.inner = c; r.Ended() {
		c.ending.Store(r.ending.Load())
	}
	r.mu.Unlock()
}

// Elapsed returns the time since the Root's start. It costs half as much as time.Now.
func (c *Context) Elapsed() time.Duration { return time.Since(c.root.start) }

// Deadline implements context.Context. It keeps its answer after ReplaceTimeout,
// as that interface requires.
func (c *Context) Deadline() (time.Time, bool) {
	r := c.root
	outer, ok := r.parent.Deadline()
	if r.deadline == 0 {
		return outer, ok
	}
	if own := r.start.Add(r.deadline); !ok || own.Before(outer) {
		return own, true
	}
	return outer, true
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} {
	if !c.hasDone.Load() {
		c.root.mu.Lock()
		if c.done == nil {
			if c.done = make(chan struct{}); c.Ended() {
				close(c.done)
			}
			c.hasDone.Store(true)
		}
		c.root.mu.Unlock()
	}
	return c.done
}

// Err implements context.Context.
func (c *Context) Err() error {
	r := c.root
	if !c.Ended() {
		if r.parent.Err() == nil {
			return nil
		}
		r.end(parentDone, nil) // the hook on the parent runs later, on another goroutine
	}
	r.mu.Lock() // no one may see an error before Done is closed
	how := ending(c.ending.Load())
	r.mu.Unlock()
	switch how {
	case parentDone:
		return r.parent.Err()
	case expired, expiredAlone:
		return context.DeadlineExceeded
	default:
		return context.Canceled
	}
}

// causeKey is the key by which package context finds the parent that holds a cause.
var causeKey = KeyOf(func(ctx context.Context) { _ = context.Cause(ctx) })

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == causeKey && ending(c.ending.Load()) != parentDone {
		return nil // a cause that the parent gets later is not c's
	}
	return c.root.parent.Value(key)
}

// AfterFunc lets package context derive children without a goroutine. f runs on whichever
// goroutine ends c.
func (c *Context) AfterFunc(f func()) (stop func() bool) {
	r := c.root
	r.mu.Lock()
	switch stop = keepChild; {
	case c.Ended():
		go f()
	case c.child == nil:
		c.child = f
	default:
		stop = r.addChild(c, f)
	}
	r.mu.Unlock()
	return stop
}

// keepChild stands in for the first child's stop, which would cost an allocation. Package
// context ignores the result, and cancelling a child twice does no harm.
func keepChild() bool { return false }

// Ended reports whether c has ended, for any reason.
func (c *Context) Ended() bool { return ending(c.ending.Load()) != running }

// Release cancels c and frees what it holds.
func (c *Context) Release() {
	if !c.Ended() {
		c.end(released, nil)
	}
}

// Expire ends c as a deadline would, and leaves its Root running.
func (c *Context) Expire() { c.end(expiredAlone, nil) }

// ExpiredAlone reports whether it was Expire that ended c.
func (c *Context) ExpiredAlone() bool { return ending(c.ending.Load()) == expiredAlone }

// end ends c, and if it is the Root's own, every other. passed is the timeout that did it, if any.
func (c *Context) end(how ending, passed *Timeout) {
	r := c.root
	var room [2]func()
	children := room[:0]
	var watcher Watcher
	r.mu.Lock()
	if c == &r.Context && !c.Ended() {
		r.letGo()
		watcher, r.timeout, r.stalled = r.watcher, passed, r.waitDue.Load() != 0
		if children = c.close(how, children); r.inner != nil {
			c = r.inner
		}
	}
	if children = c.close(how, children); r.others != nil {
		children = r.closeOthers(children)
	}
	r.mu.Unlock()

	for _, child := range children {
		child()
	}
	if watcher != nil && how != released {
		go interrupt(watcher) // Err gets here too, and its caller may hold any lock
	}
}

// close is the part of end that needs the lock. It adds c's first child to children.
func (c *Context) close(how ending, children []func()) []func() {
	if c.Ended() {
		return children
	}
	if c.ending.Store(uint32(how)); c.done != nil {
		close(c.done)
	}
	if c.child == nil {
		return children
	}
	return append(children, c.child)
}
