package engine

import "time"

// This file tells the time that the vendor has had from the time that passed on our side.

// OwnWait runs wait, whose time is ours and not the vendor's: a hook, say. That goes
// for the attempts that enclose a too. a may be nil.
func (a *Attempt) OwnWait(wait func()) {
	if a == nil {
		wait()
		return
	}
	a.OwnRead(func() bool {
		wait()
		return false
	})
}

// OwnRead is OwnWait for a read of the request's body, which reports whether that has Moved.
func (a *Attempt) OwnRead(read func() (moved bool)) {
	began, moved := a.Elapsed(), false
	for outer := a; outer != nil; outer = outer.call.Enclosing {
		outer.extras().ownWaits.Add(1)
	}
	defer func() {
		elapsed := a.Elapsed()
		if moved {
			a.MovedAt(elapsed)
		}
		for outer := a; outer != nil; outer = outer.call.Enclosing {
			outer.extras().ownTime.Add(int64(elapsed - began))
			outer.extras().ownWaits.Add(-1)
		}
	}()
	moved = read()
}

// Moved notes that the request's body or the response's is flowing.
func (a *Attempt) Moved() { a.MovedAt(a.Elapsed()) }

// MovedAt notes that a body moved when a's call had the given age.
func (a *Attempt) MovedAt(elapsed time.Duration) {
	a.extras().progress.Store(int64(elapsed - a.began))
	if outer := a.call.Enclosing; outer != nil {
		outer.Moved()
	}
}

// vendorTime returns how long the vendor has had, when its call is so old.
func (a *Attempt) vendorTime(elapsed time.Duration) time.Duration {
	ours, _ := a.queued()
	if e := a.more.Load(); e != nil {
		ours += time.Duration(e.ownTime.Load())
	}
	return max(elapsed-a.began-ours, 0)
}

// onOurSide reports whether a is waiting for something other than the vendor.
func (a *Attempt) onOurSide() bool {
	_, queued := a.queued()
	return queued || a.inOwnWait()
}

func (a *Attempt) inOwnWait() bool {
	e := a.more.Load()
	return e != nil && e.ownWaits.Load() > 0
}

// silence returns how long the vendor has had since a body last moved.
func (a *Attempt) silence(now time.Time) time.Duration {
	if a.onOurSide() {
		return 0
	}
	elapsed := now.Sub(a.call.Start())
	return min(a.vendorTime(elapsed), elapsed-a.began-time.Duration(a.extras().progress.Load()))
}
