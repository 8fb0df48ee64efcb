package httpx

import (
	"io"
	"net/http"
)

// smallBodyBytes fit in a socket's buffer, so reading them shows nothing of the network.
const smallBodyBytes = 64 << 10

// A Meter is told that a body is flowing.
type Meter interface{ Moved() }

// A MeteredBody is a request body that tells a Meter of each read. It is made to be
// embedded, so that it costs no allocation.
type MeteredBody struct {
	body  io.ReadCloser
	meter Meter
}

// Measure puts b in place of req's body, unless that is small or is measured already.
func (b *MeteredBody) Measure(req *http.Request, meter Meter) {
	if _, measured := req.Body.(*MeteredBody); measured || !HasBody(req) {
		return
	}
	if reader, _ := memoryOf(req.Body); reader != nil && inMemory(req) {
		if sized, ok := reader.(interface{ Len() int }); ok && sized.Len() <= smallBodyBytes {
			return
		}
	}
	b.body, b.meter = req.Body, meter
	req.Body = b
}

func (b *MeteredBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if n > 0 {
		b.meter.Moved()
	}
	return n, err
}

// Close closes the body.
func (b *MeteredBody) Close() error { return b.body.Close() }
