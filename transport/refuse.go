package transport

import (
	"net/http"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

// Refuse returns the error with which a layer of your own turns req away, in place of passing it on.
// It closes req's body. The error wraps cause, and is treated as holdfast's own refusals are: it
// does not count against the vendor, is not retried, and policy.NotSent is true of it. That is so
// unless the layer has sent a request of its own under req's context, which holdfast cannot tell from req.
func Refuse(req *http.Request, cause error) error {
	if cause == nil {
		cause = redact.Plain("holdfast: a layer refused the call")
	}
	return httpx.Refuse(req, call.Refuse(cause))
}
