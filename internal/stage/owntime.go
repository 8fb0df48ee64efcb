package stage

import (
	"sync/atomic"
	"time"
)

// ownTime tells the time that the vendor has had from the time that passed on our side.
type ownTime struct {
	spent atomic.Int64 // in waits that are over
	waits atomic.Int32 // under way now
	moved atomic.Int64 // the call's age when a body last did; zero if none has
}

// OwnWait runs wait, whose time is ours and not the vendor's: a hook, say. That goes
// for the attempts that enclose a too. a may be nil.
func (a *Attempt) OwnWait(wait func()) {
	if a != nil {
		began := a.BeginOwnWait()
		defer a.EndOwnWait(began)
	}
	wait()
}

// BeginOwnWait begins an OwnWait, and returns what EndOwnWait needs.
func (a *Attempt) BeginOwnWait() time.Time {
	for ; a != nil; a = a.Call.Outer {
		a.time.waits.Add(1)
	}
	return time.Now()
}

// EndOwnWait ends an OwnWait.
func (a *Attempt) EndOwnWait(began time.Time) {
	for took := time.Since(began); a != nil; a = a.Call.Outer {
		a.time.spent.Add(int64(took))
		a.time.waits.Add(-1)
	}
}

// Moved notes that the request's body or the response's is flowing.
func (a *Attempt) Moved() {
	for ; a != nil; a = a.Call.Outer {
		a.time.moved.Store(int64(a.Call.age()))
	}
}

// vendorTime returns how long the vendor has had, when the call is so old.
func (a *Attempt) vendorTime(age time.Duration) time.Duration {
	queued, _ := a.queued()
	return max(age-a.began-queued-time.Duration(a.time.spent.Load()), 0)
}

func (a *Attempt) queued() (took time.Duration, still bool) {
	if a.Owner == nil {
		return 0, false
	}
	return a.Owner.Queued()
}

// onOurSide reports whether a is waiting for something other than the vendor.
func (a *Attempt) onOurSide() bool {
	_, queued := a.queued()
	return queued || a.time.waits.Load() > 0
}

// Silence returns how long the vendor has had since a body last moved.
func (a *Attempt) Silence() time.Duration {
	if a.onOurSide() {
		return 0
	}
	age := a.Call.age()
	return min(a.vendorTime(age), age-time.Duration(a.time.moved.Load()))
}
