package httpx

import (
	"io"
	"maps"
	"net/http"
)

// A trailerBody is the body of a copy of a response. net/http writes trailers into the
// original, on whichever goroutine reads the body's end, and they reach the copy from here.
type trailerBody struct {
	io.ReadCloser
	original  *http.Response
	copied    http.Response
	readAhead bool // so it is the BufferedBody that calls publish
}

// ShieldTrailers returns a response in place of resp whose Trailer changes only within its
// owner's Read, even if the body is read ahead.
func ShieldTrailers(req *http.Request, resp *http.Response) *http.Response {
	_, shielded := resp.Body.(*trailerBody)
	if shielded || resp.StatusCode == http.StatusSwitchingProtocols || FindBuffered(resp.Body) != nil || DropEmptyBody(req, resp) {
		return resp
	}
	b := &trailerBody{ReadCloser: resp.Body, original: resp, copied: *resp}
	b.copied.Body, b.copied.Trailer = b, resp.Trailer.Clone()
	return &b.copied
}

func (b *trailerBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF && !b.readAhead {
		b.publish()
	}
	return n, err
}

// Inner implements Wrapper.
func (b *trailerBody) Inner() io.ReadCloser { return b.ReadCloser }

func (b *trailerBody) publish() {
	if b.copied.Trailer == nil {
		b.copied.Trailer = b.original.Trailer
	} else {
		maps.Copy(b.copied.Trailer, b.original.Trailer)
	}
}
