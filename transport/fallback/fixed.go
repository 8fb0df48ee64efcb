package fallback

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/holdfast/holdfast/transport"
)

// Fixed adds a fallback that gives every request the same response. header
// may be nil. With a 2xx status a write that was lost looks done, so keep those
// to transports that only read, or whose callers check transport.FallbackHeader.
func Fixed(status int, header http.Header, body string) transport.Option {
	if status < 200 || status > 599 {
		return invalid("Fixed needs a status from 200 to 599, not %d", status)
	}
	header, data := header.Clone(), []byte(body)
	return transport.WithFallback(func(req *http.Request, _ error) (*http.Response, error) {
		return respond(req, status, header, data), nil
	})
}

// respond returns a response with a copy of header. body is not copied.
func respond(req *http.Request, status int, header http.Header, body []byte) *http.Response {
	resp := &http.Response{
		StatusCode: status,
		Status:     strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status))),
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        header.Clone(),
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	return resp
}
