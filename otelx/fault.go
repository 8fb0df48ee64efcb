package otelx

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

// A fault is why an attempt went wrong, in words that hold no secret. The zero
// value is none.
type fault struct {
	kind      string // error.type
	cause     string // the description of the span's status
	cancelled bool   // which is no error
}

// faultOf describes err. interruption is the error of the attempt's context, if
// that has ended; it decides, since work may report a cancellation in any words.
func faultOf(err, interruption error) fault {
	switch {
	case errors.Is(interruption, context.Canceled):
		return fault{cancelled: true}
	case interruption != nil && !redact.IsTimeout(err):
		err = interruption
	case err == nil:
		return fault{}
	}
	return fault{kind: errorType(err), cause: redact.Cause(err)}
}

func errorType(err error) string {
	switch {
	case errors.Is(err, call.ErrOpen):
		return "circuit_open"
	case errors.Is(err, call.ErrLimit):
		return "limit_reached"
	case errors.Is(err, call.ErrHeld):
		return "vendor_down"
	case errors.Is(err, call.Abandoned.Err):
		return "panic"
	case redact.IsTimeout(err):
		return "timeout"
	case httpx.Untrusted(err):
		return "tls"
	}
	if malformed, _ := httpx.Malformed(err); malformed {
		return "invalid_request"
	}
	if httpx.FailedToConnect(err) {
		return "connect"
	}
	if _, ok := errors.AsType[*net.OpError](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "connection_lost"
	}
	return other
}

// statusFault follows the conventions, by which a 4xx is an error for a client.
func statusFault(status int) fault {
	if status < http.StatusBadRequest {
		return fault{}
	}
	return fault{kind: strconv.Itoa(status)}
}

// ruledFault describes an error that a vendor's rules found in a successful response.
func ruledFault(r *call.Result, status int) fault {
	f := fault{cause: "error inside a successful response"}
	switch {
	case r.Status != status || r.Err != nil || r.Reason != "":
		return fault{} // it is not the rules that speak of this response
	case r.Rejected:
		f.kind = "rejected"
	case r.Fault == call.Throttled:
		f.kind = "throttled"
	case r.Fault == call.Account:
		f.kind = "account_failure"
	case r.Fault.Failed():
		f.kind = "vendor_failure"
	default:
		return fault{}
	}
	return f
}

// end ends span with f as its status.
func (f fault) end(span trace.Span) {
	if f != (fault{}) && span.IsRecording() {
		if f.cancelled {
			span.SetAttributes(cancelledKey.Bool(true))
		} else {
			span.SetAttributes(semconv.ErrorTypeKey.String(f.kind))
			span.SetStatus(codes.Error, f.cause)
		}
	}
	span.End()
}

// interruption returns context.Canceled or context.DeadlineExceeded if req has
// been stopped from above, and otherwise nil.
func interruption(req *http.Request) error {
	ctx := req.Context()
	err := ctx.Err()
	if err != nil && errors.Is(context.Cause(ctx), call.ErrTimeout) {
		err = context.DeadlineExceeded
	}
	select {
	case <-req.Cancel: //nolint:staticcheck // http.Client's timeout closes it, at times before the context ends
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			return context.DeadlineExceeded
		}
		return context.Canceled
	default:
		return err
	}
}
