package scope

import "time"

// clock serves a Context's overall limit and its idle limit with one timer.
// Times are offsets from the Context's start. The Context's lock guards it.
type clock struct {
	timer     *time.Timer
	fires     time.Duration // zero while the timer is not armed
	limit     *Limit
	due       time.Duration
	idle      *Limit
	waitSince time.Duration
	passed    *Limit
}

// Limit ends c when l has passed since its start. Call it before c is shared.
func (c *Context) Limit(l *Limit) {
	if l.After <= 0 {
		return
	}
	c.deadline = l.After
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit, c.due = l, l.After
	c.arm(0, c.due)
}

// Relimit replaces the limit with l, counted from now. A nil l lifts it.
func (c *Context) Relimit(l *Limit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit, c.fires = nil, 0
	if c.timer != nil {
		c.timer.Stop()
	}
	if l != nil && l.After > 0 {
		now := time.Since(c.start)
		c.limit, c.due = l, now+l.After
		c.arm(now, c.due)
	}
}

// LimitIdle ends c when one wait, from BeginWait to EndWait, lasts for l.
func (c *Context) LimitIdle(l *Limit) {
	if l.After > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.idle = l
	}
}

// BeginWait notes that the owner is now waiting for the vendor.
func (c *Context) BeginWait() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting.Store(true)
	if c.idle != nil {
		c.waitSince = time.Since(c.start)
		c.arm(c.waitSince, c.waitSince+c.idle.After)
	}
}

// EndWait ends what BeginWait began.
func (c *Context) EndWait() { c.waiting.Store(false) }

// Passed returns the limit that ended c, or nil.
func (c *Context) Passed() *Limit {
	if ending(c.ending.Load()) != expired {
		return nil
	}
	return c.passed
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
	if c.idle != nil && c.waiting.Load() {
		if idleDue := c.waitSince + c.idle.After; next == nil || idleDue < due {
			next, due = c.idle, idleDue
		}
	}
	c.fires = 0
	if next != nil && now < due {
		c.arm(now, due)
		next = nil
	}
	c.mu.Unlock()
	if next != nil {
		c.end(expired, next)
	}
}
