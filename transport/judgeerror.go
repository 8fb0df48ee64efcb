package transport

import (
	"context"
	"errors"
	"net"
	"net/url"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// judgeError gives the verdict on an attempt that got no response.
func (a *attempt) judgeError() {
	x, err, v := a.x, a.err, &a.verdict
	bodyFailed, bodySlow := a.source.Fault()
	malformed, unsent := httpx.Malformed(err)
	if said, known := engine.Delivery(err); known {
		unsent = said
	}
	if v.NoEffect = a.neverLeft(); malformed && !bodyFailed {
		v.NoEffect = unsent
	}
	v.Result = a.Blame(err, engine.Evidence{
		BadRequest: malformed || bodyFailed, Cancelled: x.cancelledByChannel(), CallersTurn: bodySlow,
		Unconnected: v.NoEffect,
	})
	retry, after := engine.AsksForRetry(err)
	switch {
	case engine.Refusal(err) && !retry:
		v.Unstarted = v.NoEffect && a.mayStepAside()
	case bodyFailed || x.cancelledByChannel() || x.call.Err() != nil:
	case errors.Is(err, httpx.ErrDropped) || errors.Is(err, httpx.ErrSlowConnect):
		a.judgeStop()
	case malformed && retry: // by Sign
		v.After = after
		a.adviseRetry(true, false)
	case !malformed && !httpx.Untrusted(err) && !engine.Refusal(err):
		a.adviseRetry(a.mayMend(), false)
	}
}

// judgeStop is for an attempt that its trace has stopped. Healthy servers close connections
// and lose packets too, so the first time that happens a call just goes again.
func (a *attempt) judgeStop() {
	v := &a.verdict
	_, queued := a.out.trace.Queued()
	a.adviseRetry(true, false)
	if v.Free = a.Resend == 0 && v.Repeatable; v.Free {
		v.Wait, v.HasWait = 0, true
	}
	switch {
	case queued:
		v.Fault = engine.Ours
	case v.NoEffect:
		v.Fault = engine.Unreachable
	case v.Free:
		v.Fault = engine.Ours
	default:
		v.Fault = engine.Unavailable
	}
}

// mayMend reports whether another attempt could get past a's network error.
func (a *attempt) mayMend() bool {
	// A host that does not exist will not come to, unless it has been seen to answer.
	if lookup, ok := errors.AsType[*net.DNSError](a.err); ok && lookup.IsNotFound {
		return a.x.call.VendorKnown()
	}
	if httpx.ProxyRefused(a.err) {
		return false
	}
	// The policy knows permanent errors only in the form that http.Client gives them.
	transient, _ := retryablehttp.DefaultRetryPolicy(context.Background(), nil, &url.Error{Err: a.err})
	return transient
}
