package transport

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// A race runs second attempts, one at a time, beside a first that is slow or stuck, if the
// request is safe to repeat. The first stays on the caller's goroutine, so a call that is
// answered in time starts no other.
type race struct {
	first      *attempt
	hedgeAfter time.Duration // zero if there is to be no hedge
	stuckAfter time.Duration // zero if the call does not look for that

	mu                  sync.Mutex
	runTimer, dialTimer *time.Timer        // either may be nil
	over                bool               // the first has its answer, so no second may start
	done                chan struct{}      // nil until run begins, and closed when it returns
	stopWait            context.CancelFunc // ends the wait of a second that has not started
	second              *attempt           // the latest, or nil
	winner              *attempt           // nil until one has an answer that settles the race
	panicked            any
}

// schedule has the race run when the first is old enough for a hedge, or to be stuck. Either
// time may be zero. The caller holds the lock.
func (r *race) schedule(hedgeAfter, stuckAfter time.Duration) {
	after := sooner(hedgeAfter, stuckAfter)
	if r.stuckAfter = stuckAfter; after != stuckAfter {
		r.hedgeAfter = hedgeAfter
	}
	switch left := after - r.first.Age(); {
	case after == 0:
	case left > 0:
		r.runTimer = time.AfterFunc(left, r.run)
	default:
		go r.run() // under synctest, timers that are due at once can crash the race detector
	}
}

// settle returns the better of the two attempts when both have ended. The first has been judged.
func (r *race) settle() *attempt {
	r.finish(r.first)
	if <-r.done; r.panicked != nil {
		panic(r.panicked)
	}
	return r.choose()
}

// run makes the second attempts.
func (r *race) run() {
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

func (r *race) newSecond() *attempt { return new(attemptMemory).init(r.first.x) }

// send makes a second attempt, for limit at most unless that is zero. It reports whether
// another could do better.
func (r *race) send(a *attempt, limit time.Duration) bool {
	if limit > 0 {
		a.CutAfter(limit)
	}
	if !r.enter(a) || !a.openBody() {
		a.finding = &unstarted
		a.Drop()
		return false
	}
	a.x.unanswered.Store(true)
	a.begin()
	a.NoteUnanswered()
	a.send()
	a.receive()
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
		r.done = make(chan struct{})
		ctx, r.stopWait = context.WithCancel(&r.first.x.call)
	}
	return ctx
}

// close lets no further second attempt start, and reports whether run has begun.
func (r *race) close() (begun bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
	for _, timer := range [...]*time.Timer{r.runTimer, r.dialTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	if r.done != nil {
		r.stopWait()
	}
	return r.done != nil
}

// running reports whether the first attempt is unanswered, and run has begun. r may be nil.
func (r *race) running() bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done != nil && !r.over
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

// abandon ends the second attempt of a race that has been closed. r may be nil.
func (r *race) abandon() {
	if r == nil {
		return
	}
	if r.second != nil {
		r.second.Release()
	}
	if <-r.done; r.second != nil {
		r.second.abandon()
	}
}

// conclusive reports whether a speaks for the request, and does not merely say that
// this one attempt was turned away.
func (a *attempt) conclusive() bool {
	return !a.verdict.NoEffect && a.verdict.Status != http.StatusConflict
}
