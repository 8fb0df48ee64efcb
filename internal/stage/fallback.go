package stage

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
)

// A Backup is a call's fallbacks.
type Backup interface {
	// Cause returns what to tell them of r, or nil if r needs none.
	Cause(r *call.Result) error
	// Answer runs them, each under FallbackContext, or with onlyStandbys those that may run beside a
	// write. If they all decline, it returns cause.
	Answer(ctx context.Context, c Call, cause error, onlyStandbys bool) (call.Answer, error)
	// Beside returns the share of the caller's time after which they are to run beside the call, or
	// zero for never, and whether they are standbys.
	Beside(c Call) (share float64, standbys bool)
}

// Fallback lets backup answer a call that was refused or has failed. The failure still counts.
// It also runs early: in place of a hold, or just before the caller's deadline.
func Fallback(ctx context.Context, c Call, next Next, backup Backup) call.Result {
	c.Work.WillRepeat()
	c.noteBilled()
	e := &earlyFallback{backup: backup, ctx: ctx, call: c, running: make(chan struct{}, 1)}
	c.early = e
	r := e.run(c, next)
	outcome := e.close(!r.Succeeded())
	if outcome != nil && outcome.err != nil && r.Succeeded() {
		return r
	}
	if e.mayHaveSent.Load() {
		r.NoEffect = false
		c.noteDoubt()
	}
	if outcome == nil {
		cause := backup.Cause(&r)
		if cause == nil {
			return r
		}
		c.noteResult(&r)
		answer, err := backup.Answer(ctx, e.call, cause, false)
		if call.Declined(cause, err) {
			return r
		}
		outcome = &fallbackOutcome{answer, err}
	}
	c.noteResult(&r)
	r.Discard()
	if outcome.err == nil {
		c.circuit.Load().Count(circuit.Fallbacks)
	}
	r.Answer, r.Err, r.FellBack, r.Redirect = outcome.answer, outcome.err, true, false
	r.NoEffect = call.NotSent(outcome.err)
	return r
}

// An earlyFallback runs a call's fallbacks before the call has failed. If they decline, it goes on.
type earlyFallback struct {
	backup   Backup
	ctx      context.Context
	call     Call
	standbys bool

	running     chan struct{}                      // a lock, but one that synctest can see a wait for
	outcome     atomic.Pointer[fallbackOutcome]    // set once, by an answer or by stop
	mayHaveSent atomic.Bool                        // by one that failed, though the call has gone on
	asked       atomic.Bool                        // in place of a hold
	cancel      atomic.Pointer[context.CancelFunc] // of the latest to run; nil if none has
}

type fallbackOutcome struct {
	answer call.Answer
	err    error
}

var tooLate fallbackOutcome

// run makes the call, with the fallbacks beside it when their time comes. After the caller's
// deadline no answer would be of use.
func (e *earlyFallback) run(c Call, next Next) call.Result {
	deadline, ok := e.ctx.Deadline()
	share, standbys := e.backup.Beside(c)
	e.standbys = standbys
	if !ok || share == 0 {
		return next(e.ctx, c)
	}
	ctx, stopCall := context.WithCancelCause(e.ctx)
	timer := time.AfterFunc(max(time.Duration(share*float64(deadline.Sub(c.Began)))-c.age(), 1), func() {
		defer func() { _ = recover() }() // if the call fails, the fallback will panic again for the caller
		e.try(call.MarkSent(context.DeadlineExceeded), standbys)
		if e.answered() {
			stopCall(&call.TimeoutError{Passed: call.Timeout{Guard: c.Guard.Name(), Kind: call.Total, After: c.age()}})
		}
	})
	r := call.Abandoned
	defer func() {
		timer.Stop()
		r.OnEnd(func(*call.Result) { stopCall(nil) })
	}()
	r = next(ctx, c)
	return r
}

// tryInstead asks the fallbacks, once, in place of a wait that would follow r. It reports whether
// they have the call's outcome. e may be nil.
func (e *earlyFallback) tryInstead(c *Call, r call.Result) bool {
	first := e != nil && !e.asked.Swap(true)
	if !first {
		return false
	}
	running := int32(0)
	if r.Unsent {
		running = 1 // the attempt that is being held
	}
	if c.retry != nil {
		r = c.retry.after
	}
	r.NoEffect = c.series.effects.Load() == running && !e.mayHaveSent.Load()
	cause := e.backup.Cause(&r)
	return cause != nil && e.try(cause, false)
}

// try runs the fallbacks, and reports whether their outcome is now the call's.
func (e *earlyFallback) try(cause error, onlyStandbys bool) bool {
	e.running <- struct{}{}
	defer func() { <-e.running }()
	if e.outcome.Load() != nil {
		return e.settled()
	}
	ctx, cancel := context.WithCancel(e.ctx)
	e.cancel.Store(&cancel)
	var r call.Result
	defer r.OnEnd(func(*call.Result) { cancel() })
	if e.outcome.Load() != nil {
		return false // stop came before it could see cancel
	}
	if e.mayHaveSent.Load() { // by the one that this has waited for
		cause = call.MarkSent(cause)
	}
	answer, err := e.backup.Answer(ctx, e.call, cause, onlyStandbys)
	r.Answer = answer
	switch work := e.call.Work; {
	case err == nil:
	case call.Declined(cause, err), !call.FallbackMayHaveSent(err):
		return false
	case e.standbys, work.Reads() && (work.Repeatable(e.call.Repeat) || !call.NotSent(cause)):
		// It is safe to send twice, or the fallback sent it knowing that it might be the second time.
		e.mayHaveSent.Store(true)
		return false
	default: // what a fallback may have done must not be done again here
	}
	inTime := e.outcome.CompareAndSwap(nil, &fallbackOutcome{answer, err})
	if !inTime && answer != nil {
		answer.Discard()
	}
	return inTime
}

// close returns the outcome of fallbacks that have answered, or nil. If the call's own
// attempts failed, it waits for any that is running.
func (e *earlyFallback) close(failed bool) *fallbackOutcome {
	if failed {
		e.running <- struct{}{}
		defer func() { <-e.running }()
	}
	e.stop()
	if !e.settled() {
		return nil
	}
	return e.outcome.Load()
}

// stop cancels the fallbacks, unless they have the call's outcome already. e may be nil.
func (e *earlyFallback) stop() {
	stopped := e != nil && e.outcome.CompareAndSwap(nil, &tooLate)
	if stopped && e.cancel.Load() != nil {
		(*e.cancel.Load())()
	}
}

// settled reports whether the fallbacks have answered, or may have made the write. e may be nil.
func (e *earlyFallback) settled() bool {
	return e != nil && e.outcome.Load() != nil && e.outcome.Load() != &tooLate
}

func (e *earlyFallback) answered() bool { return e.settled() && e.outcome.Load().err == nil }

// HasStandby reports whether a fallback may run beside the call, which is a write.
func (c *Call) HasStandby() bool { return c.early != nil && c.early.standbys }

type fallbackKey struct{ guard *circuit.Guard }

type callersRepeatKey struct{}

// FallbackContext returns the context for a fallback of a call made under ctx. It returns nil if
// none should run: the caller has gone, or the call was itself made by one of this guard's fallbacks.
func (r *Record) FallbackContext(ctx context.Context) context.Context {
	if ctx.Err() != nil || ctx.Value(fallbackKey{r.Guard}) != nil {
		return nil
	}
	ctx = context.WithValue(ctx, fallbackKey{r.Guard}, true)
	ctx = context.WithValue(ctx, callersRepeatKey{}, r.Repeat)
	// The caller spoke of its own request, not of what a fallback sends elsewhere.
	return call.Override(ctx, func(o *call.Overrides) {
		o.Circuit = nil
		if r.Repeat != call.RepeatUnsafe {
			o.Repeat = nil
		}
	})
}

// CallersRepeat returns, under a FallbackContext, what was said of the call that failed.
func CallersRepeat(ctx context.Context) call.Repeat {
	said, _ := ctx.Value(callersRepeatKey{}).(call.Repeat)
	return said
}

// FallbackCall returns a call that does nothing but bound one of r's fallbacks, with timeouts of its own.
func (r *Record) FallbackCall(ctx context.Context, work Work) Call {
	own := &Record{
		Guard: r.Guard, Settings: r.Settings, Overrides: call.OverridesIn(ctx), Began: time.Now(), Function: r.Function,
		Outer: AttemptIn(ctx), caller: ctx, work: work, keyedGuard: r.Guard, ofFallback: true,
	}
	own.circuit.Store(r.Guard.Unlisted())
	return Call{Record: own, Work: work, Circuit: r.Guard.Unlisted(), total: own.totalTimeout()}
}
