package stage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/outage"
)

// A Watcher is told of an attempt that is slow to be answered.
type Watcher interface {
	// After returns how soon it must be, or zero if outage.MinSilence will do.
	After() time.Duration
	// Watch runs on a goroutine of its own, no later than that. It waits with a.Sleep.
	Watch(a *Attempt)
}

// A clock is an attempt's timeouts, on one timer. A standard deadline would not do: it must move
// when the answer turns out to be a stream.
type clock struct {
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool

	total, attempt bound
	slowAt         time.Duration   // when it counts as slow, and the watchers start; zero once it has, or never will
	slow           bool            // the circuit has been told so
	watch          context.Context // nil until they start, and ends when they are to stop
	endWatch       context.CancelFunc

	// A read of the body takes no lock, since a stream has thousands.
	idle    atomic.Pointer[call.Timeout] // nil if there is none
	readDue atomic.Int64                 // when the read under way times out, or never; zero between reads
	fires   atomic.Int64                 // when the timer will; zero while it is not set
}

const never = math.MaxInt64

// A bound is a timeout that is running. The zero bound is none.
type bound struct {
	*call.Timeout
	due time.Duration
}

func boundFrom(start time.Duration, t *call.Timeout) bound {
	if t == nil || t.After == 0 {
		return bound{}
	}
	return bound{t, start + t.After}
}

// startClock makes a's context, and starts its timeouts.
func (a *Attempt) startClock(ctx context.Context) {
	c, k := &a.Call, &a.clock
	k.total, k.attempt = boundFrom(c.delay, c.total), boundFrom(a.began, c.attemptLimit)
	if c.total != nil && c.Settings.Idle.After > 0 {
		k.idle.Store(&c.Settings.Idle)
	}
	first := k.soonest()
	a.deadline = first.due
	if c.Function && first.due > 0 {
		// A function has no stream, and the contexts that it derives must say that a deadline passed.
		var stop context.CancelFunc
		ctx, stop = context.WithDeadlineCause(ctx, c.Began.Add(first.due), &call.TimeoutError{Passed: *first.Timeout})
		a.Context, a.cancel = ctx, func(error) { stop() }
		k.total, k.attempt = bound{}, bound{}
	} else {
		a.Context, a.cancel = context.WithCancelCause(ctx)
	}
	if first.due > 0 && first.due <= a.began {
		a.Expire(first.Timeout)
		return
	}
	after := outage.MinSilence
	for _, w := range [...]Watcher{c.watcher, a.Owner} {
		if w != nil {
			after = min(after, cmp.Or(w.After(), after))
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.slowAt = a.began + after
	a.setTimer(a.began)
}

// soonest returns the timeout that is the first to pass, or the zero bound.
func (k *clock) soonest() (first bound) {
	for _, b := range [...]bound{k.total, k.attempt, k.read()} {
		if b.due > 0 && (first.due == 0 || b.due < first.due) {
			first = b
		}
	}
	return first
}

// read returns the idle timeout of the read that is under way, or the zero bound.
func (k *clock) read() bound {
	due := k.readDue.Load()
	if due == 0 || due == never {
		return bound{}
	}
	return bound{k.idle.Load(), time.Duration(due)}
}

// firesBy reports whether the timer is set for no later than at.
func (k *clock) firesBy(at time.Duration) bool {
	fires := time.Duration(k.fires.Load())
	return fires > 0 && fires <= at
}

// setTimer has the timer fire no later than it must. An earlier firing is left alone, which is
// cheaper than a reset for every read. The caller holds the lock.
func (a *Attempt) setTimer(now time.Duration) {
	k := &a.clock
	at := k.soonest().due
	if k.slowAt > 0 && (at == 0 || k.slowAt < at) {
		at = k.slowAt
	}
	if k.stopped || at == 0 || k.firesBy(at) {
		return
	}
	k.fires.Store(int64(at))
	if k.timer == nil {
		k.timer = time.AfterFunc(max(at-now, 1), a.ring)
	} else {
		k.timer.Reset(max(at-now, 1))
	}
}

func (a *Attempt) ring() {
	k, c := &a.clock, &a.Call
	k.mu.Lock()
	defer k.mu.Unlock()
	now := c.age()
	k.fires.Store(0)
	if first := k.soonest(); !k.stopped && first.due > 0 && first.due <= now {
		a.Expire(first.Timeout)
		return
	}
	if k.slowAt > 0 && k.slowAt <= now {
		k.slowAt = 0
		k.watch, k.endWatch = context.WithCancel(context.Background())
		k.slow = !k.stopped && !c.knownToBeSlow() && (!c.Function || !a.enclosing.Load()) // the calls that a function makes speak for it
		if k.slow {
			c.Circuit.NoteSlow(a)
		}
		for _, w := range [...]Watcher{c.watcher, a.Owner} {
			if w != nil && !a.answered.Load() {
				go w.Watch(a)
			}
		}
	}
	a.setTimer(now)
}

// Sleep is for a Watcher. It waits for d, and reports whether a is still waiting for its answer.
func (a *Attempt) Sleep(d time.Duration) bool {
	sleep(a.clock.watch.Done(), d)
	return a.clock.watch.Err() == nil && a.Err() == nil
}

// stopWatching ends the sleeps of the watchers. The caller holds the lock.
func (k *clock) stopWatching() {
	if k.watch != nil {
		k.endWatch()
	}
}

// clearSlow keeps a from showing as overdue, as it can until its body ends. The caller holds the lock.
func (a *Attempt) clearSlow() {
	k := &a.clock
	if k.slow {
		a.Call.Circuit.NoteAnswered(a)
	}
	k.slowAt, k.slow = 0, false
}

// Overdue implements circuit.Silent. A body is awaited only while it is being read.
func (a *Attempt) Overdue() time.Duration {
	if a.answered.Load() && !a.InRead() {
		return 0
	}
	return a.Silence()
}

// Answered notes that a has its response headers, or an error. It returns false if the attempt
// timeout has passed already, so that a body cannot be read.
func (a *Attempt) Answered() bool {
	a.answered.Store(true)
	k := &a.clock
	k.mu.Lock()
	limit := k.attempt.Timeout
	k.attempt = bound{}
	k.stopWatching()
	k.mu.Unlock()
	if limit == nil {
		return true
	}
	passed := a.Passed()
	return passed == nil || passed.Passed != *limit
}

// beginStream lets a healthy stream outlive the total timeout, and ends a dead one.
func (a *Attempt) beginStream() {
	k, c := &a.clock, &a.Call
	k.mu.Lock()
	defer k.mu.Unlock()
	a.clearSlow() // a stream may pause
	if c.total == nil {
		return
	}
	now := c.age()
	k.total = boundFrom(now, &c.Settings.Stream)
	if k.idle.Load() == nil && c.total.After > 0 {
		k.idle.Store(&call.Timeout{Guard: c.total.Guard, Kind: c.Settings.Idle.Kind, After: c.total.After})
		k.readDue.CompareAndSwap(never, int64(now+c.total.After)) // a read may be waiting for the first event
	}
	a.setTimer(now)
}

// BeginRead starts the idle timeout, for one read of the body.
func (a *Attempt) BeginRead() {
	k := &a.clock
	if k.idle.Load() == nil {
		k.readDue.Store(never)
	}
	idle := k.idle.Load() // beginStream may have set it just now
	if idle == nil {
		return
	}
	now := a.Call.age()
	k.readDue.Store(int64(now + idle.After))
	if !k.firesBy(now + idle.After) {
		k.mu.Lock()
		defer k.mu.Unlock()
		a.setTimer(now)
	}
}

// EndRead follows a read that did not fail.
func (a *Attempt) EndRead() { a.clock.readDue.Store(0) }

// InRead reports whether a read of the body is waiting for the vendor, or failed while it was.
func (a *Attempt) InRead() bool { return a.clock.readDue.Load() != 0 }

func (a *Attempt) stopClock() {
	k := &a.clock
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopped = true
	a.clearSlow()
	if k.timer != nil {
		k.timer.Stop()
	}
}

// Expire ends a's context now, as if t had passed.
func (a *Attempt) Expire(t *call.Timeout) { a.cancel(&call.TimeoutError{Passed: *t}) }

// Passed returns the timeout that ended a, or nil.
func (a *Attempt) Passed() *call.TimeoutError {
	passed, _ := context.Cause(a.Context).(*call.TimeoutError) //nolint:errorlint // Expire does not wrap it
	return passed
}

// OutOfTime reports whether the call's total timeout or its caller's deadline has passed.
func (a *Attempt) OutOfTime() bool {
	if passed := a.Passed(); passed != nil {
		return passed.Passed.Kind == call.Total
	}
	// The clock is asked too, since http.Client's timeout can fire just before the context's. For a
	// stream that deadline may be an enclosing attempt's, which has been lifted.
	deadline, ok := a.Call.caller.Deadline()
	return errors.Is(a.Err(), context.DeadlineExceeded) || (ok && !a.Result.Stream && !time.Now().Before(deadline))
}

// Deadline implements context.Context. It keeps its answer when a timeout is lifted, as that
// interface requires.
func (a *Attempt) Deadline() (time.Time, bool) {
	outer, ok := a.Context.Deadline()
	if own := a.Call.Began.Add(a.deadline); a.deadline > 0 && (!ok || own.Before(outer)) {
		return own, true
	}
	return outer, ok
}

// Err implements context.Context.
func (a *Attempt) Err() error {
	err := a.Context.Err()
	if err != nil && a.Passed() != nil {
		return context.DeadlineExceeded
	}
	return err
}
