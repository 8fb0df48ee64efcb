package httpx

import (
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/engine"
)

// guardReopened treats each body from req.GetBody as one that may block, so that it ends with
// attempt. That closes it too, which net/http forgets if an HTTP/2 request is cancelled just
// before its resend.
func guardReopened(req *http.Request, attempt *engine.Attempt) {
	getBody, length := req.GetBody, req.ContentLength
	req.GetBody = func() (io.ReadCloser, error) {
		body, err := getBody()
		again := &http.Request{Body: body, ContentLength: length}
		if err != nil || !HasBody(again) {
			return body, err
		}
		interruptible(attempt, again)
		return &MeteredBody{again.Body, attempt}, nil
	}
}
