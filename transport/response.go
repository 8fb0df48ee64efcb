package transport

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

const errInBody = redact.Plain("error inside a successful response")

// deliver hands the last attempt's result to the caller, and sees to it that the
// call is settled and finished: now, or when the body ends.
func (x *exchange) deliver(v *engine.Verdict) (*http.Response, error) {
	call, resp := &x.call, x.resp
	if v.Err != nil {
		httpx.Discard(resp)
		call.Finish(&v.Result)
		return nil, httpx.MarkDelivery(x.original, v.Err, !call.HadEffect())
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		call.HandOver(&v.Result)
		return resp, nil
	}
	if resp.Body == http.NoBody {
		call.Finish(&v.Result)
		return resp, nil
	}

	var scanner Scanner
	if x.rules.Scan != nil && resp.StatusCode < http.StatusBadRequest {
		scanner = x.rules.Scan(resp)
	}
	if ahead, ok := resp.Body.(*httpx.Ahead); ok && x.finishAhead(ahead, scanner, v.Result) {
		return resp, nil
	}
	stream := resp.StatusCode < http.StatusBadRequest && httpx.IsStream(resp)
	if stream && x.stack.has(timeoutStage) {
		x.startStreamTimeouts()
	}
	if resp.StatusCode >= http.StatusBadRequest || (stream && call.Probing()) {
		call.Settle(&v.Result)
	}
	body := &x.body
	body.x, body.inner, body.scanner, body.status = x, resp.Body, scanner, resp.StatusCode
	resp.Body = body
	call.Observe(body)
	return resp, nil
}

// finishAhead finishes the call if its body is already all in memory.
func (x *exchange) finishAhead(ahead *httpx.Ahead, scanner Scanner, r engine.Result) bool {
	head, end := ahead.Head()
	if end == nil {
		return false
	}
	if broke(end) {
		blame := x.call.Blame(end, false)
		ahead.Explain(engine.MarkDelivery(blame.Err, false))
		if r.Status < http.StatusBadRequest {
			r = blame
		}
	} else if scanner != nil {
		_, _ = scanner.Write(head) // a scanner's trouble is not the caller's
		r = scanned(scanner, r)
	}
	x.call.Finish(&r)
	return true
}

func scanned(scanner Scanner, r engine.Result) engine.Result {
	if scanner.Failed() {
		return engine.Result{Outcome: breaker.Failure, Err: errInBody, Status: r.Status}
	}
	return r
}

// waitedFor returns body such that its reads count as waits for the vendor.
func (x *exchange) waitedFor(body io.ReadCloser) io.ReadCloser {
	return &waitedBody{x: x, inner: body}
}

type waitedBody struct {
	x     *exchange
	inner io.ReadCloser
}

func (b *waitedBody) Read(p []byte) (int, error) {
	b.x.call.BeginWait()
	n, err := b.inner.Read(p)
	b.x.call.EndWait()
	return n, err
}

func (b *waitedBody) Close() error { return b.inner.Close() }

// responseBody is the body that the caller reads. Whatever ends it first, of its
// end, a broken read, Close and the call's context, settles the call.
type responseBody struct {
	waitedBody
	status  int
	closed  atomic.Bool // by the caller
	dropped atomic.Bool // inner has been closed
	ended   atomic.Bool

	mu      sync.Mutex // a Close may come during a Read
	scanner Scanner
	err     error // what reads return once the body has ended
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.ended.Load() || b.x.call.Ended() {
		return 0, b.end(b.x.call.Err())
	}
	n, err := b.waitedBody.Read(p)
	if b.scanner != nil {
		b.mu.Lock()
		_, _ = b.scanner.Write(p[:n]) // a scanner's trouble is not the caller's
		b.mu.Unlock()
	}
	if err != nil {
		err = b.end(err)
	}
	return n, err
}

func (b *responseBody) Close() error {
	b.closed.Store(true)
	// Settling comes first, or a read that this Close breaks could pass for the vendor's fault.
	b.settle(nil)
	err := b.drop()
	b.x.call.Finish(&engine.Abandoned)
	return err
}

// Interrupted implements scope.Observer, for a caller that may never come back.
func (b *responseBody) Interrupted() {
	_ = b.end(b.x.call.Err()) // kept for the next read
	_ = b.drop()              // the call has its error
}

func (b *responseBody) drop() error {
	if !b.dropped.CompareAndSwap(false, true) {
		return nil
	}
	return b.inner.Close()
}

// end finishes the call, and returns the error that the caller should see.
func (b *responseBody) end(cause error) error {
	b.settle(cause)
	b.x.call.Finish(&engine.Abandoned)
	return b.err
}

// settle counts the call, once. cause is a read's error, or nil for a Close.
func (b *responseBody) settle(cause error) {
	if b.ended.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended.Load() {
		return
	}
	call := &b.x.call
	r := engine.Result{Status: b.status, Confirmed: b.status/100 == 2}
	switch {
	case broke(cause) || (cause == nil && call.Err() != nil):
		interrupted := call.Err() != nil
		if interrupted {
			cause = engine.ContextError(call)
		}
		failed, _ := b.x.upload.fault()
		r = call.Blame(cause, interrupted && !call.Stalled())
		if failed || b.x.cancelledByChannel(&r) {
			r.Outcome = breaker.Neither
		}
		b.err = engine.MarkDelivery(r.Err, false)
	case cause == nil:
		b.err = http.ErrBodyReadAfterClose
	default:
		b.err = io.EOF
	}
	if b.scanner != nil {
		r = scanned(b.scanner, r)
	}
	call.Settle(&r)
	b.ended.Store(true)
}
