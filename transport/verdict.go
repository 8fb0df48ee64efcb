package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

const prefetchBytes = 16 << 20

// judge makes s the latest attempt, and gives the verdict on it.
func (x *exchange) judge(s *sending) engine.Verdict {
	if x.attempts > 1 && !x.dropped && s.refused() {
		return engine.Verdict{Result: engine.Result{Outcome: breaker.Neither}, NoEffect: true, Unstarted: true}
	}
	httpx.Discard(x.resp)
	if x.resp, x.uploaded = s.resp, s.upload; s.err != nil {
		return x.judgeError(s)
	}
	return x.judgeResponse(s.resp)
}

// judgeError gives the verdict on an attempt that got no response.
func (x *exchange) judgeError(s *sending) engine.Verdict {
	err := s.err
	failed, slow := s.upload.Fault()
	if malformed, unsent := httpx.Malformed(err); malformed && !failed {
		if said, known := engine.Delivery(err); known {
			unsent = said
		}
		return engine.Verdict{Result: engine.Result{Err: err, Outcome: breaker.Neither}, NoEffect: unsent}
	}
	v := engine.Verdict{Result: x.call.Blame(err, failed || slow), NoEffect: s.neverLeft()}
	if failed || (x.cancelledByChannel() && !v.Timeout) {
		v.Outcome = breaker.Neither
		return v
	}
	if !engine.Refusal(err) && !httpx.Untrusted(err) && x.call.Err() == nil {
		// The policy knows permanent errors only in the form that http.Client gives them.
		wanted, _ := retryablehttp.DefaultRetryPolicy(context.Background(), nil, &url.Error{Err: err})
		x.adviseRetry(&v, wanted, false)
	}
	return v
}

// cancelledByChannel covers the old way to cancel, which http.Client's own
// timeout also uses.
func (x *exchange) cancelledByChannel() bool {
	select {
	case <-x.original.Cancel: //nolint:staticcheck // deprecated, but net/http still honours it
		return true
	default:
		return false
	}
}

// judgeResponse gives the verdict on an attempt that got one.
func (x *exchange) judgeResponse(resp *http.Response) engine.Verdict {
	status := resp.StatusCode
	v := engine.Verdict{Result: engine.Result{Status: status, Confirmed: status/100 == 2}}
	prefetch := status != http.StatusSwitchingProtocols && !httpx.DropEmptyBody(x.original, resp) &&
		x.rules.Prefetch != nil && x.rules.Prefetch(resp)
	var ruling Verdict
	switch {
	case status >= http.StatusBadRequest:
		body, end := httpx.ReadAhead(&x.call, resp).Head()
		ruling = x.rules.judge(resp, body)
		if prefetch && httpx.Broke(end) {
			ruling.Retry = max(ruling.Retry, RetryIfRepeatable)
		}
		v.Throttled = status == http.StatusTooManyRequests
		v.NoEffect, v.After = v.Throttled, ruling.After
	case prefetch:
		if _, end := httpx.Prefetch(resp, x.waitedFor(resp.Body), prefetchBytes).Head(); httpx.Broke(end) {
			ruling = Verdict{Outcome: Failure, Retry: RetryIfRepeatable}
		}
	}
	switch ruling.Outcome {
	case Success:
	case Neither:
		v.Outcome = breaker.Neither
	default:
		v.Outcome = breaker.Failure
	}
	x.adviseRetry(&v, ruling.Retry != NoRetry, ruling.Retry == RetryHarmless)
	return v
}

// judge returns the vendor's verdict on an error response.
func (r *Rules) judge(resp *http.Response, body []byte) Verdict {
	v := Verdict{After: httpx.RetryAfter(resp.Header)}
	transient, _ := retryablehttp.DefaultRetryPolicy(context.Background(), resp, nil)
	switch {
	case resp.StatusCode == http.StatusTooManyRequests:
		v.Outcome, v.Retry = Neither, RetryHarmless
	case transient || resp.StatusCode == http.StatusRequestTimeout:
		v.Outcome, v.Retry = Failure, RetryIfRepeatable
	}
	if r.Judge != nil {
		return r.Judge(resp, body, v)
	}
	return v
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
