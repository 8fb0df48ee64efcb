package transport

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/httpx"
)

// upload gives each attempt the request's body from its start.
type upload struct {
	req     *http.Request
	getBody func() (io.ReadCloser, error) // the request's, or one made for a body in memory
	tape    *httpx.Tape                   // for any other body
	next    io.ReadCloser                 // ready for the next attempt, and ours to close until then
	tooLong bool                          // it is in memory, but the rules say to send it once
}

func (u *upload) init(req *http.Request) { u.req, u.getBody, u.next = req, req.GetBody, req.Body }

// begin readies the first attempt. Up to keep bytes are held for later ones.
func (u *upload) begin(ctx context.Context, keep int64) {
	if !httpx.HasBody(u.req) || u.getBody != nil {
		return
	}
	getBody, size := httpx.Snapshot(u.req.Body)
	if u.getBody, u.tooLong = getBody, size > keep; getBody == nil {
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

func (u *upload) replayable() bool { return !u.tooLong && (u.tape == nil || u.tape.Replayable()) }

// rewind readies another attempt, and reports whether it could.
func (u *upload) rewind(ctx context.Context) (ok bool) {
	u.closeNext()
	if u.tape != nil {
		u.next = u.tape.Open(ctx)
		return u.next != nil
	}
	u.next, ok = u.fresh()
	return ok
}

// fresh returns another copy of a body that needs no tape.
func (u *upload) fresh() (io.ReadCloser, bool) {
	if !httpx.HasBody(u.req) {
		return u.req.Body, true
	}
	body, err := u.getBody()
	if err != nil || body == nil {
		return nil, false
	}
	return body, true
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

// lend returns the request's body for a borrower that may never read or close
// it. It is opened at the first read, and closed when ctx ends.
func (u *upload) lend(ctx context.Context) (io.ReadCloser, func() (io.ReadCloser, error)) {
	if !httpx.HasBody(u.req) {
		return u.req.Body, u.req.GetBody
	}
	getBody := u.getBody
	if tape := u.tape; tape != nil {
		getBody = func() (io.ReadCloser, error) {
			if body := tape.Open(ctx); body != nil {
				return body, nil
			}
			return nil, errors.New("holdfast: the request body cannot be read again: it has no GetBody, and failed or is longer than Rules.ReplayBytes")
		}
	}
	return httpx.NewLazyBody(ctx, getBody), getBody
}
