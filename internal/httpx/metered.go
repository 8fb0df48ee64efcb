package httpx

import (
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/engine"
)

// smallBodyBytes fit in a socket's buffer, so reading them shows nothing of the network.
const smallBodyBytes = 64 << 10

// A MeteredBody is a request body that tells its attempt of each read: an upload that is
// flowing, or waiting for its source, is no sign of a hung vendor. It is made to be embedded.
type MeteredBody struct {
	body    io.ReadCloser
	attempt *engine.Attempt
}

// Measure puts a MeteredBody in place of req's body, unless that is small.
func Measure(req *http.Request, attempt *engine.Attempt) {
	if !HasBody(req) {
		return
	}
	if reader, _ := memoryOf(req.Body); reader != nil && InMemory(req) {
		if sized, ok := reader.(interface{ Len() int }); ok && sized.Len() <= smallBodyBytes {
			return
		}
	}
	req.Body = &MeteredBody{req.Body, attempt}
}

func (b *MeteredBody) Read(p []byte) (n int, err error) {
	if b.attempt.OwnWait(func() { n, err = b.body.Read(p) }); n > 0 {
		b.attempt.Moved()
	}
	return n, err
}

// Close closes the body.
func (b *MeteredBody) Close() error { return b.body.Close() }
