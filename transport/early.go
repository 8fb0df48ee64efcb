package transport

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// An earlyFallback runs a call's fallbacks before the call has failed: in place of a hold,
// or just before its caller's deadline. If they all decline, the call goes on.
type earlyFallback struct {
	x       *exchange
	running sync.Mutex
	outcome atomic.Pointer[fallbackOutcome] // set once, by an answer or by close
	timer   *time.Timer
	cancel  context.CancelFunc
	// standbys may run beside the call, a write whose only cost is money.
	standbys []FallbackFunc
}

type fallbackOutcome struct {
	resp *http.Response
	err  error
}

var tooLate fallbackOutcome

// beforeDeadline has the fallbacks of a read run when a tenth of its caller's time is left.
// After the deadline no answer would be of use. Standbys have the work to do from its start,
// so they get half of the time.
func (e *earlyFallback) beforeDeadline() {
	req, start := e.x.original, e.x.call.Start()
	for _, standby := range e.x.stack.standbys {
		if !httpx.IsRead(req.Method) && e.x.call.Repeat() != engine.RepeatUnsafe && standby.Match(req) {
			e.standbys = append(e.standbys, standby.Answer)
		}
	}
	deadline, ok := req.Context().Deadline()
	after := deadline.Sub(start) / 2
	switch {
	case ok && httpx.IsRead(req.Method) && !httpx.HasBody(req):
		after = deadline.Sub(start) * 9 / 10
	case !ok || e.standbys == nil || !e.x.upload.hasCopies():
		return
	}
	ctx, cancel := context.WithCancel(req.Context())
	e.cancel = cancel
	e.timer = time.AfterFunc(after, func() {
		defer func() { _ = recover() }() // if the call fails, the fallback will panic again for the caller
		if e.try(ctx, engine.MarkSent(context.DeadlineExceeded), e.standbys) {
			e.x.call.Expire()
		}
	})
}

// hasStandby reports whether a standby may run beside the call, in this stack or an earlier one.
func (x *exchange) hasStandby() bool {
	return x != nil && ((x.early != nil && x.early.standbys != nil) || x.above().hasStandby())
}

// try runs the fallbacks, or only those given, and reports whether their outcome is now the call's.
func (e *earlyFallback) try(ctx context.Context, cause error, only []FallbackFunc) bool {
	e.running.Lock()
	defer e.running.Unlock()
	if settled := e.outcome.Load(); settled != nil {
		return settled != &tooLate
	}
	x := e.x
	resp, err := x.stack.fallBack(ctx, failedCall{admission: &x.call.Admission, upload: &x.upload, cause: cause, err: cause, only: only})
	// A write that a fallback may have made must not be made again here.
	if err != nil && (engine.Declined(cause, err) || engine.NotSent(err) || httpx.IsRead(x.original.Method) || e.standbys != nil) {
		return false
	}
	if !e.outcome.CompareAndSwap(nil, &fallbackOutcome{resp, err}) {
		httpx.Discard(resp)
		return false
	}
	return true
}

// close returns the outcome of fallbacks that have answered, or nil. If the call's own
// attempts failed, it waits for any that is running.
func (e *earlyFallback) close(failed bool) *fallbackOutcome {
	if e.timer != nil {
		e.timer.Stop()
	}
	if failed {
		e.running.Lock()
		defer e.running.Unlock()
	}
	if !e.outcome.CompareAndSwap(nil, &tooLate) {
		return e.outcome.Load()
	}
	if e.cancel != nil {
		e.cancel()
	}
	return nil
}
