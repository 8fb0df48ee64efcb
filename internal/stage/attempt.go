package stage

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/redact"
)

// An Attempt is one run of a call's Work, below all the stages, and the context of that run. The
// Work calls Begin, then Answered, then Judged or Adopt, and End when its answer does.
type Attempt struct {
	context.Context
	Call Call
	// Result is as it was judged. The Work may change it until the attempt has been settled.
	Result call.Result
	Owner  Owner // set before Begin; nil for a plain function

	cancel   context.CancelCauseFunc
	began    time.Duration // like every moment here, the age of the call
	deadline time.Duration // zero if there is none
	clock    clock
	time     ownTime

	inner     atomic.Pointer[call.Result] // of the latest call that was made from it
	passedOn  atomic.Bool                 // a later layer has made an Attempt of its own for it
	answered  atomic.Bool
	inHook    atomic.Bool
	enclosing atomic.Bool // a call has been made from it
	timed     bool        // its latency is worth taking when it ends
	ended     atomic.Bool

	mu       sync.Mutex
	onAnswer []func(*call.Result)
	onEnd    []func(*call.Result)
	room     [3]func(*call.Result) // for the usual three
}

// An Owner is the Work's side of an attempt.
type Owner interface {
	Watcher
	// Queued returns how long the attempt has waited on our side since it began, in the pool of
	// connections, and whether it still does.
	Queued() (took time.Duration, still bool)
}

type attemptKey struct{}

// AttemptIn returns the running attempt that ctx belongs to, or nil.
func AttemptIn(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	for a != nil && a.ended.Load() {
		a = a.Call.Outer
	}
	return a
}

// Sending returns the attempt of which a request under ctx is the sending, or nil. A request that
// a function or a hook makes has an attempt in its context too, but is another request.
func Sending(ctx context.Context) *Attempt {
	a := AttemptIn(ctx)
	if a == nil || a.Call.Function || a.answered.Load() || a.inHook.Load() {
		return nil
	}
	return a
}

// RunHook runs a user's hook as an OwnWait. a may be nil.
func (a *Attempt) RunHook(hook func()) {
	if a != nil {
		a.inHook.Store(true)
		defer a.inHook.Store(false)
	}
	a.OwnWait(hook)
}

// Begin makes a, which must be new, an attempt of c under ctx.
func (a *Attempt) Begin(ctx context.Context, c Call) {
	if c.retry != nil && c.retry.onBegin != nil {
		c.retry.onBegin(c.place != nil || !c.Settings.Limit.On())
	}
	a.Call, a.began, a.onEnd = c, c.age(), a.room[:0]
	a.startClock(ctx)
}

// Value implements context.Context. Nested calls and later layers find the attempt by it.
func (a *Attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// Cancel ends a's context.
func (a *Attempt) Cancel() { a.cancel(nil) }

// Age returns the time since a began.
func (a *Attempt) Age() time.Duration { return a.Call.age() - a.began }

// Inner returns the result of the latest call that was made from a, or nil.
func (a *Attempt) Inner() *call.Result { return a.inner.Load() }

// PassOn says that a later layer has taken the call over, and will watch and judge the attempt.
func (a *Attempt) PassOn() {
	a.passedOn.Store(true)
	a.clock.mu.Lock()
	defer a.clock.mu.Unlock()
	a.clock.stopWatching()
	a.clearSlow()
}

// Blame judges an error of a's work, given the facts that only the work can tell. The result's Err is
// what the caller should see.
func (a *Attempt) Blame(err error, f call.Facts) call.Result {
	r, passed := call.Result{Err: err}, a.Passed()
	if passed != nil && !call.Refusal(err) && !errors.Is(err, passed) {
		r.Err = passed.Explain(err)
	}
	// A call made from this attempt knows better than we do why it failed.
	if inner := a.Inner(); inner != nil && inner.Err != nil && !f.BadRequest && errors.Is(err, inner.Err) {
		r.Fault, r.Timeout, r.Reason = inner.Fault, inner.Timeout, inner.Reason
		return r
	}
	f.Refused, f.OutOfTime = call.Refusal(err), a.OutOfTime()
	f.TimedOut = f.OutOfTime || passed != nil
	f.Cancelled = f.Cancelled || errors.Is(a.Err(), context.Canceled)
	f.CallersTurn = f.CallersTurn || a.onOurSide()
	f.Had, f.Silence, f.Fair = a.vendorTime(a.Call.age()), a.Silence(), a.Call.fairTime()
	r.Fault = call.Blame(f)
	r.Timeout = r.Fault.Failed() && (f.TimedOut || redact.IsTimeout(err))
	return r
}

func (c *Call) fairTime() time.Duration {
	return c.Circuit.Latency.Fair(time.Now(), c.Settings.Total.After, c.held.Load())
}

// Judged takes the result of an attempt that has been Answered, and adds how long it took.
func (a *Attempt) Judged(r *call.Result) {
	c, age := &a.Call, a.Call.age()
	now := c.Began.Add(age)
	r.Took = a.vendorTime(age)
	// The time of a function that makes other calls says little about the vendor.
	if r.Succeeded() && !r.Redirect && (!c.Function || !a.enclosing.Load()) {
		a.timed = r.Status < 400
		c.Circuit.Latency.Answered(now, r.Took)
		a.sample(now, r.Took)
	}
	c.noteAttempt(a.began, r)
	if r.Stream {
		a.timeCompletion()
		a.beginStream()
	}
	a.announce(r)
}

func (a *Attempt) sample(now time.Time, took time.Duration) {
	c := &a.Call
	picked := c.Circuit.Answers.Pick(now, took)
	if !picked {
		return
	}
	c.Circuit.Sample(c.Record)
	if shape, ok := c.Work.Shape(); ok {
		c.Circuit.Answers.Add(now, shape, took)
	}
}

// timeCompletion notes that a has had all that the total timeout covers.
func (a *Attempt) timeCompletion() {
	if age := a.Call.age(); a.timed {
		a.timed = false
		a.Call.Circuit.Latency.Completed(a.Call.Began.Add(age), a.vendorTime(age))
	}
}

// Adopt takes the place of Judged, for a result that a later layer has judged.
func (a *Attempt) Adopt(r *call.Result) {
	if r.Stream {
		a.stopClock() // that layer's attempt has the stream's timeouts
	}
	a.announce(r)
}

func (a *Attempt) announce(r *call.Result) {
	a.Result = *r
	a.mu.Lock()
	waiting := a.onAnswer
	a.onAnswer = nil
	a.mu.Unlock()
	for _, f := range waiting {
		f(&a.Result)
	}
}

// OnAnswer has f called with the attempt's result, once it has been judged. It is for a layer that the
// response has yet to come up through.
func (a *Attempt) OnAnswer(f func(*call.Result)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onAnswer = append(a.onAnswer, f)
}

// OnEnd has f called once with the final result: now, if a has ended.
func (a *Attempt) OnEnd(f func(*call.Result)) {
	a.mu.Lock()
	ended := a.ended.Load()
	if !ended {
		a.onEnd = append(a.onEnd, f)
	}
	a.mu.Unlock()
	if ended {
		f(&a.Result)
	}
}

// End settles a, and frees what it holds.
func (a *Attempt) End(final *call.Result) {
	defer a.Cancel()
	a.HandOver(final)
}

// HandOver is End for work that lives on, outside the guard and its timeouts.
func (a *Attempt) HandOver(final *call.Result) {
	a.stopClock()
	a.Settle(final)
}

// Settle gives a its final result. Only the first counts.
func (a *Attempt) Settle(final *call.Result) {
	a.mu.Lock()
	waiting, first := a.onEnd, !a.ended.Load()
	if first && final != &a.Result {
		a.Result = *final
	}
	a.ended.Store(true)
	a.mu.Unlock()
	if !first {
		return
	}
	if final.Succeeded() && !final.Unread {
		a.timeCompletion()
	}
	for _, f := range waiting {
		f(&a.Result)
	}
}

// Abandon ends an attempt whose work panicked.
func (a *Attempt) Abandon() {
	r := call.Abandoned
	defer a.End(&r)
	a.Answered()
	if !a.passedOn.Load() {
		a.Call.noteAttempt(a.began, &r)
	}
	a.announce(&r)
}

// Start returns when a began.
func (a *Attempt) Start() time.Time { return a.Call.Began.Add(a.began) }
