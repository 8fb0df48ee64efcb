package transport

import (
	"context"
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/httpx"
)

// upload gives each attempt the request's body from its start.
type upload struct {
	req  *http.Request
	tape *httpx.Tape   // for a body without GetBody
	next io.ReadCloser // ready for the next attempt, and ours to close until then
}

func (u *upload) init(req *http.Request) { u.req, u.next = req, req.Body }

// begin readies the first attempt. Up to keep bytes are held for later ones.
func (u *upload) begin(ctx context.Context, keep int64) {
	if httpx.HasBody(u.req) && u.req.GetBody == nil {
		u.tape = httpx.NewTape(u.req, keep)
		u.next = u.tape.Open(ctx)
	}
}

// take returns the body for an attempt, which must close it.
func (u *upload) take() io.ReadCloser {
	body := u.next
	u.next = nil
	return body
}

func (u *upload) replayable() bool { return u.tape == nil || u.tape.Replayable() }

// rewind readies another attempt, and reports whether it could.
func (u *upload) rewind(ctx context.Context) bool {
	u.closeNext()
	switch {
	case u.tape != nil:
		u.next = u.tape.Open(ctx)
	case httpx.HasBody(u.req):
		if body, err := u.req.GetBody(); err == nil {
			u.next = body
		}
	default:
		u.next = u.req.Body
		return true
	}
	return u.next != nil
}

// fault reports whether the caller's body failed, and whether it is holding things up.
func (u *upload) fault() (failed, slow bool) {
	if u.tape == nil {
		return false, false
	}
	return u.tape.Fault()
}

// release says that no attempt will follow. It may be called again.
func (u *upload) release() {
	u.closeNext()
	if u.tape != nil {
		u.tape.Release()
	}
}

func (u *upload) closeNext() {
	if body := u.take(); body != nil {
		_ = body.Close() // it was never sent, and the call has a better error
	}
}
