package transport

import (
	"cmp"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// An attempt is one sending of an exchange's request. It changes nothing in the
// exchange, so two can run at once.
type attempt struct {
	engine.Attempt
	x      *exchange
	out    *outgoing
	source *httpx.ReplayBody    // what its body is read through, if anything
	race   atomic.Pointer[race] // nil unless its answer was slow to come
	sent   bool                 // by a plainCall, which has grown into x

	resp     *http.Response
	err      error
	*finding // nil until it has been judged
}

// attemptMemory lets an attempt and its request take one allocation.
type attemptMemory struct {
	attempt
	own outgoing
}

func (w *attemptMemory) init(x *exchange) *attempt { return w.attempt.init(x, &w.own) }

// init makes a an attempt of x.
func (a *attempt) init(x *exchange, out *outgoing) *attempt {
	a.x, a.out, a.Context, a.Queue = x, out, &out.Context, &out.trace
	return a
}

// mayStepAside reports whether the caller can be given another attempt's result if a is refused.
func (a *attempt) mayStepAside() bool { return a != a.x.next || a.x.last != nil }

// openBody gets the request's body from its start, and reports whether it could.
func (a *attempt) openBody() (ok bool) {
	a.out.req.Body, ok = a.x.upload.open(&a.Attempt)
	return ok
}

// run sends and judges a. It returns a, or another attempt that raced it and won.
func (a *attempt) run() *attempt {
	watched := true
	if !a.sent {
		a.begin()
		if watched = a.watch(); !watched {
			a.NoteUnanswered()
		}
		a.send()
	}
	a.receive()
	var r *race
	if watched && !a.x.call.StopAlarm() {
		r = a.endWatch()
	}
	if a.judge(); r == nil {
		return a
	}
	return r.settle()
}

// begin starts a, and makes its copy of the caller's request.
func (a *attempt) begin() {
	req, body := &a.out.req, a.out.req.Body
	a.out.copy(&a.Attempt, a.x.keyed, a.Began(), a.x.stack, a.plan())
	if req.Body = body; httpx.HasBody(req) {
		a.source = httpx.GuardBody(req, &a.Attempt)
	}
	a.Begin()
}

func (a *attempt) send() { a.resp, a.err = a.out.send(a.x.stack, a.x.original) }

// receive readies what a got for judging.
func (a *attempt) receive() {
	x := a.x
	if !a.LiftTimeout() && a.err == nil {
		httpx.Discard(a.resp)
		a.resp, a.err = nil, a.Err()
	}
	if !x.call.Stages.Has(engine.RetryStage) {
		return
	}
	a.out.trace.Count(&a.out.req, a.failedOnConn())
	if a.err != nil {
		return
	}
	if a.makeResumable(); x.rules.CheckRetry != nil {
		a.resp = httpx.ShieldTrailers(x.original, a.resp) // the hook may read any body ahead
	}
}

// abandon cleans up after a panic, in a or in an attempt that raced it. Any step may panic again.
func (a *attempt) abandon() {
	a.finding = cmp.Or(a.finding, &unstarted)
	defer a.Abandon()
	defer httpx.Discard(a.resp)
	defer a.tellBelow()
	if a == a.x.next {
		a.x.call.StopAlarm()
		a.endWatch().abandon()
	}
}

// plan says what a's trace is to do about the resends of net/http.
func (a *attempt) plan() httpx.Plan {
	x := a.x
	var plan httpx.Plan
	switch {
	case !x.call.Stages.Has(engine.RetryStage):
		plan.Resends = -1
	case !x.repeatable:
		plan.Once = true
	case a.Resend == 0 && (!a.MayRetry() || !x.upload.replayable()):
		plan.Resends = 1 // no retry can take its place, and the cause may be a harmless GOAWAY
	default:
		plan.Light = a.Resend == 0 && x.harmless()
	}
	return plan
}

// failedOnConn reports whether a's result could be the fault of the backend that it reached.
func (a *attempt) failedOnConn() bool {
	if a.err != nil {
		return a.x.call.Err() == nil || a.x.call.OutOfTime()
	}
	return a.resp.StatusCode >= http.StatusInternalServerError
}

// neverLeft reports whether an attempt that ended in an error provably had no effect.
func (a *attempt) neverLeft() bool {
	// The error of a body that failed is about its source, whatever it says.
	failed, _ := a.source.Fault()
	return !failed && a.out.trace.NeverLeft(a.err)
}

// below returns the exchange of the next stack that a went through, or nil.
func (a *attempt) below() *exchange {
	if inner := a.Inner(); inner != nil {
		if x, ok := inner.Work.(*exchange); ok && x.above() == a.x {
			return x
		}
	}
	return nil
}

// An awaitedBody is a response body whose reads are waits for the vendor.
type awaitedBody struct {
	io.ReadCloser
	attempt *attempt
}

func (b *awaitedBody) Read(p []byte) (n int, err error) {
	if b.attempt.x.call.Await(func() { n, err = b.ReadCloser.Read(p) }); err == nil && !isPadding(p[:n]) {
		b.attempt.Moved()
	}
	return n, err
}
