package transport

import (
	"net/http"
	"sync"

	"github.com/holdfast/holdfast/internal/httpx"
)

// A race is a slow attempt and the second one that runs beside it. The first runs on
// the caller's goroutine, so a call that is answered in time starts no other.
type race struct {
	first *attempt

	mu       sync.Mutex
	over     bool          // the first has its answer, so no second may start
	second   *attempt      // nil unless one was sent
	winner   *attempt      // nil until one has an answer that settles the race
	done     chan struct{} // closed when Ring returns; nil unless it has begun
	panicked any
}

// mayBegin reports whether first can be raced, and if so sets the alarm for that.
func (r *race) mayBegin(first *attempt) bool {
	x := first.x
	after := x.call.Settings.Retry.HedgeAfter
	if after == 0 || !x.repeatable || !x.upload.hasCopies() || x.call.Probing() ||
		x.keyed.Header["Upgrade"] != nil || len(x.original.Trailer) > 0 {
		return false
	}
	if r.first = first; first.Info.Resend == 0 {
		x.call.EarnHedge()
	}
	x.call.SetAlarm(r, first.Start(), after)
	return true
}

// run sends the first attempt, and returns the better of the two when both have ended.
func (r *race) run() *attempt {
	first, returned := r.first, false
	defer func() {
		if !returned {
			r.abandon()
		}
	}()
	first.send()
	alone := first.x.call.StopAlarm()
	if !alone {
		r.close()
	}
	if first.judge(); !alone {
		r.finish(first)
		r.wait()
	}
	if r.panicked != nil {
		httpx.Discard(first.resp)
		panic(r.panicked)
	}
	returned = true
	return r.choose()
}

// Ring implements scope.Alarm. It runs the second attempt.
func (r *race) Ring() {
	if !r.open() {
		return
	}
	defer close(r.done)
	defer func() { r.panicked = recover() }() // for the caller's goroutine to raise
	second := &attempt{x: r.first.x, mayStepAside: true}
	if second.x.call.Hedge(&second.Attempt, &r.first.Attempt) {
		r.runSecond(second)
	}
}

func (r *race) runSecond(a *attempt) {
	if !r.enter(a) || !a.openBody() {
		a.Drop()
		return
	}
	a.send()
	a.judge()
	r.finish(a)
}

func (r *race) open() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.done = make(chan struct{})
	}
	return !r.over
}

func (r *race) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
}

// wait returns when Ring has. Call close first.
func (r *race) wait() {
	if r.done != nil {
		<-r.done
	}
}

// enter makes a the second attempt, unless it is too late.
func (r *race) enter(a *attempt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.second = a
	}
	return !r.over
}

// finish cancels a's rival if a's answer settles the race. An error status settles it
// only for a read: for a write it may be the rival's doing, such as a 409 for a key in use.
func (r *race) finish(a *attempt) {
	if a.err != nil || a.verdict.Transient || (a.resp.StatusCode >= http.StatusBadRequest && !(a.x.harmless() && a.conclusive())) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.winner != nil {
		return
	}
	if r.winner = a; a != r.first {
		r.first.Release()
	} else if r.second != nil {
		r.second.Release()
	}
}

// choose returns the attempt that speaks for both, and drops the other.
func (r *race) choose() *attempt {
	chosen, other := r.first, r.second
	if other == nil {
		return chosen
	}
	answered := other.verdict.Err != nil || other.resp != nil
	if r.winner == other || (r.winner == nil && answered && !other.verdict.Unstarted && !chosen.conclusive()) {
		chosen, other = other, chosen
	}
	httpx.Discard(other.resp)
	other.Abandon()
	return chosen
}

// abandon cleans up after a panic on either side.
func (r *race) abandon() {
	r.first.x.call.StopAlarm()
	r.close()
	if second := r.second; second != nil {
		second.Release()
		r.wait()
		httpx.Discard(second.resp)
		second.Abandon()
	}
}

// conclusive reports whether a speaks for the request, and does not merely say that
// this one attempt was turned away.
func (a *attempt) conclusive() bool {
	return !a.verdict.NoEffect && a.verdict.Status != http.StatusConflict
}
