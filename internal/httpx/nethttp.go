package httpx

// This file holds all that the kit assumes of net/http beyond its documentation.
// nethttp_test.go pins each assumption, so a new Go release that breaks one fails there.

import (
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// The starts of errors to which net/http gives no type.
var (
	refusedBeforeSending = []string{
		"net/http: invalid header", "net/http: invalid trailer", "net/http: invalid method",
		"net/http: can't write control character", "unsupported protocol scheme",
		"http: no Host in request URL", "http: invalid Host header", "http: Request.ContentLength=",
		"http2: invalid ", "invalid Host header", "invalid HTTP header", "invalid HTTP trailer", "invalid request :path",
		"invalid Upgrade request header", "invalid Transfer-Encoding request header",
		"invalid Connection request header", "request header list larger than peer's advertised limit",
	}
	foundWhileSending = []string{
		"http: ContentLength=", "invalid Trailer key", "request body larger than specified content length",
	}
)

// blamesRequest reports whether err is net/http's complaint about a request, and if so
// whether it was made before anything was sent.
func blamesRequest(err error) (blames, unsent bool) {
	// Only the start counts: other errors quote what the server sent.
	for ; err != nil; err = errors.Unwrap(err) {
		text := strings.TrimPrefix(err.Error(), "net/http: HTTP/1.x transport connection broken: ")
		says := func(start string) bool {
			return strings.HasPrefix(text, start) || strings.HasPrefix(text, "http2: "+start)
		}
		if slices.ContainsFunc(refusedBeforeSending, says) {
			return true, true
		}
		if slices.ContainsFunc(foundWhileSending, says) {
			return true, false
		}
	}
	return false, false
}

// innermostText returns the text of err without what wrappers of the base have added.
func innermostText(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

// notResent returns why the HTTP/2 client would have resent a request, if err says that
// only the lack of GetBody stopped it.
//
// That client resends after GOAWAY and REFUSED_STREAM, which promise that nothing was
// done, and after a PROTOCOL_ERROR reset, which does not. This error is the only place
// where it tells them apart.
func notResent(err error) (cause string, ok bool) {
	rest, ok := strings.CutPrefix(innermostText(err), "http2: Transport: cannot retry err [")
	cause, _, _ = strings.Cut(rest, "]")
	return strings.TrimPrefix(cause, "http2: "), ok
}

// TurnedAway reports whether err says that an HTTP/2 connection declined a
// request that has no GetBody, without acting on it.
func TurnedAway(err error) bool {
	if cause, ok := notResent(err); ok {
		return strings.HasSuffix(cause, "graceful shutdown GOAWAY") || strings.Contains(cause, "; REFUSED_STREAM")
	}
	return innermostText(err) == "net/http: cannot rewind body after connection loss"
}

// closedWhileIdle reports whether err says that net/http had closed an HTTP/1
// connection before it could write the request to it.
func closedWhileIdle(err error) bool {
	return innermostText(err) == "http: server closed idle connection"
}

// lostConnection reports whether err is one of those in which net/http says, with no type to show
// it, that a connection or a stream failed, or that a proxy could not reach the server.
func lostConnection(err error) bool {
	text := innermostText(err)
	starts := []string{"http2: ", "http: server closed", "net/http: ", "stream error: ", "connection error: ", "malformed HTTP", "Bad Gateway", "Service Unavailable", "Gateway Timeout"}
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(text, start) })
}

// isSchemeMismatch finds the one error that http.Client looks for by its exact
// type, and that must therefore reach it unwrapped.
func isSchemeMismatch(err error) bool {
	record, ok := err.(tls.RecordHeaderError) //nolint:errorlint // see above
	return ok && string(record.RecordHeader[:]) == "HTTP/"
}

// ProxyRefused reports whether a proxy answered CONNECT with 403 or 407. net/http's
// error is the reason phrase alone.
func ProxyRefused(err error) bool {
	text := innermostText(err)
	return strings.EqualFold(text, http.StatusText(http.StatusForbidden)) ||
		strings.EqualFold(text, http.StatusText(http.StatusProxyAuthRequired))
}

// startsHTTP2Request reports whether a field that a trace is shown begins a request in HTTP/2.
// From then on, another connection before any answer means a resend that may be a duplicate.
// The same connection again does not, because a PROTOCOL_ERROR reset retires it. The client
// looks at the context between GotConn and writing, so cancelling there stops the resend.
func startsHTTP2Request(field string) bool { return field == ":method" }

// streamEnded reports whether an HTTP/2 response ended with its headers. One that
// is merely empty may have trailers to come, or a server still reading the upload.
// net/http shows the end by a body without state, and by a length that no header gave.
func streamEnded(resp *http.Response) bool {
	return reflect.TypeOf(resp.Body).Size() == 0 || (resp.ContentLength == 0 && resp.Header["Content-Length"] == nil)
}

// KeyHeader is the usual name of an idempotency key.
const KeyHeader = "Idempotency-Key"

// KeyHeaders are the names that net/http takes for one.
var KeyHeaders = [...]string{KeyHeader, "X-Idempotency-Key"}

// ForbidReplay changes req so that the HTTP/1 client will not resend it when a reused
// connection breaks. It does that to reads, and to anything with an idempotency
// key, provided that it can get the body again.
func ForbidReplay(req *http.Request) {
	if !IsRead(req.Method) {
		hideKeys(req)
		return
	}
	req.GetBody = nil
	if !HasBody(req) && req.ContentLength == 0 {
		req.Body = emptyBody{}
	}
}

// hideKeys spells req's idempotency keys in lower case, which servers accept and net/http
// overlooks. The map that req had is not changed.
func hideKeys(req *http.Request) {
	for _, name := range KeyHeaders {
		if values, ok := req.Header[name]; ok {
			req.Header = maps.Clone(req.Header)
			delete(req.Header, name)
			lower := strings.ToLower(name)
			req.Header[lower] = slices.Concat(values, req.Header[lower])
		}
	}
}

// emptyBody is empty in a way that net/http cannot see without reading it.
type emptyBody struct{}

func (emptyBody) Read([]byte) (int, error) { return 0, io.EOF }
func (emptyBody) Close() error             { return nil }

// retireConnection makes req the last new request on its connection. The HTTP/2 client
// honours Close too, and lets the other streams finish.
func retireConnection(req *http.Request) { req.Close = true }
