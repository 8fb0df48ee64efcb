package stage

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/redact"
)

// leastForUnknown is the least patience with a request like none that has been answered. Many healthy
// ones take seconds.
const leastForUnknown = 5 * time.Second

// silent stands for the result of an attempt that has gone unanswered for too long.
var silent = call.Result{Err: redact.Plain("no answer"), Fault: call.Unavailable, Outage: true, Transient: true, HasWait: true}

// Race watches an attempt that is slow to be answered. If it has been silent for too long it
// counts towards an outage, and if the work allows, second attempts run beside it, one at a time.
// The first stays on the caller's goroutine, so a call that is answered in time starts no other.
func Race(ctx context.Context, c Call, next Next) call.Result {
	settings := &c.Settings.Retry
	if c.probing || (settings.Hold == 0 && settings.HedgeAfter == 0) {
		return next(ctx, c)
	}
	r := &race{ctx: ctx, next: next}
	if settings.HedgeAfter > 0 && c.mayOverlap(true) {
		r.hedgeAfter = settings.HedgeAfter
		if c.retry == nil {
			c.Circuit.EarnHedge()
		}
	}
	c.watcher = r
	returned := false
	defer func() {
		if returned {
			return
		}
		second := r.close(0)
		if second != nil {
			second.result.Discard()
		}
	}()
	first := next(ctx, c)
	returned = true
	return r.choose(&c, first)
}

// A race is all that a call needs until its first attempt is slow.
type race struct {
	ctx        context.Context
	next       Next
	hedgeAfter time.Duration // zero if there is to be no hedge

	rival atomic.Pointer[rival] // nil until Watch begins, and raceOver once the first has its result
}

var raceOver = new(rival)

// A rival makes the second attempts of a race.
type rival struct {
	race   *race
	ctx    context.Context // ends its waits and its attempt, but not an answer that it has had
	cancel context.CancelFunc
	call   Call // as the Race stage had it
	first  *Attempt
	done   chan struct{} // closed when it has made its last

	sending atomic.Bool // an attempt is with the vendor

	// Its goroutine owns these until done is closed.
	result   call.Result // of the latest that was sent
	won      bool        // that has cancelled the first
	raced    bool        // there is such a one
	panicked any
}

// After implements Watcher.
func (r *race) After() time.Duration { return r.hedgeAfter }

// Watch implements Watcher.
func (r *race) Watch(first *Attempt) {
	second := &rival{race: r, call: first.Call, first: first, done: make(chan struct{})}
	c := &second.call
	c.Work, c.watcher, c.ticket, c.place, c.attemptLimit = c.series.work, nil, nil, nil, nil
	second.ctx, second.cancel = context.WithCancel(r.ctx)
	inTime := r.rival.CompareAndSwap(nil, second)
	if !inTime {
		second.cancel()
		return
	}
	defer close(second.done)
	defer func() { second.panicked = recover() }() // for the caller's goroutine to raise
	slow := r.hedgeAfter > 0 && first.Sleep(r.hedgeAfter-first.Age())
	if slow {
		second.hedge(r.hedgeAfter)
	}
	stuck := c.Settings.Retry.Hold > 0 && second.awaitSilence()
	if stuck {
		second.retry()
	}
}

// hedge sends an attempt beside the first, if the budget allows and the vendor looks well.
func (r *rival) hedge(after time.Duration) {
	c := r.call
	c.retry = &retry{resend: c.Resend() + 1, hedge: true, since: time.Now().Add(-after)}
	useful := c.hasTimeAfter(r.ctx, 0) && c.Check() == nil && c.outage() == (outage.Status{})
	paid := useful && c.Circuit.TakeHedge()
	if paid {
		r.send(c, 1)
	}
}

// awaitSilence reports true once the first has been silent for too long, and false if it ends sooner.
func (r *rival) awaitSilence() bool {
	for {
		patience, counts := r.patience()
		left := patience - r.first.Silence() + time.Nanosecond // an answer that comes just then is in time
		unanswered := patience > 0 && r.first.Sleep(left)
		if !unanswered {
			return false
		}
		if c := &r.first.Call; left <= 0 && counts {
			c.Circuit.Attempted(c.ticket, c.Settings, c.Record, &silent)
		}
		if left <= 0 {
			return true
		}
	}
}

// patience returns how long the first attempt may be silent, or zero if there is no limit, and
// whether it then counts as a failure. It does only where like requests have been answered ten times
// faster. Others get a second attempt at half of the time allowed, unless the vendor has been that slow.
func (r *rival) patience() (_ time.Duration, counts bool) {
	c := &r.call
	shape, ok := c.Work.Shape()
	allowed := c.Settings.Retry.Hold
	if !ok || allowed == 0 {
		return 0, false
	}
	if deadline, ok := c.Deadline(r.ctx); ok {
		allowed = deadline.Sub(c.Began)
	}
	slowest := c.Circuit.Answers.Slowest(shape)
	if slowest == 0 {
		return max(allowed/2, 2*c.Circuit.Latency.Slowest(), leastForUnknown), false
	}
	half := max(allowed/2, 2*slowest, outage.MinSilence)
	if c.knownToBeSlow() || outage.Silence(slowest) > half {
		return half, false
	}
	return outage.Silence(slowest), true
}

// retry makes retries beside the first, for as long as that is unanswered.
func (r *rival) retry() {
	last := silent
	for times := time.Duration(1); r.call.mayOverlap(false) && !r.won && last.Transient && r.first.Sleep(0); times *= 2 {
		c := r.call
		stop := c.awaitRetry(r.ctx, last)
		if stop == call.NoStop {
			last = r.send(c, times)
			last.HasWait = last.HasWait || last.Timeout // it has waited long enough
			stop = last.Stop
		}
		if stop == call.FellBack && c.early.answered() {
			r.first.Expire(&call.Timeout{Guard: c.Guard.Name(), Kind: call.Total, After: c.age()})
		}
		if stop != call.NoStop {
			return
		}
	}
}

// send makes a second attempt. Where silence counts, it has only so many times the first's
// patience, so that a third can follow.
func (r *rival) send(c Call, times time.Duration) call.Result {
	if patience, counts := r.patience(); counts {
		c.attemptLimit = &call.Timeout{Guard: c.Guard.Name(), Kind: c.Settings.Attempt.Kind, After: times * patience}
	}
	c.retry.beside = r.first
	c.retry.onBegin = func(bool) {
		c.series.unanswered.Store(true)
		r.sending.Store(true)
	}
	result := r.attempt(c)
	if !result.Unsent {
		r.result.Discard()
		r.result, r.raced = result, true
	}
	// An error status may be for being the second, as at a link that works once or a poll that admits one.
	// Whoever hedges has said that two at once are fine.
	answered := !result.Unsent && c.winsRace(&result)
	r.won = answered && (result.Status < 400 || c.retry.hedge)
	if answered && !r.won {
		c.early.stop() // no fallback may cover up a refusal
	}
	if r.won {
		r.first.Cancel()
	} else {
		r.sending.Store(false)
	}
	return result
}

// attempt runs c under a context of its own, so that an answer which came in time can still be read.
func (r *rival) attempt(c Call) call.Result {
	ctx, cancel := context.WithCancel(r.race.ctx)
	unhook := context.AfterFunc(r.ctx, cancel)
	result := c.attempt(ctx, r.race.next)
	result.OnEnd(func(*call.Result) { cancel() })
	inTime := unhook()
	if !inTime && result.Answer != nil {
		result.Discard()
		return call.Result{Err: context.Canceled, Fault: call.Ours}
	}
	return result
}

// close lets no further second attempt start, and waits up to grace for one that is being sent. It
// returns the rival, or nil.
func (r *race) close(grace time.Duration) *rival {
	second := r.rival.Swap(raceOver)
	if second == nil {
		return nil
	}
	defer second.cancel()
	if grace <= 0 || !second.sending.Load() {
		second.cancel()
	} else {
		defer time.AfterFunc(grace, second.cancel).Stop()
	}
	<-second.done
	return second
}

// grace returns how long a second attempt may go on once the first has had its result.
func (c *Call) grace(ctx context.Context, first *call.Result) time.Duration {
	if c.winsRace(first) {
		return 0
	}
	deadline, ok := c.Deadline(ctx)
	switch {
	case first.Err != nil, !conclusive(first), first.Transient && !ok:
		return math.MaxInt64
	case first.Transient:
		return time.Until(deadline) / 2 // a retry must still have time
	default:
		return outage.MinSilence // if the error is the second's doing, that has been served already
	}
}

// choose returns the result that speaks for both attempts, and discards the other.
func (r *race) choose(c *Call, first call.Result) call.Result {
	settled := c.winsRace(&first)
	if first.Succeeded() && !first.Transient && conclusive(&first) {
		c.early.stop() // the rival may be waiting for a fallback
	}
	second := r.close(c.grace(r.ctx, &first))
	if second == nil {
		return first
	}
	onlyAnswer := (first.Err != nil || first.Transient) && c.winsRace(&second.result)
	better := !settled && second.raced && (onlyAnswer || !conclusive(&first) || c.prefers(r.ctx, &second.result, &first))
	cutShort := errors.Is(second.result.Err, context.Canceled)
	if (second.won || better && !cutShort) && second.panicked == nil {
		first.Discard()
		return second.result
	}
	second.result.Discard()
	if second.panicked != nil {
		first.Discard()
		panic(second.panicked)
	}
	return first
}

func (c *Call) mayOverlap(hedge bool) bool { return c.series.repeatable && c.Work.CanOverlap(hedge) }

// winsRace reports whether a result ends a race. An error status does only for a read: for a
// write it may be the rival's doing, such as a 409 for a key in use.
func (c *Call) winsRace(r *call.Result) bool {
	return r.Err == nil && !r.Transient && (r.Status < 400 || (c.Work.Reads() && conclusive(r)))
}

// conclusive reports whether a result speaks for the request, and does not merely say that one
// attempt was turned away.
func conclusive(r *call.Result) bool { return !r.NoEffect && r.Status != 409 }

// FarSlowerThanUsual reports whether like requests have been answered ten times faster than a's silence.
func (a *Attempt) FarSlowerThanUsual() bool {
	shape, ok := a.Call.Work.Shape()
	slowest := a.Call.Circuit.Answers.Slowest(shape)
	return ok && slowest > 0 && a.Silence() >= outage.TimesSlower*slowest
}

// knownToBeSlow reports whether the caller has allowed the call more time than the policy does.
func (r *Record) knownToBeSlow() bool {
	return r.Settings.Total.After > 0 && r.Overrides.Total > r.Settings.Total.After
}
