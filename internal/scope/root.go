package scope

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Watcher learns that a Root ended before its owner released it.
type Watcher interface{ Interrupted() }

// A Root is the Context of a whole call. One time.Timer serves its timeout, its idle
// timeout and its alarm. Call Begin first, and Release or Detach last.
type Root struct {
	Context
	parent context.Context
	start  time.Time // every time.Duration that names a moment counts from here

	mu      sync.Mutex
	unhook  func() bool // from the parent
	watcher Watcher
	inner   *Context // the latest from Init
	others  *others  // nil unless it has had a second Context, or one of them a second child

	timer    *time.Timer
	deadline time.Duration // as Deadline reports it; zero is none
	timeout  *Timeout      // once the Root has expired, the one that did it
	fires    time.Duration // when the timer will; zero while it is not armed
	due      time.Duration // when the timeout passes
	alarm    Alarm         // nil once it has rung or been stopped
	alarmDue time.Duration

	idle    atomic.Pointer[idleTimeout]
	waitDue atomic.Int64 // when the present wait has lasted too long; zero between waits
	stalled bool         // the Root ended during a wait
}

// Begin makes r a child of parent that began at start. It ends when t has passed, counting
// time that was used before its start. t may be nil.
func (r *Root) Begin(parent context.Context, start time.Time, t *Timeout, used time.Duration) {
	r.root, r.parent, r.start = r, parent, start
	timed, hooked := t != nil && t.After > 0, parent.Done() != nil
	if !timed && !hooked {
		return
	}
	wake := r.wake // made once, since it costs an allocation
	r.mu.Lock()
	if timed {
		r.deadline = max(t.After-used, 1)
		r.timeout, r.due, r.fires = t, r.deadline, min(r.deadline, firstTick)
		r.timer = time.AfterFunc(r.fires, wake)
	}
	if hooked {
		r.unhook = context.AfterFunc(parent, wake)
	}
	r.mu.Unlock()
}

// Parent returns the context that r was made from.
func (r *Root) Parent() context.Context { return r.parent }

// Start returns the time at which r began.
func (r *Root) Start() time.Time { return r.start }

// UnixNano returns the time that is elapsed after r's start, without the work of making a time.Time.
func (r *Root) UnixNano(elapsed time.Duration) int64 { return r.start.UnixNano() + int64(elapsed) }

// TimeAllowed returns the time from r's start to its Deadline, if it has one.
func (r *Root) TimeAllowed() (time.Duration, bool) {
	if outer, ok := r.parent.Deadline(); ok {
		if allowed := outer.Sub(r.start); r.deadline == 0 || allowed < r.deadline {
			return allowed, true
		}
	}
	return r.deadline, r.deadline != 0
}

// ExpireWith ends r now, as if t had passed.
func (r *Root) ExpireWith(t *Timeout) { r.end(expired, t) }

// Passed returns the timeout that ended r, or nil.
func (r *Root) Passed() *Timeout {
	if ending(r.ending.Load()) != expired {
		return nil
	}
	return r.timeout
}

// Watch has w told, once, if r is interrupted or already has been.
func (r *Root) Watch(w Watcher) {
	r.mu.Lock()
	r.watcher = w
	how := ending(r.ending.Load())
	r.mu.Unlock()
	if how == parentDone || how == expired {
		w.Interrupted()
	}
}

func interrupt(w Watcher) {
	defer func() { _ = recover() }() // it may close a user's body, and no caller is there to recover
	w.Interrupted()
}

// Detach frees what r holds without cancelling it.
func (r *Root) Detach() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Ended() {
		r.idle.Store(nil)
		r.letGo()
	}
}

func (r *Root) letGo() {
	if r.stopTimer(); r.unhook != nil {
		r.unhook()
	}
}
