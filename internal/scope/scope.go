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
	done     chan struct{} // made when it is first asked for
	hasDone  atomic.Bool
	ending   atomic.Uint32
	timeout  *Timeout // once the Context has expired, the one that did it

	mu      sync.Mutex
	unhook  func() bool // from the parent
	watcher Watcher
	inner   *Context // the latest from InitInside
	child   func()   // the usual case: the base transport's one derived context
	others  *others  // nil unless it has had more than one of either
	*timer           // nil until it has a timeout, as most attempts never do
}

type others struct {
	earlier  []*Context // from InitInside, and perhaps still running
	children map[*func()]struct{}
}

func (c *Context) more() *others {
	if c.others == nil {
		c.others = &others{children: map[*func()]struct{}{}}
	}
	return c.others
}

// A Timed is a Context that can also have alarms and an idle timeout.
type Timed struct {
	Context
	own timer
}

// Init is Context.Init.
func (c *Timed) Init(parent context.Context, start time.Time) {
	c.timer = &c.own
	c.Context.Init(parent, start)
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
		more := outer.more()
		more.earlier = append(slices.DeleteFunc(more.earlier, (*Context).Ended), outer.inner)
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
	if c.hasDone.Load() {
		return c.done
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done == nil {
		if c.done = make(chan struct{}); c.Ended() {
			close(c.done)
		}
		c.hasDone.Store(true)
	}
	return c.done
}

// Err implements context.Context.
func (c *Context) Err() error {
	if !c.Ended() {
		if c.parent.Err() == nil {
			return nil
		}
		c.end(parentDone, nil) // the hook on the parent runs later, on another goroutine
	}
	if c.hasDone.Load() {
		<-c.done // no one may see an error before Done is closed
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
	key, children := new(f), c.more().children
	children[key] = struct{}{}
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.Ended() {
			return false // end is going through the children
		}
		_, found := children[key]
		delete(children, key)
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
func (c *Timed) Detach() {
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
	if c.timeout = passed; c.timer != nil {
		c.stalled = c.waitDue.Load() != 0
	}
	c.ending.Store(uint32(how))
	if c.done != nil {
		close(c.done)
	}
	inner, child, others, watcher := c.inner, c.child, c.others, c.watcher
	c.others = nil
	c.mu.Unlock()

	if inner != nil {
		inner.end(parentDone, nil)
	}
	if child != nil {
		child()
	}
	if others != nil {
		for _, inner := range others.earlier {
			inner.end(parentDone, nil)
		}
		for f := range others.children {
			(*f)()
		}
	}
	if watcher != nil && how != released {
		go interrupt(watcher) // Err gets here too, and its caller may hold any lock
	}
}

func interrupt(w Watcher) {
	defer func() { _ = recover() }() // it may close a user's body, and no caller is there to recover
	w.Interrupted()
}
