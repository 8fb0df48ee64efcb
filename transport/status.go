package transport

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

// statusCancelled is what nginx and gRPC gateways record for a caller that has gone.
const statusCancelled = 499

// StatusFor returns what a handler should tell its own caller when an outbound call has failed with
// err, however an SDK has wrapped that.
//
//	503  the call had no effect: it was refused, held, or could not connect
//	504  its time ran out, or the handler's did, and it may have taken effect
//	502  any other failure, including an error that an SDK made from a response
//	500  the request was malformed, or could not be signed
//	499  its context was cancelled
//	200  err is nil
//
// retryAfter is a whole number of seconds, for the Retry-After header. It is zero unless the status
// is 503 and err says when a call could next go.
func StatusFor(err error) (status int, retryAfter time.Duration) {
	malformed, _ := httpx.Malformed(err)
	switch {
	case err == nil:
		return http.StatusOK, 0
	case call.Refusal(err) && call.NotSent(err):
		wait := max(time.Until(call.NotBefore(err)), 0)
		return http.StatusServiceUnavailable, (wait + time.Second - 1).Truncate(time.Second)
	case errors.Is(err, context.Canceled) && !redact.IsTimeout(err):
		return statusCancelled, 0
	case malformed && !redact.IsTimeout(err):
		return http.StatusInternalServerError, 0
	case call.NotSent(err):
		return http.StatusServiceUnavailable, 0
	case redact.IsTimeout(err):
		return http.StatusGatewayTimeout, 0
	default:
		return http.StatusBadGateway, 0
	}
}
