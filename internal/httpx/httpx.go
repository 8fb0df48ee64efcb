// Package httpx holds the handling of requests, bodies and errors that the
// layers share.
package httpx

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/redact"
)

// Next is embedded by a layer to reach the RoundTripper below it.
type Next struct{ rt http.RoundTripper }

// NewNext returns a Next for rt, or for the default base if rt is nil.
func NewNext(rt http.RoundTripper) Next {
	if rt == nil || rt == (*http.Transport)(nil) {
		rt = DefaultBase()
	}
	return Next{Direct(rt)}
}

// Send passes req down. It returns either an error or a response with a body,
// even if the RoundTripper below is careless about that.
func (n Next) Send(req *http.Request) (*http.Response, error) {
	resp, err := n.rt.RoundTrip(req)
	switch {
	case err != nil:
		Discard(resp)
		return nil, err
	case resp == nil:
		return nil, redact.Plain("holdfast: a RoundTripper returned neither a response nor an error")
	case resp.Body == nil && resp.ContentLength > 0 && req.Method != http.MethodHead:
		return nil, redact.Plain("holdfast: a RoundTripper returned a response with a length but no body")
	case resp.Body == nil:
		resp.Body = http.NoBody
	case resp.StatusCode >= http.StatusBadRequest || len(resp.Trailer) > 0:
		resp = ShieldTrailers(req, resp)
	}
	return resp, nil
}

// CloseIdleConnections passes http.Client's request down to the base.
func (n Next) CloseIdleConnections() {
	if closer, ok := n.rt.(interface{ CloseIdleConnections() }); ok {
		closer.CloseIdleConnections()
	}
}

// CheckRequest refuses a request that no layer could even look at.
func CheckRequest(req *http.Request) error {
	switch {
	case req == nil:
		return Reject(errors.New("holdfast: nil Request"))
	case req.URL == nil:
		return Refuse(req, Reject(errors.New("holdfast: nil Request.URL")))
	case req.Header == nil:
		return Refuse(req, Reject(errors.New("holdfast: nil Request.Header")))
	default:
		return nil
	}
}

// Refuse closes the body of a request that will not be sent, as a RoundTripper
// must, and returns err.
func Refuse(req *http.Request, err error) error {
	if req.Body != nil {
		_ = req.Body.Close() // err says more
	}
	return MarkDelivery(req, err, true)
}

// BeforeSending runs a user's hook, and closes req's body if the hook panics.
func BeforeSending(req *http.Request, hook func()) {
	returned := false
	defer func() {
		if !returned {
			_ = Refuse(req, nil) // there is no error to return
		}
	}()
	hook()
	returned = true
}

// Discard closes a response that no caller will see. resp may be nil.
func Discard(resp *http.Response) {
	if resp != nil && resp.Body != nil {
		_ = resp.Body.Close() // nothing could be done about it
	}
}

// Redirected reports whether an earlier response led to req.
func Redirected(req *http.Request) bool { return req.Response != nil }

// MarkDelivery records in err whether the caller's request had no effect.
func MarkDelivery(req *http.Request, err error, unsent bool) error {
	if isSchemeMismatch(err) {
		return err
	}
	// A POST that was answered with a redirect has been processed.
	unsent = unsent && !Redirected(req)
	if !unsent && FailedToConnect(err) {
		return call.MarkSent(err) // a transport above would take a failed dial for "not sent"
	}
	return call.MarkDelivery(err, unsent)
}

// IsRead reports whether method is one that HTTP defines as having no effect.
func IsRead(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	default:
		return false
	}
}

// HasBody reports whether req has a body to send.
func HasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// Same is a != nil && a == b, for values of a type that may not allow that.
func Same(a, b any) bool { return a != nil && reflect.ValueOf(a).Comparable() && a == b }
