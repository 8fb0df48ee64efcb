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

// NeedsNoGuard reports whether req's body is a small one in memory, which GuardBody would leave alone.
func NeedsNoGuard(req *http.Request) bool {
	reader, unchanged := memoryOf(req.Body)
	return unchanged && reader.Len() <= smallBodyBytes
}

// GuardBody makes sure that req's body can neither hold up attempt nor outlive it, and that
// its reads are not taken for the vendor's silence. It may replace req.Body and req.GetBody.
// It returns the ReplayBody that the body is read through, or nil if it needs none.
func GuardBody(req *http.Request, attempt *engine.Attempt) (source *ReplayBody) {
	reader, unchanged := memoryOf(req.Body)
	if req.GetBody != nil && !unchanged {
		guardReopened(req, attempt)
	}
	if reader == nil || (!unchanged && req.GetBody == nil) {
		source = interruptible(attempt, req)
	} else if reader.Len() <= smallBodyBytes {
		return nil
	}
	req.Body = &MeteredBody{req.Body, attempt}
	return source
}

func (b *MeteredBody) Read(p []byte) (n int, err error) {
	b.attempt.OwnRead(func() bool {
		n, err = b.body.Read(p)
		return n > 0
	})
	return n, err
}

// Close closes the body.
func (b *MeteredBody) Close() error { return b.body.Close() }
