package scope

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	never = time.Duration(math.MaxInt64)
	// firstTick is the latest that a new timer fires. Most alarms are no sooner, so
	// setting one seldom costs a reset of the timer.
	firstTick = 2 * time.Second

	// After burstWaits waits the clock is left alone for up to burstTime, by which an idle
	// timeout may be late.
	burstWaits = 64
	burstTime  = 100 * time.Millisecond
	untimed    = -1 // the waitDue of a wait in a burst
)

// An Alarm is told that a time has passed, on a goroutine of its own.
type Alarm interface{ Ring() }

// timer serves a Context's timeout, its idle timeout and its alarms with one
// time.Timer. Times are offsets from the Context's start. The Context's lock guards
// the plain fields; the atomic ones are what each read of a body touches.
type timer struct {
	runtime *time.Timer
	fires   time.Duration // zero while the timer is not armed
	due     time.Duration

	alarm, check pendingAlarm

	idle    atomic.Pointer[Timeout]
	waitDue atomic.Int64 // when the present wait has lasted too long; zero between waits
	covered atomic.Bool  // the timer will fire before any new wait is due
	stalled bool         // the Context ended during a wait
	// In a burst of reads, waits are not timed until the timer next fires.
	waits atomic.Int32
	burst atomic.Bool
}

type pendingAlarm struct {
	Alarm // nil once it has rung or been stopped
	due   time.Duration
}

// dueAt returns when t passes if it starts at now.
func (t *Timeout) dueAt(now time.Duration) time.Duration { return now + min(t.After, never-now) }

// SetTimeout ends c when t has passed, counting time that was used before c's
// start. Call it before c is shared.
func (c *Context) SetTimeout(t *Timeout, used time.Duration) {
	if t.After <= 0 {
		return
	}
	c.deadline = max(t.After-used, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil {
		c.timer = new(timer)
	}
	if !c.Ended() {
		c.timeout, c.due = t, c.deadline
		c.arm(0, min(c.due, firstTick))
	}
}

// HasTimeout reports whether SetTimeout set one.
func (c *Context) HasTimeout() bool { return c.deadline != 0 }

// ReplaceTimeout replaces the timeout with t, counted from now. A nil t lifts it.
func (c *Context) ReplaceTimeout(t *Timeout) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Ended() {
		return
	}
	c.stopTimer()
	if t != nil && t.After > 0 {
		now := time.Since(c.start)
		c.timeout, c.due = t, t.dueAt(now)
		c.arm(now, c.due)
	}
}

func (c *Context) stopTimer() {
	if c.timer == nil {
		return
	}
	c.timeout, c.fires = nil, 0
	if c.runtime != nil {
		c.runtime.Stop()
	}
	if c.covered.Load() {
		c.covered.Store(false)
	}
	if c.burst.Load() {
		c.burst.Store(false)
	}
}

// SetAlarm has a rung when after has passed from now, in place of any other alarm.
func (c *Timed) SetAlarm(a Alarm, now time.Time, after time.Duration) {
	c.set(&c.alarm, a, now, after)
}

// SetCheck is a second SetAlarm, for one that need not be stopped.
func (c *Timed) SetCheck(a Alarm, now time.Time, after time.Duration) {
	c.set(&c.check, a, now, after)
}

func (c *Timed) set(p *pendingAlarm, a Alarm, now time.Time, after time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	since := now.Sub(c.start)
	*p = pendingAlarm{a, since + after}
	c.arm(since, p.due)
}

// StopAlarm reports whether the alarm was stopped before it could ring.
func (c *Timed) StopAlarm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	stopped := c.alarm.Alarm != nil
	c.alarm.Alarm = nil
	return stopped
}

// SetIdleTimeout ends c when one wait, from BeginWait to EndWait, lasts for t.
func (c *Timed) SetIdleTimeout(t *Timeout) {
	if t.After > 0 {
		c.idle.Store(t)
		c.covered.Store(false)
	}
}

// BeginWait notes that the owner is now waiting for the vendor.
func (c *Timed) BeginWait() {
	if c.burst.Load() {
		// tick does these two in the other order, so one side sees the other's store.
		if c.waitDue.Store(untimed); c.burst.Load() {
			return
		}
	}
	idle := c.idle.Load()
	if idle == nil {
		c.waitDue.Store(int64(never))
		return
	}
	now := time.Since(c.start)
	due := idle.dueAt(now)
	burst := c.waits.Add(1)%burstWaits == 0
	if c.waitDue.Store(int64(due)); c.covered.Load() && !burst {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.covered.Store(true); burst {
		c.burst.Store(true)
		due = now + min(burstTime, idle.After/16+1)
	}
	c.arm(now, due)
}

// EndWait ends what BeginWait began.
func (c *Timed) EndWait() { c.waitDue.Store(0) }

// Passed returns the timeout that ended c, or nil.
func (c *Context) Passed() *Timeout {
	if ending(c.ending.Load()) != expired {
		return nil
	}
	return c.timeout
}

// Stalled reports whether c ended during a wait for the vendor.
func (c *Timed) Stalled() bool { return c.Ended() && c.stalled }

// arm makes the timer fire no later than at. An earlier firing is left alone:
// tick sets it again, which is cheaper than a reset for every read.
func (c *Context) arm(now, at time.Duration) {
	if c.Ended() || (c.fires != 0 && c.fires <= at) {
		return
	}
	c.fires = at
	if c.runtime == nil {
		c.runtime = time.AfterFunc(at-now, c.tick)
		return
	}
	c.runtime.Reset(at - now)
}

func (c *Context) tick() {
	passed, alarm := c.takeDue()
	switch {
	case passed != nil:
		c.end(expired, passed)
	case alarm != nil:
		alarm.Ring()
	}
}

// takeDue returns the timeout or else the alarm whose time has come, and arms the
// timer for the rest.
func (c *Context) takeDue() (passed *Timeout, alarm Alarm) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Since(c.start)
	next, due := c.timeout, c.due
	c.fires = 0
	c.covered.Store(false)
	idle := c.idle.Load()
	if c.burst.Store(false); idle != nil {
		c.waitDue.CompareAndSwap(untimed, int64(idle.dueAt(now)))
	}
	if waitDue := time.Duration(c.waitDue.Load()); idle != nil && waitDue > 0 && (next == nil || waitDue < due) {
		next, due = idle, waitDue
	}
	switch {
	case c.Ended():
		return nil, nil
	case next != nil && now >= due:
		return next, nil
	case next != nil:
		c.arm(now, due)
	}
	for _, p := range [...]*pendingAlarm{&c.check, &c.alarm} {
		if p.Alarm != nil && alarm == nil && now >= p.due {
			alarm, p.Alarm = p.Alarm, nil
		} else if p.Alarm != nil {
			c.arm(now, p.due)
		}
	}
	return nil, alarm
}

// ExpireWith ends c now, as if t had passed.
func (c *Context) ExpireWith(t *Timeout) { c.end(expired, t) }
