package httpx

import (
	"io"
	"net/http"
)

// ForbidReplay changes req so that net/http will not resend it when a reused
// connection breaks. It does that to reads, and to anything with an idempotency
// key, provided that it can get the body again.
func ForbidReplay(req *http.Request) {
	if IsRead(req.Method) {
		req.GetBody = nil
		if !HasBody(req) && req.ContentLength == 0 {
			req.Body = emptyBody{}
		}
		return
	}
	// This way GetBody stays, for requests that an HTTP/2 server turned away unread.
	HideKeys(req)
}

// emptyBody is empty in a way that net/http cannot see without reading it.
type emptyBody struct{}

func (emptyBody) Read([]byte) (int, error) { return 0, io.EOF }
func (emptyBody) Close() error             { return nil }
