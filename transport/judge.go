package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

const (
	inspectBytes = 16 << 20
	errOwnWrite  = redact.Plain("holdfast: a conditional write was sent again and got 412, so its first attempt may have taken effect")
)

// judge gives the result of an attempt that has been sent. It ends the attempt, or has its body do so.
func (a *attempt) judge(err error) call.Result {
	var r call.Result
	if err == nil {
		r, err = a.judgeResponse()
	}
	if err != nil {
		httpx.Discard(a.resp)
		a.resp = nil
		r = a.judgeError(err)
	}
	if a.effectBelow.Load() {
		r.NoEffect = false
	}
	a.Judged(&r)
	if r.Err != nil {
		a.End(&r)
		return r
	}
	a.deliverBody()
	r.Answer = a
	return r
}

// judgeResponse returns an error if the attempt ended while it waited for a stream's first event.
func (a *attempt) judgeResponse() (call.Result, error) {
	c, status := &a.Call, a.resp.StatusCode
	tookEffect, unanswered := c.Earlier()
	// A 409 may be for the request's own key, which an earlier attempt is still using.
	busy := status == http.StatusConflict && unanswered && hasKey(a.x.req)
	v, err := a.applyRules(busy)
	if err != nil {
		return call.Result{}, err
	}
	renewed, tokenWait := a.judgeToken(v)
	if renewed {
		v = Verdict{Outcome: Neither, Retry: RetryHarmless}
	}
	r := v.result(status)
	r.Stream, r.Busy, r.Redirect = a.body.stream, busy, isRedirect(a.resp) && a.rules.follows(a.x.req)
	r.NoEffect = (renewed || r.NoEffect) && c.Repeat != call.RepeatUnsafe && !a.trace.Resent()
	if a.broke != nil {
		a.blameBreak(&r)
	}
	if a.rules.Quota != nil && c.Settings.Limit.On() {
		quota := a.rules.Quota(a.resp.Header)
		r.Concurrency, r.Remaining, r.Pause = quota.Concurrency, quota.Remaining, quota.Pause
	}
	a.askRetryHooks(&r)
	if renewed {
		// It lacked only a good token, so it goes again however many attempts it has had.
		r.FreeRetry, r.Busy, r.Wait, r.HasWait = true, true, tokenWait, true
	}
	if status == http.StatusPreconditionFailed && tookEffect && !a.x.Reads() {
		httpx.Discard(a.resp)
		r.Err = call.MarkSent(errOwnWrite)
	}
	return r, nil
}

// blameBreak explains a body that broke as it was read ahead. After an error status that changes nothing else.
func (a *attempt) blameBreak(r *call.Result) {
	blame := a.Blame(a.broke, call.Facts{Cancelled: a.x.cancelledByChannel()})
	a.broke = call.MarkDelivery(blame.Err, false)
	if buffered := httpx.FindBuffered(a.resp.Body); buffered != nil {
		buffered.Explain(a.broke)
	}
	if r.Status >= http.StatusBadRequest {
		a.broke = nil
		return
	}
	r.Timeout, r.Reason = blame.Timeout, blame.Cause()
	if !blame.Fault.Failed() {
		r.Fault, r.Outage = call.Ours, false
	}
}

// applyRules reads as much of the response as the rules need, and has them judge it.
func (a *attempt) applyRules(busy bool) (Verdict, error) {
	if a.resp.StatusCode == http.StatusSwitchingProtocols {
		return Verdict{}, nil
	}
	hasBody := !httpx.DropEmptyBody(a.x.req, a.resp)
	if a.rules.CheckRetry != nil {
		a.resp = httpx.ShieldTrailers(a.x.req, a.resp) // the hook may read any body ahead
	}
	resp := a.resp
	if resp.StatusCode < http.StatusBadRequest {
		framing := httpx.FramingOf(a.x.req, resp)
		if !framing.IsStream(resp) {
			a.makeResumable()
		}
		a.body.stream = hasBody && a.isStream(framing)
		if hasBody {
			resp.Body = &awaitedBody{ReadCloser: resp.Body, attempt: a}
		}
		return a.inspect(framing, hasBody)
	}
	body, end := a.errorBody()
	body = httpx.Decoded(resp, body, inspectBytes)
	v := ask(a.rules.Judge, resp, body, standardVerdict(resp, body, busy))
	if end == nil {
		resp.Body = &awaitedBody{ReadCloser: resp.Body, attempt: a}
	}
	if httpx.Broke(end) {
		a.broke = end
	}
	if a.broke != nil && a.rules.Inspect != nil {
		v.Retry = max(v.Retry, RetryIfRepeatable) // such rules want whole answers
	}
	return v, nil
}

// errorBody reads ahead the body of an error response. Under Observe the caller must not be kept
// waiting, so a Judge gets only what came with the headers.
func (a *attempt) errorBody() (body []byte, end error) {
	const withHeaders = 5 * time.Millisecond
	if !a.Call.Settings.Observe {
		return httpx.ReadAhead(a, a.resp).Head()
	}
	if a.rules.Judge == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(a, withHeaders)
	defer cancel()
	return httpx.ReadAhead(ctx, a.resp).Head()
}

// inspect judges a response whose status claims success.
func (a *attempt) inspect(framing httpx.Framing, hasBody bool) (v Verdict, _ error) {
	resp, stream, limit := a.resp, a.body.stream, a.Call.FirstEventLimit()
	var judge JudgeFunc
	if a.rules.Inspect != nil {
		judge = a.rules.Inspect(resp)
	}
	var isFinal func([]byte) bool
	if judge != nil && a.rules.FinalEvent != nil {
		isFinal = a.rules.FinalEvent(resp)
		hasBody = hasBody || isFinal != nil // it ought to have
	}
	byEvent := hasBody && framing.CanSplit(resp) && (judge != nil || (limit != nil && stream && a.rules.Inspect == nil))
	whole := judge != nil && hasBody && !stream
	observing := a.Call.Settings.Observe // then the caller must not wait for any of the body

	var rest *inspectedBody
	switch {
	case framing.IsRPC():
		rest = &inspectedBody{attempt: a, frames: rpcFrames{framing: framing}}
		v = ask(judge, resp, nil, rest.awaitStatus(hasBody))
	case byEvent:
		rest = &inspectedBody{judge: judge, isFinal: isFinal, attempt: a, events: httpx.Splitter{Framing: framing}}
		if observing {
			break
		}
		late, broke := rest.awaitFirstEvent(limit)
		if late {
			return v, a.Err()
		}
		a.broke = broke
		if !rest.content { // an error that shares a read with earlier content is no first event
			v = rest.verdict
		}
	case whole && observing:
		rest = &inspectedBody{judge: judge, attempt: a, whole: new(bytes.Buffer)}
	case whole:
		body, end := httpx.Prefetch(resp, inspectBytes).Head()
		if httpx.Broke(end) {
			a.broke = end
		} else {
			v = ask(judge, resp, httpx.Decoded(resp, body, inspectBytes), v)
		}
	default:
		v = ask(judge, resp, nil, v)
	}
	if rest != nil && hasBody && (v.Outcome == Success || rest.unfinished) {
		rest.ReadCloser, resp.Body, a.body.rest = resp.Body, rest, rest
	}
	if a.broke != nil {
		v = Verdict{Outcome: Failure, Retry: RetryIfRepeatable}
	}
	return v, nil
}

// isStream reports whether a's response may outlast the total timeout.
func (a *attempt) isStream(framing httpx.Framing) bool {
	if said := a.Call.Overrides.Stream; said != nil {
		return *said
	}
	return framing.IsStream(a.resp) || (a.rules.Stream != nil && a.rules.Stream(a.resp))
}

// ask returns judge's verdict on a response or an event. judge may be nil.
func ask(judge JudgeFunc, resp *http.Response, body []byte, v Verdict) Verdict {
	if judge == nil {
		return v
	}
	v = judge(resp, body, v)
	if v.Outcome == Throttled && v.After == 0 {
		v.After = httpx.ThrottleWait(resp.Header)
	}
	return v
}

// mend replaces the body of an error response if the Mend rule has a better one.
func (a *attempt) mend() {
	resp := a.resp
	if a.rules.Mend == nil || resp.StatusCode < http.StatusBadRequest {
		return
	}
	mended := false
	defer func() {
		if !mended {
			a.Discard() // the rule has panicked
		}
	}()
	body, _ := httpx.ReadAhead(context.WithoutCancel(a), resp).Head()
	body = a.rules.Mend(resp, httpx.Decoded(resp, body, inspectBytes))
	mended = true
	if body == nil {
		return
	}
	a.Discard()
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	setHeader(resp, "Content-Type", "application/json")
	resp.Header.Del("Content-Encoding")
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
}
