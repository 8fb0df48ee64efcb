package scope

import (
	"math"
	"sync/atomic"
	"time"
)

const never = time.Duration(math.MaxInt64)

// clock serves a Context's overall limit and its idle limit with one timer.
// Times are offsets from the Context's start. The Context's lock guards the plain
// fields; the others are what each read of a body touches.
type clock struct {
	timer *time.Timer
	fires time.Duration // zero while the timer is not armed
	limit *Limit        // once the Context has expired, the limit that did it
	due   time.Duration

	idle    atomic.Pointer[Limit]
	waitDue atomic.Int64 // when the present wait has lasted too long; zero between waits
	covered atomic.Bool  // the timer will fire before any new wait is due
	stalled bool         // the Context ended during a wait
}

// dueAt returns when l passes if it starts at now.
func (l *Limit) dueAt(now time.Duration) time.Duration { return now + min(l.After, never-now) }

// Limit ends c when l has passed since its start. Call it before c is shared.
func (c *Context) Limit(l *Limit) {
	if l.After <= 0 {
		return
	}
	c.deadline = l.After
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.Ended() {
		c.setLimit(l, 0)
	}
}

// Relimit replaces the limit with l, counted from now. A nil l lifts it.
func (c *Context) Relimit(l *Limit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Ended() {
		return
	}
	c.stopClock()
	if l != nil && l.After > 0 {
		c.setLimit(l, time.Since(c.start))
	}
}

func (c *Context) setLimit(l *Limit, now time.Duration) {
	c.limit, c.due = l, l.dueAt(now)
	c.arm(now, c.due)
}

func (c *Context) stopClock() {
	c.limit, c.fires = nil, 0
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.covered.Load() {
		c.covered.Store(false)
	}
}

// LimitIdle ends c when one wait, from BeginWait to EndWait, lasts for l.
func (c *Context) LimitIdle(l *Limit) {
	if l.After > 0 {
		c.idle.Store(l)
		c.covered.Store(false)
	}
}

// BeginWait notes that the owner is now waiting for the vendor.
func (c *Context) BeginWait() {
	idle := c.idle.Load()
	if idle == nil {
		c.waitDue.Store(int64(never))
		return
	}
	now := time.Since(c.start)
	due := idle.dueAt(now)
	// tick does these two in the other order, so one side sees the other's store.
	if c.waitDue.Store(int64(due)); c.covered.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.covered.Store(true)
	c.arm(now, due)
}

// EndWait ends what BeginWait began.
func (c *Context) EndWait() { c.waitDue.Store(0) }

// Passed returns the limit that ended c, or nil.
func (c *Context) Passed() *Limit {
	if ending(c.ending.Load()) != expired {
		return nil
	}
	return c.limit
}

// Stalled reports whether c ended during a wait for the vendor.
func (c *Context) Stalled() bool { return c.Ended() && c.stalled }

// arm makes the timer fire no later than at. An earlier firing is left alone:
// tick sets it again, which is cheaper than a reset for every read.
func (c *Context) arm(now, at time.Duration) {
	if c.Ended() || (c.fires != 0 && c.fires <= at) {
		return
	}
	c.fires = at
	if c.timer == nil {
		c.timer = time.AfterFunc(at-now, c.tick)
		return
	}
	c.timer.Reset(at - now)
}

func (c *Context) tick() {
	c.mu.Lock()
	now := time.Since(c.start)
	next, due := c.limit, c.due
	c.fires = 0
	c.covered.Store(false)
	if idle, waitDue := c.idle.Load(), time.Duration(c.waitDue.Load()); idle != nil && waitDue != 0 && (next == nil || waitDue < due) {
		next, due = idle, waitDue
	}
	if next != nil && now < due {
		c.arm(now, due)
		next = nil
	}
	c.mu.Unlock()
	if next != nil {
		c.end(expired, next)
	}
}
