package stage

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/trail"
)

// A fate is what decides whether a call counts as saved or lost.
type fate struct {
	troubled    atomic.Pointer[outage.Traits] // of the request that failed or was held; nil if none did
	helped      atomic.Bool                   // it was held, or a retry succeeded
	wouldRefuse atomic.Bool                   // under Observe
	counted     atomic.Bool                   // or handed on to the request that follows its redirect
	lasted      atomic.Int64                  // the call's age when its circuit counted it; zero if none has
	release     atomic.Pointer[func()]        // tells its outage that it has ended; nil unless it was held
}

// takeOver continues the fate of the call whose redirect is being followed.
func (f *fate) takeOver(before *fate) {
	f.counted.Store(before.counted.Swap(true))
	f.troubled.Store(before.troubled.Load())
	f.helped.Store(before.helped.Load())
}

// noteTrouble notes that the call failed or was held, and whether the kit did something about that.
// It goes for the outermost call on the guard, which is the one that is counted.
func (r *Record) noteTrouble(helped bool) {
	whole := r
	for outer := r.outerOnGuard(); outer != nil; outer = outer.outerOnGuard() {
		whole = outer.Record
	}
	whole.fate.troubled.CompareAndSwap(nil, r.Traits())
	if helped {
		whole.fate.helped.Store(true)
	}
}

// countHeld counts an attempt that an outage held at now.
func (c *Call) countHeld(now time.Time, by outage.Status) {
	heldBefore := c.held.Swap(true)
	if !heldBefore {
		c.noteTrouble(true)
		c.fate.release.Store(new(c.Circuit.NoteHeld(now, by, c.Record)))
	}
	if c.retry != nil {
		c.Circuit.Count(circuit.RetriesHeld)
	}
}

// releaseOutage lets the outage that held the call report its totals.
func (r *Record) releaseOutage() {
	release := r.fate.release.Swap(nil)
	if release != nil {
		(*release)()
	}
}

// countFate counts a call that was saved or lost. One that was refused has been counted as that.
func (r *Record) countFate(result *call.Result) {
	defer r.releaseOutage()
	switch {
	case result.FellBack && result.Err == nil:
	case r.fate.wouldRefuse.Load():
		if result.Succeeded() {
			r.countAs(circuit.RejectsSucceeded)
		}
	case result.Succeeded():
		if r.fate.helped.Load() && !result.Transient && !r.Settings.Observe {
			r.countAs(circuit.Saved)
		}
	case result.Unsent && errors.Is(result.Err, call.ErrOpen):
	case result.Fault > call.Ours || r.fate.troubled.Load() != nil:
		r.countAs(circuit.Lost)
	}
}

// awaitFollower takes a redirect for the call's answer, unless a request follows it in time.
func (r *Record) awaitFollower() {
	r.releaseOutage()
	time.AfterFunc(FollowTime, func() {
		if !r.fate.counted.Load() {
			r.ended(new(call.Result))
		}
	})
}

// noteSuccess adds a call that has ended well to its circuit's latest results.
func (r *Record) noteSuccess() {
	lasted := time.Duration(r.fate.lasted.Load())
	if lasted == 0 {
		lasted = r.age()
	}
	r.circuit.Load().History.Succeeded(r.Began, lasted)
}

// noteUp lets a call that was answered well end its outage, once all of the answer has come.
func (r *Record) noteUp(result *call.Result) {
	c := r.circuit.Load()
	if c.Ledger.Quiet() {
		return
	}
	began := time.Now().Add(-result.Took)
	if result.Stream {
		c.NoteUp(began, r)
		return
	}
	result.OnEnd(func(final *call.Result) {
		if final.Succeeded() {
			c.NoteUp(began, r)
		}
	})
}

func (r *Record) countAs(counter circuit.Counter) {
	countedElsewhere := r.Nested() || r.ofFallback || r.fate.counted.Swap(true)
	if countedElsewhere {
		return
	}
	part := r.circuit.Load().NoteEnded(r.Began, cmp.Or(r.fate.troubled.Load(), r.Traits()), r.RouteName(), counter)
	r.tell().Edit(func(rec *trail.Record) { rec.Part = part })
}
