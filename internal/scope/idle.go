package scope

import (
	"sync/atomic"
	"time"
)

const (
	// After burstWaits waits the clock is left alone for up to burstTime, by which an idle
	// timeout may be late.
	burstWaits = 64
	burstTime  = 100 * time.Millisecond
	untimed    = -1 // the waitDue of a wait for which the clock was not read
)

// An idleTimeout is what each read of a body touches, so it needs no lock.
type idleTimeout struct {
	*Timeout
	covered atomic.Bool // the timer will fire before any new wait is due
	// In a burst of reads, waits are not timed until the timer next fires.
	waits atomic.Int32
	burst atomic.Bool
}

// uncover notes that the timer is no longer armed. i may be nil.
func (i *idleTimeout) uncover() {
	if i != nil {
		i.covered.Store(false)
		i.burst.Store(false)
	}
}

// SetIdleTimeout ends r when one wait, from BeginWait to EndWait, lasts for t.
func (r *Root) SetIdleTimeout(t *Timeout) {
	if t.After > 0 {
		r.idle.Store(&idleTimeout{Timeout: t})
	}
}

// BeginWait notes that the owner is now waiting for the vendor.
func (r *Root) BeginWait() {
	// timeWait does these two in the other order, so one side sees the other's store.
	r.waitDue.Store(untimed)
	if idle := r.idle.Load(); idle != nil && !idle.burst.Load() {
		r.beginTimedWait(idle)
	}
}

func (r *Root) beginTimedWait(idle *idleTimeout) {
	now := r.Elapsed()
	due := idle.dueAt(now)
	burst := idle.waits.Add(1)%burstWaits == 0
	if r.waitDue.Store(int64(due)); idle.covered.Load() && !burst {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if idle.covered.Store(true); burst {
		idle.burst.Store(true)
		due = now + min(burstTime, idle.After/16+1)
	}
	r.arm(now, due)
}

// EndWait ends what BeginWait began.
func (r *Root) EndWait() { r.waitDue.Store(0) }

// timeWait ends any burst, as the timer fires. If a wait is under way, it returns the idle
// timeout and when that passes.
func (r *Root) timeWait(now time.Duration) (*Timeout, time.Duration) {
	idle := r.idle.Load()
	if idle.uncover(); idle == nil {
		return nil, 0
	}
	r.waitDue.CompareAndSwap(untimed, int64(idle.dueAt(now)))
	if due := time.Duration(r.waitDue.Load()); due > 0 {
		return idle.Timeout, due
	}
	return nil, 0
}

// Stalled reports whether r ended during a wait for the vendor.
func (r *Root) Stalled() bool { return r.Ended() && r.stalled }
