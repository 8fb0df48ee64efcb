package transport

import (
	"io"
	"net/http"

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
	if x.rules.Mend != nil && resp.StatusCode >= http.StatusBadRequest {
		x.rules.mend(call, resp)
	}
	if resp.Body == http.NoBody {
		call.Finish(&v.Result)
		return resp, nil
	}

	var scanner Scanner
	if x.rules.Scan != nil && x.stack.has(breakerStage|fallbackStage) && resp.StatusCode < http.StatusBadRequest {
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
	body.stream, resp.Body = stream, body
	call.Observe(body)
	if below, ok := body.inner.(*responseBody); ok {
		below.above.Store(body)
		if below.dropped.Load() {
			below.tellAbove()
		}
	}
	return resp, nil
}

// finishAhead finishes the call if its body is already all in memory.
func (x *exchange) finishAhead(ahead *httpx.Ahead, scanner Scanner, r engine.Result) bool {
	head, end := ahead.Head()
	if end == nil {
		return false
	}
	if httpx.Broke(end) {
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
	return &waitedBody{call: &x.call, ReadCloser: body}
}

type waitedBody struct {
	io.ReadCloser
	call *engine.Call
}

func (b *waitedBody) Read(p []byte) (n int, err error) {
	b.call.Await(func() { n, err = b.ReadCloser.Read(p) })
	return n, err
}
