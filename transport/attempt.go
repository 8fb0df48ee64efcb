package transport

import (
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// An attempt is one sending of an exchange's request. It changes nothing in the
// exchange, so two can run at once.
type attempt struct {
	engine.Attempt
	x *exchange
	// mayStepAside says that the caller can be given an earlier result if this is refused.
	mayStepAside bool

	req     http.Request
	body    io.ReadCloser
	source  *httpx.ReplayBody // what body is read through, if anything
	metered httpx.MeteredBody
	trace   httpx.SendTrace
	race    race

	resp      *http.Response
	err       error
	judgement judgement // on resp
	verdict   engine.Verdict
}

// openBody gets the request's body from its start, and reports whether it could.
func (a *attempt) openBody() (ok bool) {
	a.body, ok = a.x.upload.open(&a.Attempt)
	return ok
}

// run sends and judges a. It returns a, or another attempt that raced it and won.
func (a *attempt) run() *attempt {
	if a.race.begin(a) {
		return a.race.run()
	}
	a.send()
	a.judge()
	return a
}

// send passes a copy of the caller's request down, and returns at the response headers.
func (a *attempt) send() {
	x, ctx := a.x, a.Begin()
	once := !x.repeatable && x.call.Stages.Has(engine.RetryStage)
	if !x.harmless() {
		ctx = a.trace.Follow(ctx, once)
	}
	a.req = *x.keyed.WithContext(ctx)
	a.req.Body = a.body
	a.source = httpx.Interruptible(&a.req)
	if a.metered.Measure(&a.req, &a.Attempt); once {
		httpx.ForbidReplay(&a.req)
	}
	a.resp, a.err = sendAs(x.stack.Next, x.original, &a.req)
	if !a.Answered() && a.err == nil {
		httpx.Discard(a.resp)
		a.resp, a.err = nil, a.Err()
	}
}

// neverLeft reports whether an attempt that ended in an error provably had no effect.
func (a *attempt) neverLeft() bool {
	// The error of a body that failed is about its source, whatever it says.
	failed, _ := a.source.Fault()
	return !failed && a.trace.NeverLeft(a.err)
}

// below returns the exchange of the next stack that a went through, or nil.
func (a *attempt) below() *exchange {
	if inner := a.Inner(); inner != nil {
		if x, ok := inner.Work.(*exchange); ok && x.above == a.x {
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
