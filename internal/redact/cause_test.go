package redact_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/redact"
)

const secret = "+15551234567"

func TestCauseNeverQuotesAForeignError(t *testing.T) {
	foreign := errors.New(secret)
	for _, c := range []struct {
		err  error
		want string
	}{
		{redact.Plain("our own words"), "our own words"},
		{&call.TimeoutError{Passed: call.Timeout{Kind: "idle"}, Err: foreign}, "idle timeout"},
		{context.Canceled, "cancelled"},
		{context.DeadlineExceeded, "timeout"},
		{&net.OpError{Op: secret, Err: os.ErrDeadlineExceeded}, "timeout"},
		{&net.DNSError{Name: secret, Err: secret}, "DNS lookup failed"},
		{&tls.CertificateVerificationError{Err: foreign}, "certificate not trusted"},
		{io.EOF, "connection closed early"},
		{io.ErrUnexpectedEOF, "connection closed early"},
		{&net.OpError{Op: secret, Err: syscall.ECONNREFUSED}, syscall.ECONNREFUSED.Error()},
		{&net.OpError{Op: "read", Err: foreign}, "network error"},
		{foreign, "error of type *errors.errorString"},
		{url.EscapeError(secret), "error of type url.EscapeError"},
		{errors.Join(foreign, foreign), "error of type *errors.joinError"},
	} {
		wrapped := fmt.Errorf("%s: %w", secret, c.err)
		for _, err := range []error{c.err, wrapped, &url.Error{URL: secret, Err: c.err}, &url.Error{URL: secret, Err: wrapped}} {
			if got := redact.Cause(err); got != c.want {
				t.Errorf("Cause(%v) = %q, want %q", err, got, c.want)
			}
		}
	}
	if got := redact.Cause(nil); got != "" {
		t.Errorf("Cause(nil) = %q", got)
	}
}

func TestErrorHidesItsCauseButUnwraps(t *testing.T) {
	cause := &url.Error{URL: secret, Err: context.DeadlineExceeded}
	err := redact.Error("masked", cause)
	if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, secret) || err.Error() != "masked" {
		t.Errorf("the error prints as %s", text)
	}
	if !errors.Is(err, cause) || !os.IsTimeout(err) {
		t.Errorf("Is(cause) = %v, Timeout() = %v; want both", errors.Is(err, cause), os.IsTimeout(err))
	}
}
