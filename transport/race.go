package transport

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// A race watches an attempt that has no answer yet. If that is slow, or stuck, and the
// request is safe to repeat, second attempts run beside it, one at a time. The first stays
// on the caller's goroutine, so a call that is answered in time starts no other.
type race struct {
	first      *attempt
	hedgeAfter time.Duration // zero if there is to be no hedge
	stuckAfter time.Duration // zero if the call does not look for that

	mu      sync.Mutex
	over    bool // the first has its answer, so no second may start
	*rivals      // nil unless Ring has begun
}

type rivals struct {
	stopWait context.CancelFunc // ends the wait of a second that has not started
	done     chan struct{}      // closed when Ring returns
	second   *attempt           // the latest, or nil
	winner   *attempt           // nil until one has an answer that settles the race
	panicked any
}

// begin reports whether first needs watching, and if so sets the alarm.
func (r *race) begin(first *attempt) bool {
	call := &first.x.call
	r.first, r.stuckAfter = first, call.StuckTime()
	after := r.stuckAfter
	if hedge := call.Settings.Retry.HedgeAfter; hedge > 0 && call.Stages.Has(engine.RetryStage) && first.x.mayOverlap() {
		if first.Resend == 0 {
			call.EarnHedge()
		}
		if after == 0 || hedge < after {
			r.hedgeAfter, after = hedge, hedge
		}
	}
	if after > 0 {
		call.SetAlarm(r, first.Start(), after)
	}
	return after > 0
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
	if !first.x.call.StopAlarm() {
		r.close()
	}
	if first.judge(); r.rivals == nil {
		returned = true
		return first
	}
	r.finish(first)
	if r.wait(); r.panicked != nil {
		httpx.Discard(first.resp)
		panic(r.panicked)
	}
	returned = true
	return r.choose()
}

// Ring implements scope.Alarm. It runs the second attempts.
func (r *race) Ring() {
	ctx := r.open()
	if ctx == nil {
		return
	}
	defer close(r.done)
	defer func() { r.panicked = recover() }() // for the caller's goroutine to raise
	first, x := r.first, r.first.x
	if r.hedgeAfter > 0 {
		if hedge := r.newSecond(); x.call.Hedge(&hedge.Attempt, &first.Attempt) && !r.send(hedge, r.stuckAfter) {
			return
		}
	}
	if r.stuckAfter == 0 || !first.AwaitStuck(ctx) {
		return
	}
	last := first.NoteStuck()
	for limit := x.call.StuckTime(); x.mayOverlap(); limit *= 2 {
		a := r.newSecond()
		if stop := x.call.Retry(ctx, &a.Attempt, &last); stop != "" {
			if stop == engine.FellBack {
				x.call.Expire()
			}
			return
		}
		if !r.send(a, limit) {
			return
		}
		if last = a.verdict; last.Timeout {
			last.HasWait = true // it has waited long enough
		}
	}
}

func (r *race) newSecond() *attempt { return (&attempt{mayStepAside: true}).init(r.first.x) }

// send makes a second attempt, for limit at most unless that is zero. It reports whether
// another could do better.
func (r *race) send(a *attempt, limit time.Duration) bool {
	if limit > 0 {
		a.CutAfter(limit)
	}
	if !r.enter(a) || !a.openBody() {
		a.verdict.Unstarted = true
		a.Drop()
		return false
	}
	a.x.unanswered.Store(true)
	a.send()
	a.judge()
	if r.finish(a); a.verdict.Transient {
		a.Drop() // its answer, if any, has been read ahead
	}
	return a.verdict.Transient || a.verdict.Unstarted
}

// open returns the context for the waits of second attempts, or nil if it is too late for any.
func (r *race) open() (ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.rivals = &rivals{done: make(chan struct{})}
		ctx, r.stopWait = context.WithCancel(&r.first.x.call)
	}
	return ctx
}

// close lets no further second attempt start, and returns the latest.
func (r *race) close() *attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over = true; r.rivals == nil {
		return nil
	}
	r.stopWait()
	return r.second
}

// wait returns when Ring has. Call close first.
func (r *race) wait() {
	if r.rivals != nil {
		<-r.done
	}
}

// running reports whether the first attempt is unanswered, and Ring has begun.
func (r *race) running() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rivals != nil && !r.over
}

// enter makes a the second attempt, unless it is too late.
func (r *race) enter(a *attempt) bool {
	r.mu.Lock()
	earlier, entered := r.second, !r.over
	if entered {
		r.second = a
	}
	r.mu.Unlock()
	if entered && earlier != nil {
		httpx.Discard(earlier.resp)
	}
	return entered
}

// finish cancels a's rival if a's answer settles the race. An error status settles it
// only for a read: for a write it may be the rival's doing, such as a 409 for a key in use.
func (r *race) finish(a *attempt) {
	if a.err != nil || a.verdict.Transient {
		return
	}
	if a.resp.StatusCode >= http.StatusBadRequest && (!a.x.harmless() || !a.conclusive()) {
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
	// An answer serves the caller better than a first attempt that never got one.
	better := !chosen.conclusive() || (chosen.x.call.OutOfTime() && chosen.x.prefers(other, chosen))
	if r.winner == other || (r.winner == nil && better && !other.verdict.Unstarted) {
		chosen, other = other, chosen
	}
	httpx.Discard(other.resp)
	other.Drop()
	return chosen
}

// abandon cleans up after a panic on either side.
func (r *race) abandon() {
	r.first.x.call.StopAlarm()
	second := r.close()
	if second != nil {
		second.Release()
	}
	if r.wait(); second != nil {
		httpx.Discard(second.resp)
		second.Abandon()
	}
}

// conclusive reports whether a speaks for the request, and does not merely say that
// this one attempt was turned away.
func (a *attempt) conclusive() bool {
	return !a.verdict.NoEffect && a.verdict.Status != http.StatusConflict
}
