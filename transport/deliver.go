package transport

import (
	"net/http"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// deliver hands the last attempt's result to the caller, and sees to it that the
// call is settled and finished: now, or when the body ends.
func (x *exchange) deliver(v *engine.Verdict) (*http.Response, error) {
	call, resp := &x.call, x.response()
	if v.Err != nil {
		httpx.Discard(resp)
		call.Finish(&v.Result)
		if x.last == nil && v.Err == x.original.Context().Err() { //nolint:errorlint // only the bare error
			return nil, v.Err // the context had ended before the call began, and callers compare it with ==
		}
		return nil, httpx.MarkDelivery(x.original, v.Err, !call.HadEffect())
	}
	if resp.StatusCode == http.StatusPreconditionFailed && x.effects.Load() > 1 && !httpx.IsRead(x.original.Method) {
		httpx.Discard(resp)
		call.Finish(&v.Result)
		return nil, engine.MarkSent(errOwnWrite)
	}
	if v.Redirect {
		x.stack.expectHop(resp, call.Redirect(v.Result))
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		call.HandOver(&v.Result)
		return resp, nil
	}
	failed := resp.StatusCode >= http.StatusBadRequest
	if failed && x.rules.Mend != nil && !call.Settings.Observe && !x.mendedAbove() {
		x.rules.mend(call, resp)
	}
	if resp.Body == http.NoBody {
		call.Finish(&v.Result)
		return resp, nil
	}
	if buffered, ok := resp.Body.(*httpx.BufferedBody); ok && x.finishBuffered(buffered, v.Result) {
		return resp, nil
	}
	j := &x.last.judgement
	if j.stream {
		call.BeginStream()
	}
	// A fault that is already known counts now, since the caller may never read the body.
	if failed || (j.Outcome != Success && j.broke == nil) || (j.stream && call.Probing()) {
		call.Settle(&v.Result)
	}
	x.body.replace(x.last)
	return resp, nil
}

// mendedAbove reports whether an earlier stack will apply the same Mend rule.
func (x *exchange) mendedAbove() bool {
	above := x.above()
	for above != nil && above.rules != x.rules {
		above = above.above()
	}
	return above != nil
}

// finishBuffered finishes the call if its body is already all in memory.
func (x *exchange) finishBuffered(buffered *httpx.BufferedBody, r engine.Result) bool {
	_, end := buffered.Head()
	if end == nil {
		return false
	}
	if httpx.Broke(end) {
		blame := x.last.Blame(end, engine.Evidence{})
		buffered.Explain(engine.MarkDelivery(blame.Err, false))
		if r.Status < http.StatusBadRequest {
			r = blame
		}
	}
	r = x.last.judgement.rest.amend(r)
	x.call.Finish(&r)
	return true
}
