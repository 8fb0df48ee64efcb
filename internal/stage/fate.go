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
	counted     atomic.Bool
	release     atomic.Pointer[func()] // tells its outage that it has ended; nil unless it was held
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
	if !c.held.Swap(true) {
		c.noteTrouble(true)
		c.fate.release.Store(new(c.Circuit.NoteHeld(now, by, c.Record)))
	}
	if c.retry != nil {
		c.Circuit.Count(circuit.RetriesHeld)
	}
}

// releaseOutage lets the outage that held the call report its totals.
func (r *Record) releaseOutage() {
	if release := r.fate.release.Swap(nil); release != nil {
		(*release)()
	}
}

// countFate counts a call that was saved or lost. One that was refused has been counted as that.
func (r *Record) countFate(result *call.Result) {
	switch {
	case result.FellBack && result.Err == nil, r.fate.wouldRefuse.Load():
	case result.Succeeded():
		if r.fate.helped.Load() && !result.Transient && !r.Settings.Observe {
			r.countAs(circuit.Saved)
		}
	case result.Unsent && errors.Is(result.Err, call.ErrOpen):
	case result.Fault > call.Ours || r.fate.troubled.Load() != nil:
		r.countAs(circuit.Lost)
	}
}

// noteUp lets a call that was answered well end its outage, once all of the answer has come.
func (r *Record) noteUp(result *call.Result) {
	c := r.circuit.Load()
	if c.Ledger.Quiet() || result.Redirect {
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
	if r.Nested() || r.aside || r.fate.counted.Swap(true) {
		return
	}
	part := r.circuit.Load().NoteEnded(r.Began, cmp.Or(r.fate.troubled.Load(), r.Traits()), r.RouteName(), counter)
	r.tell().Edit(func(rec *trail.Record) { rec.Part = part })
}
