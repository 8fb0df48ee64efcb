package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/stage"
)

// An attempt is one sending of an exchange's request to the next RoundTripper, and then the
// call.Answer that came of it. It changes nothing in the exchange, so two can run at once.
type attempt struct {
	stage.Attempt
	x      *exchange
	trace  httpx.SendTrace
	source *httpx.ReplayBody // what its request's body is read through; may be nil
	sent   io.ReadCloser     // that body, as it was passed down; nil if it has none
	below  atomic.Pointer[fromBelow]
	// effectBelow says that its request may have taken effect on its way through a later layer.
	effectBelow atomic.Bool

	resp  *http.Response
	rules *Rules // that judged resp
	broke error  // of a body that was read within the attempt
	body  responseBody
}

// fromBelow is what a later layer of the same call returned, on the far side of a user's layer.
type fromBelow struct {
	result call.Result
	err    error         // as it was returned
	body   io.ReadCloser // as it was returned
}

// attemptOf returns the HTTP attempt that a is, or nil. a may be nil.
func attemptOf(a *stage.Attempt) *attempt {
	if a == nil {
		return nil
	}
	own, _ := a.Owner.(*attempt)
	return own
}

func answerOf(r *call.Result) *attempt {
	a, _ := r.Answer.(*attempt)
	return a
}

// send is the bottom of every layer's stages.
func send(ctx context.Context, c stage.Call) call.Result {
	x := exchangeOf(&c)
	if c.Resend() > 0 && x.cancelledByChannel() {
		return call.Refused(context.Canceled, call.CameToNothing)
	}
	body, ok := x.upload.open(ctx)
	if !ok {
		return call.Refused(errors.New("holdfast: the request body could not be had again"), call.CameToNothing)
	}
	a, returned := &attempt{x: x, rules: x.rules}, false
	a.Owner = a
	a.Begin(ctx, c)
	defer func() {
		if !returned {
			defer httpx.Discard(a.resp) // either may panic again
			a.Abandon()
		}
	}()
	err := a.roundTrip(body)
	r, adopted := a.adopt(err)
	if !adopted {
		r = a.judge(err)
	}
	returned = true
	return r
}

// roundTrip passes a copy of the request down, and returns at the response headers.
func (a *attempt) roundTrip(body io.ReadCloser) (err error) {
	x, plan := a.x, a.plan()
	req := x.req.WithContext(a.trace.Follow(a, &x.layer.pool, plan))
	req.Body = body
	if passed := a.Passed(); passed != nil && x.above == nil {
		a.Answered()
		return httpx.Refuse(req, passed)
	}
	if httpx.HasBody(req) {
		a.source = httpx.GuardBody(req, a)
		a.sent = req.Body
	}
	if plan.Once {
		httpx.ForbidReplay(req)
	}
	x.layer.pool.RetireBadConn(req)
	a.resp, err = a.trace.End(sendAs(x.layer.Next, x.upload.req, req))
	inTime := a.Answered()
	if !inTime && err == nil {
		httpx.Discard(a.resp)
		a.resp, err = nil, a.Err()
	}
	if a.Call.Retried() {
		a.trace.Count(req, a.failedOnConn(err))
	}
	return err
}

// plan says what a's trace is to do about the resends of net/http.
func (a *attempt) plan() httpx.Plan {
	switch c := &a.Call; {
	case !c.Retried():
		return httpx.Plan{Resends: -1}
	case !c.Repeatable():
		return httpx.Plan{Once: true}
	case c.Resend() == 0 && !c.MayRetry():
		return httpx.Plan{Resends: 1} // no retry can take its place, and the cause may be a harmless GOAWAY
	default:
		return httpx.Plan{}
	}
}

// failedOnConn reports whether a's result could be the fault of the backend that it reached.
func (a *attempt) failedOnConn(err error) bool {
	if err != nil {
		return !errors.Is(a.Err(), context.Canceled) || errors.Is(err, httpx.ErrDropped)
	}
	return a.resp.StatusCode >= http.StatusInternalServerError
}

func (a *attempt) noteEffectBelow(r *call.Result) {
	if !r.NoEffect {
		a.effectBelow.Store(true)
	}
}

func (a *attempt) takeFromBelow(r call.Result, err error) {
	a.noteEffectBelow(&r)
	below := &fromBelow{result: r, err: err}
	if err == nil {
		below.body = answerOf(&r).resp.Body
	}
	a.below.Store(below)
}

// adopt takes the result of a later layer for a's own, if that is what has come up, so that a
// response is judged once however many layers it passes.
func (a *attempt) adopt(err error) (call.Result, bool) {
	below := a.below.Load()
	if below == nil {
		return call.Result{}, false
	}
	r, lower := below.result, answerOf(&below.result)
	switch {
	case err != nil && below.err != nil && errors.Is(err, below.err):
		r.Err = err
	case err == nil && lower != nil && sameAnswer(lower.resp, a.resp) && (a.x.layer.rules == nil || lower.rules == a.rules):
		a.rules, a.broke = lower.rules, lower.broke
	default:
		return call.Result{}, false
	}
	r.NoEffect = !a.effectBelow.Load()
	a.Adopt(&r)
	switch {
	case lower == nil:
		a.End(&r)
		return r, true
	case r.Status == http.StatusSwitchingProtocols:
		a.HandOver(&r)
	case httpx.Same(a.resp.Body, below.body):
		r.OnEnd(a.End)
	default:
		r.OnEnd(a.Settle)
		a.resp.Body = &wrappedBody{a.resp.Body, below.body, a}
	}
	r.Answer = a
	return r, true
}

// A wrappedBody is the body of a later layer's attempt, as a layer of the user's has wrapped it. That
// may use its context until the caller is done.
type wrappedBody struct {
	io.ReadCloser
	wrapped io.Closer
	attempt *attempt
}

func (b *wrappedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !httpx.Broke(err) {
		_ = b.wrapped.Close() // a decoder may find its end before that of the body, and the call has gone well
	}
	if err != nil {
		b.attempt.release()
	}
	return n, err
}

func (b *wrappedBody) Close() error {
	defer b.attempt.release()
	return b.ReadCloser.Close()
}

// Inner implements httpx.Wrapper.
func (b *wrappedBody) Inner() io.ReadCloser { return b.ReadCloser }

// release ends a, in case a layer below has not passed a Close on.
func (a *attempt) release() { a.End(&call.Result{Fault: call.Ours}) }

// sameAnswer sees through a layer that copies a response or wraps its body.
func sameAnswer(a, b *http.Response) bool {
	return a.StatusCode == b.StatusCode &&
		(a == b || (a.Header != nil && reflect.ValueOf(a.Header).Pointer() == reflect.ValueOf(b.Header).Pointer()))
}

// Whole implements call.Answer.
func (a *attempt) Whole() bool {
	if below := a.below.Load(); below != nil && below.result.Answer != nil {
		return below.result.Answer.Whole()
	}
	return httpx.Whole(a.resp)
}

// Discard implements call.Answer.
func (a *attempt) Discard() {
	defer a.release()
	httpx.Discard(a.resp)
}

// Queued implements stage.Owner.
func (a *attempt) Queued() (time.Duration, bool) { return a.trace.Queued() }

// BodyCheck implements httpx.Attempt.
func (a *attempt) BodyCheck() *func() error { return a.Call.Overrides.BeforeBody }
