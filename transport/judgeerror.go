package transport

import (
	"context"
	"errors"
	"net"
	"net/url"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/hashicorp/go-retryablehttp"
)

// judgeError gives the result of an attempt that got no response.
func (a *attempt) judgeError(err error) call.Result {
	bodyFailed, bodySlow := a.source.Fault()
	malformed, noEffect := httpx.Malformed(err)
	noEffect = noEffect && !a.trace.Heard()
	_, said := call.Delivery(err)
	if !malformed || bodyFailed || said {
		// The error of a body that failed is about its source, whatever it says.
		noEffect = !bodyFailed && a.trace.NeverLeft(err)
	}
	stopped := errors.Is(err, httpx.ErrDropped) || errors.Is(err, httpx.ErrSlowConnect)
	r := a.Blame(err, call.Facts{
		BadRequest: malformed || bodyFailed, Cancelled: a.x.cancelledByChannel(), CallersTurn: bodySlow, Unconnected: noEffect,
	})
	r.NoEffect = noEffect
	marked, after := call.AsksForRetry(err)
	switch {
	case call.Refusal(err) && !marked: // by a transport below
		r.Unsent = noEffect && a.Call.Resend() > 0
	case bodyFailed || a.x.cancelledByChannel():
	case stopped:
		a.judgeStop(&r)
	case errors.Is(a.Err(), context.Canceled):
	case malformed: // by Sign, if it is marked
		r.Transient, r.After = marked, after
	default:
		a.judgeNetwork(&r, err)
	}
	r.Outage = r.Fault >= call.Unavailable && r.Transient && (!a.OutOfTime() || a.FarSlowerThanUsual())
	if (r.Transient || r.Fault.Failed()) && !httpx.Untrusted(err) && (stopped || !a.OutOfTime()) {
		a.askRetryHooks(&r)
	}
	return r
}

// judgeStop is for an attempt that its trace has stopped. Healthy servers close connections
// and lose packets too, so the first time that happens a call just goes again.
func (a *attempt) judgeStop(r *call.Result) {
	_, queued := a.trace.Queued()
	r.Transient = true
	r.FreeRetry = a.Call.Resend() == 0 && (a.Call.Repeatable() || r.NoEffect) && a.Call.MayRetry()
	r.HasWait = r.FreeRetry
	switch {
	case queued:
		r.Fault = call.Ours
	case r.NoEffect:
		r.Fault = call.Unreachable
	case r.FreeRetry:
		r.Fault = call.Ours
	default:
		r.Fault = call.Unavailable
	}
}

// judgeNetwork says whether another attempt could get past an error of the base. Only a sign of the
// network can show an outage. Any other error gets a few quick tries.
func (a *attempt) judgeNetwork(r *call.Result, err error) {
	if httpx.Untrusted(err) || httpx.TLSAlert(err) || httpx.ProxyRefused(err) {
		return
	}
	// The policy knows permanent errors only in the form that http.Client gives them.
	r.Transient, _ = retryablehttp.DefaultRetryPolicy(context.Background(), nil, &url.Error{Err: err})
	r.FreeRetry = r.Transient && httpx.TurnedAway(err) // net/http would have resent it, with no budget
	// A host that does not exist is unlikely to come to, unless it has been seen to answer.
	lookup, _ := errors.AsType[*net.DNSError](err)
	unknownHost := lookup != nil && lookup.IsNotFound && !a.Call.Circuit.VendorKnown()
	if r.Fault.Failed() && !r.Timeout && (unknownHost || !httpx.FromNetwork(err)) {
		r.Fault = call.Vendor
	}
}
