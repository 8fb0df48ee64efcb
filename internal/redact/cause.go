// Package redact describes errors and URLs without the secrets they may hold.
package redact

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
)

// A Plain error has a text that the kit wrote, and that holds nothing secret.
type Plain string

func (e Plain) Error() string { return string(e) }

// A selfRedacting error is one of the kit's timeouts. Redacted alone would not single those out: an
// error that embeds a URL has it too, and shows the query.
type selfRedacting interface {
	error
	Redacted() string
	Explain(error) error
}

// Cause names the kind of err. It never quotes a foreign error: those hold
// URLs, phone numbers and pieces of response bodies.
func Cause(err error) string {
	if err == nil {
		return ""
	}
	if plain, ok := errors.AsType[Plain](err); ok {
		return string(plain)
	}
	if timeout, ok := errors.AsType[selfRedacting](err); ok {
		return timeout.Redacted()
	}
	switch {
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case is[*net.DNSError](err):
		return "DNS lookup failed"
	case is[*tls.CertificateVerificationError](err):
		return "certificate not trusted"
	case IsTimeout(err):
		return "timeout"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "connection closed early"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if is[*net.OpError](err) {
		return "network error"
	}
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	return fmt.Sprintf("error of type %T", err)
}

// IsTimeout reports whether err says that something took too long.
func IsTimeout(err error) bool {
	// A url.Error asks only the error directly inside it, so its no is not final.
	for netErr, ok := errors.AsType[net.Error](err); ok; netErr, ok = errors.AsType[net.Error](errors.Unwrap(netErr)) {
		if netErr.Timeout() {
			return true
		}
	}
	return errors.Is(err, context.DeadlineExceeded)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Error returns an error that reads as text and still unwraps to err.
func Error(text string, err error) error {
	return &masked{text: text, unwrap: func() error { return err }}
}

// masked holds its cause in a closure, where %#v and reflection cannot print it.
type masked struct {
	text   string
	unwrap func() error
}

func (e *masked) Error() string { return e.text }
func (e *masked) Unwrap() error { return e.unwrap() }
func (e *masked) Timeout() bool { return IsTimeout(e.unwrap()) }
