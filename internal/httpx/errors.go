package httpx

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/redact"
)

// rejection is a fault in the request, found before anything was sent.
type rejection struct{ error }

func (e *rejection) Unwrap() error { return e.error }

// Reject marks err as the request's own fault: never sent, and no sign of the vendor's health.
func Reject(err error) error { return call.MarkDelivery(&rejection{err}, true) }

// Malformed reports whether err blames the request, and if so whether that was
// found before any of it was sent.
func Malformed(err error) (malformed, unsent bool) {
	if _, ok := errors.AsType[*rejection](err); ok {
		return true, true
	}
	if _, ok := errors.AsType[*net.AddrError](err); ok {
		return true, true
	}
	return blamesRequest(err)
}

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

// catchPanic runs a method of a user's body on one of the kit's goroutines, where no caller
// could recover a panic. It returns the panic as an error, without its value, which may be secret.
func catchPanic(method func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("holdfast: a body panicked with a %T", v)
		}
	}()
	return method()
}

// TLSAlert reports whether the server ended a connection with an alert that it would give again,
// such as "certificate required".
func TLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && !strings.HasSuffix(op.Error(), "internal error") && !strings.HasSuffix(op.Error(), "bad record MAC")
}

// FromNetwork reports whether err is a sign of the network, and not a base's own error.
func FromNetwork(err error) bool {
	_, op := errors.AsType[*net.OpError](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	_, system := errors.AsType[syscall.Errno](err)
	broken := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
	return op || lookup || system || broken || redact.IsTimeout(err) || lostConnection(err)
}
