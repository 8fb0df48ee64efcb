package httpx

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/engine"
)

// rejection is a fault in the request, found before anything was sent.
type rejection struct{ error }

func (e *rejection) Unwrap() error { return e.error }

// Reject marks err as the request's own fault: never sent, not worth a retry,
// and no sign of the vendor's health.
func Reject(err error) error { return engine.MarkDelivery(&rejection{err}, true) }

// net/http gives these errors no type.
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

// Malformed reports whether err blames the request, and if so whether that was
// found before any of it was sent.
func Malformed(err error) (malformed, unsent bool) {
	if _, ok := errors.AsType[*rejection](err); ok {
		return true, true
	}
	if _, ok := errors.AsType[*net.AddrError](err); ok {
		return true, true
	}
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

// notResent returns why net/http's HTTP/2 client would have resent a request, if
// err says that only the lack of GetBody stopped it.
func notResent(err error) (cause string, ok bool) {
	rest, ok := strings.CutPrefix(err.Error(), "http2: Transport: cannot retry err [")
	cause, _, _ = strings.Cut(rest, "]")
	return strings.TrimPrefix(cause, "http2: "), ok
}

// turnedAway reports whether err says that an HTTP/2 connection declined a
// request that has no GetBody, without acting on it.
func turnedAway(err error) bool {
	if cause, ok := notResent(err); ok {
		return strings.HasSuffix(cause, "graceful shutdown GOAWAY") || strings.Contains(cause, "; REFUSED_STREAM")
	}
	return err.Error() == "net/http: cannot rewind body after connection loss"
}

// closedWhileIdle reports whether err says that net/http had closed an HTTP/1
// connection before it could write the request to it.
func closedWhileIdle(err error) bool { return err.Error() == "http: server closed idle connection" }

// Broke reports whether a read's error is other than a clean end.
func Broke(err error) bool { return err != nil && err != io.EOF } //nolint:errorlint // only the bare EOF is clean

// FailedToConnect reports whether err came from setting up a connection.
func FailedToConnect(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect"
	}
	_, lookup := errors.AsType[*net.DNSError](err)
	return lookup || Untrusted(err)
}

// Untrusted reports whether err is a TLS failure that no retry will mend.
func Untrusted(err error) bool {
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	return certificate || isSchemeMismatch(err)
}

// isSchemeMismatch finds the one error that http.Client looks for by its exact
// type, and that must therefore reach it unwrapped.
func isSchemeMismatch(err error) bool {
	record, ok := err.(tls.RecordHeaderError) //nolint:errorlint // see above
	return ok && string(record.RecordHeader[:]) == "HTTP/"
}
