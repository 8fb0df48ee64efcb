package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

const (
	prefetchBytes = 16 << 20
	errInBody     = redact.Plain("error inside a successful response")
	errOwnWrite   = redact.Plain("holdfast: a conditional write was sent again and got 412, so its first attempt may have taken effect")
)

// judge gives the verdict on an attempt that has been sent, and ends it.
func (a *attempt) judge() {
	panicking := true
	defer func() {
		if panicking {
			httpx.Discard(a.resp)
		}
	}()
	if a.err != nil {
		a.judgeError()
	} else {
		a.judgeResponse()
	}
	if panicking = false; !a.verdict.NoEffect {
		a.x.effects.Add(1)
		if a.err != nil {
			a.x.unanswered.Store(true)
		}
	}
	a.End(&a.verdict)
}

func (a *attempt) judgeResponse() {
	x, resp, v := a.x, a.resp, &a.verdict
	status := resp.StatusCode
	v.Result = engine.Result{Status: status, Confirmed: status/100 == 2}
	prefetch := status != http.StatusSwitchingProtocols && !httpx.DropEmptyBody(x.original, resp) &&
		x.rules.Prefetch != nil && x.rules.Prefetch(resp)
	var ruling Verdict
	switch {
	case status >= http.StatusBadRequest:
		body, end := httpx.ReadAhead(&x.call, resp).Head()
		if ruling = a.rule(body); prefetch && httpx.Broke(end) {
			ruling.Retry = max(ruling.Retry, RetryIfRepeatable)
		}
		v.NoEffect, v.After, v.Busy = status == http.StatusTooManyRequests, ruling.After, a.busy()
	case prefetch:
		if _, end := httpx.Prefetch(resp, &awaitedBody{resp.Body, a}, prefetchBytes).Head(); httpx.Broke(end) {
			ruling = Verdict{Outcome: Failure, Retry: RetryIfRepeatable}
		}
	}
	v.Fault, v.Redirect = faultOf(ruling.Outcome, status), x.rules.redirects(resp)
	if x.rules.Quota != nil && x.call.Stages.Has(engine.LimitStage) && x.call.Settings.Limit.On() {
		quota := x.rules.Quota(resp.Header)
		v.Concurrency, v.Pause = quota.Concurrency, quota.Pause
	}
	a.adviseRetry(ruling.Retry != NoRetry, ruling.Retry == RetryHarmless)
}

// rule returns the verdict of the rules on an error response. They are asked once,
// however many stacks the response passes through.
func (a *attempt) rule(body []byte) Verdict {
	for x := a.below(); x != nil && x.last != nil && sameAnswer(x.last.resp, a.resp); x = x.last.below() {
		if x.rules == a.x.rules && x.last.ruled {
			a.ruling, a.ruled = x.last.ruling, true
			return a.ruling
		}
	}
	a.ruling, a.ruled = a.x.rules.judge(a.resp, body, a.busy()), true
	return a.ruling
}

// busy reports whether a got a 409 that may be for its own key, which an earlier attempt is
// still using.
func (a *attempt) busy() bool {
	if a.resp.StatusCode != http.StatusConflict {
		return false
	}
	for x := a.x; x != nil; x = x.above {
		if x.unanswered.Load() && httpx.HeaderValue(x.keyed.Header, httpx.KeyHeaders[:]...) != "" {
			return true
		}
	}
	return false
}

// sameAnswer sees through a layer that copies a response or wraps its body.
func sameAnswer(a, b *http.Response) bool {
	return a != nil && a.StatusCode == b.StatusCode &&
		(a == b || (a.Header != nil && reflect.ValueOf(a.Header).Pointer() == reflect.ValueOf(b.Header).Pointer()))
}

// judge returns the vendor's verdict on an error response.
func (r *Rules) judge(resp *http.Response, body []byte, busy bool) Verdict {
	v := Verdict{After: httpx.RetryAfter(resp.Header)}
	transient, _ := retryablehttp.DefaultRetryPolicy(context.Background(), resp, nil)
	switch {
	case resp.StatusCode == http.StatusTooManyRequests:
		v.Outcome, v.Retry = Neither, RetryHarmless
	case transient || resp.StatusCode == http.StatusRequestTimeout:
		v.Outcome, v.Retry = Failure, RetryIfRepeatable
	case busy:
		v.Retry = RetryIfRepeatable
	}
	if r.Judge != nil {
		return r.Judge(resp, body, v)
	}
	return v
}

// faultOf says whose doing a response is.
func faultOf(o Outcome, status int) engine.Fault {
	switch {
	case o == Success:
		return engine.NoFault
	case o == Neither && status == http.StatusTooManyRequests:
		return engine.Throttled
	case o == Neither:
		return engine.Ours
	}
	switch status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusTooManyRequests:
		return engine.Account
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		521, 522, 523, 524, 529: // Cloudflare's for an origin that is down, and "overloaded"
		return engine.Unavailable
	default:
		return engine.Vendor
	}
}

// adviseRetry says in the verdict whether a retry could help, and whether one is safe
// and possible. harmless says that the response itself shows a repeat to be safe.
func (a *attempt) adviseRetry(transient, harmless bool) {
	x, v := a.x, &a.verdict
	if !x.call.Stages.Has(engine.RetryStage) {
		return
	}
	if x.rules.CheckRetry != nil {
		transient, _ = x.rules.CheckRetry(a.HookContext(), a.preview(), a.clientError()) // the caller gets the attempt's own result
	}
	if v.Transient = transient; !transient {
		return
	}
	safe := x.repeatable || v.NoEffect || (harmless && x.call.Repeat() != engine.RepeatUnsafe)
	if v.Repeatable = safe && x.upload.replayable(); v.Repeatable && x.rules.Backoff != nil {
		retry := &x.call.Settings.Retry
		v.Wait, v.HasWait = x.rules.Backoff(retry.Base, retry.Max, a.Info.Resend, a.preview()), true
	}
}

// clientError returns the attempt's error as http.Client would, which is how hooks
// written for go-retryablehttp expect it.
func (a *attempt) clientError() error {
	if a.verdict.Err == nil {
		return nil
	}
	req := a.x.original
	return &url.Error{Op: req.Method, URL: redact.URL(req.URL, a.x.rules.MaskPath), Err: a.verdict.Err}
}

// preview returns a copy of the response whose body a hook can read without taking it
// from the caller. It has no trailers, which may yet be arriving.
func (a *attempt) preview() *http.Response {
	r := a.resp
	if r == nil {
		return nil
	}
	// Only a hook that reads the body makes the caller wait for it.
	body := httpx.NewLazyBody(context.Background(), func() (io.ReadCloser, error) {
		var head []byte
		if r.StatusCode != http.StatusSwitchingProtocols && (r.StatusCode >= http.StatusBadRequest || !httpx.IsStream(r)) {
			head, _ = httpx.ReadAhead(&a.x.call, r).Head()
		}
		return io.NopCloser(bytes.NewReader(head)), nil
	})
	return &http.Response{
		Status: r.Status, StatusCode: r.StatusCode, Proto: r.Proto, ProtoMajor: r.ProtoMajor, ProtoMinor: r.ProtoMinor,
		Header: r.Header, Body: body, ContentLength: r.ContentLength, TransferEncoding: r.TransferEncoding,
		Close: r.Close, Uncompressed: r.Uncompressed, Request: r.Request, TLS: r.TLS,
	}
}

// scanned returns r, or a failure if the scanner found one in the body.
func scanned(scanner Scanner, r engine.Result) engine.Result {
	if scanner.Failed() {
		return engine.Result{Fault: engine.Vendor, Err: errInBody, Status: r.Status}
	}
	return r
}

// mend replaces the body of an error response if the Mend rule has a better one.
func (r *Rules) mend(ctx context.Context, resp *http.Response) {
	body, _ := httpx.ReadAhead(ctx, resp).Head()
	if body = r.Mend(resp, body); body == nil {
		return
	}
	httpx.Discard(resp)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if resp.Header = resp.Header.Clone(); resp.Header == nil {
		resp.Header = http.Header{}
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	resp.Header.Set("Content-Type", "application/json")
	httpx.Prefetch(resp, resp.Body, len(body)) // so that the call can finish now
}
