package transport

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
)

// A Verdict is what a response means. Retries, holds, limits, the breaker, fallbacks and
// spans all go by it. The caller gets the response as it came.
type Verdict struct {
	Outcome Outcome
	Retry   Retrying
	// After is the least wait before a retry. The standard is Retry-After-Ms or
	// Retry-After, and for a throttle also RateLimit-Reset or X-RateLimit-Reset, unless the
	// matching Remaining header shows that some allowance is left. If it does not fit the
	// deadline there is no retry. A call with no deadline waits a minute at most, or the next of Retry.Waits.
	After time.Duration
	// AllRoutes says that a throttle concerns every route of its credential and Rules.Account.
	// If After is too long to wait for, calls on all of them are refused until then.
	AllRoutes bool

	unauthenticated bool // it is what gRPC and Connect say in place of a 401
}

// A JudgeFunc returns the verdict on a response, given the standard one. It must not read
// resp.Body, or keep body.
type JudgeFunc = func(resp *http.Response, body []byte, standard Verdict) Verdict

// An Outcome says how a response counts: as a success, a failure, a throttle or neither.
// It is unrelated to policy.Outcome, which says in a report how a whole call ended.
type Outcome uint8

// The outcomes of a response. The standard verdict is Success, Failure or Neither, or
// Throttled for a 403 that asks for a wait. A judge can be more exact with the others.
const (
	// Success says that the vendor is up, whatever it thinks of the request.
	Success Outcome = iota
	// Failure counts against the circuit. With 401, 402, 403 or 429 it means
	// AccountFailure, and with 502, 503, 504, 521 to 524 or 529, Unavailable.
	Failure
	// Neither counts as no success and no failure. With 429 it means Throttled.
	Neither
	// Rejected is an error about this one request. The breaker takes it for a success.
	Rejected
	// Throttled says "too many": calls slow down, and no circuit opens. With RetryHarmless
	// it also says that nothing was done, for policy.NotSent.
	Throttled
	// AccountFailure says that the credential is dead or its quota spent. It counts
	// against the calls that use that credential, and none of them is held.
	AccountFailure
	// Unavailable is a Failure that is likely to pass, so a call may wait for that.
	Unavailable
)

// Retrying says whether a response calls for another attempt.
type Retrying uint8

// The choices of Retrying.
const (
	NoRetry           Retrying = iota
	RetryIfRepeatable          // if the request may take effect twice
	RetryHarmless              // for any request: this answer shows that a repeat does no harm
)

// HeaderWait returns the wait that the header called name asks for, or zero. It reads
// seconds, a duration such as 6m0s, a Unix time in seconds or milliseconds, and a date as
// in HTTP or RFC 3339. If name ends in "-Ms", a number is milliseconds. A time is
// compared with the Date header, if there is one.
func HeaderWait(h http.Header, name string) time.Duration { return httpx.Wait(h, name) }

// standardVerdict returns what plain HTTP makes of an error status. busy says that a 409 may
// be for the request's own key.
func standardVerdict(resp *http.Response, body []byte, busy bool) Verdict {
	v := Verdict{After: httpx.RetryAfter(resp.Header)}
	transient, _ := retryablehttp.DefaultRetryPolicy(context.Background(), resp, nil)
	switch {
	case resp.StatusCode == http.StatusTooManyRequests:
		v.Outcome, v.Retry = Neither, RetryHarmless
		if isResourceExhausted(resp, body) {
			v.Retry = RetryIfRepeatable
		}
		v.After = httpx.ThrottleWait(resp.Header)
	case resp.StatusCode == http.StatusForbidden && v.After > 0:
		v.Outcome, v.Retry = Throttled, RetryHarmless
	case transient || resp.StatusCode == http.StatusRequestTimeout:
		v.Outcome, v.Retry = Failure, RetryIfRepeatable
	case busy:
		v.Retry = RetryIfRepeatable
	}
	return v
}

// isResourceExhausted recognises the status by which Connect, Twirp and gRPC gateways report
// a throttle, but also a handler that ran and whose reply was too big.
func isResourceExhausted(resp *http.Response, body []byte) bool {
	var status struct{ Code json.RawMessage }
	_ = json.Unmarshal(body, &status) // any other body has no code
	code := string(status.Code)
	return code == `"resource_exhausted"` || code == "8" || resp.Header.Get("Grpc-Status") == "8"
}

// fault returns whose doing a response with this verdict and status is.
func (v Verdict) fault(status int) call.Fault {
	switch o := v.Outcome; {
	case o == Success, o == Rejected:
		return call.NoFault
	case o == Throttled, o == Neither && status == http.StatusTooManyRequests:
		return call.Throttled
	case o == Neither:
		return call.Ours
	case o == AccountFailure:
		return call.Account
	case o == Unavailable:
		return call.Unavailable
	}
	switch status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusTooManyRequests:
		return call.Account
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		521, 522, 523, 524, 529: // Cloudflare's for an origin that is down, and "overloaded"
		return call.Unavailable
	default:
		return call.Vendor
	}
}

// nothingDone reports whether the vendor turned the request away without acting on it.
func (v Verdict) nothingDone(status int) bool {
	fault := v.fault(status)
	if status == http.StatusTooManyRequests {
		return v.Retry != RetryIfRepeatable && (fault == call.Throttled || fault == call.Account)
	}
	return v.Retry == RetryHarmless && fault == call.Throttled
}

// result returns what v makes of a response with this status.
func (v Verdict) result(status int) call.Result {
	r := call.Result{
		Status: status, Fault: v.fault(status), After: v.After, AllRoutes: v.AllRoutes, NoEffect: v.nothingDone(status),
		Confirmed: status/100 == 2 && v.Outcome == Success, Rejected: v.Outcome == Rejected,
		Transient: v.Retry != NoRetry, Harmless: v.Retry == RetryHarmless,
	}
	r.Outage = r.Transient && (r.Fault == call.Throttled || r.Fault > call.Account)
	return r
}
