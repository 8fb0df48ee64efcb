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
	if engine.Refusal(err) {
		v.Unstarted = v.NoEffect && a.mayStepAside
		return
	}
	if !malformed && !bodyFailed && !httpx.Untrusted(err) && !x.cancelledByChannel() && x.call.Err() == nil {
		// The policy knows permanent errors only in the form that http.Client gives them.
		transient, _ := retryablehttp.DefaultRetryPolicy(context.Background(), nil, &url.Error{Err: err})
		// A host that does not exist will not come to, unless it has been seen to answer.
		if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
			transient = x.call.VendorKnown()
		}
		a.adviseRetry(transient, false)
	}
}
