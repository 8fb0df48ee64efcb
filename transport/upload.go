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
	replay  *httpx.ReplayBody             // for any other body
	unused  bool                          // req.Body is still ours to send or close
	tooLong bool                          // it is in memory, but the rules say to send it once
}

// init takes charge of req's body. Up to keep bytes are held for later attempts.
func (u *upload) init(req *http.Request, keep int64) {
	u.req, u.getBody, u.unused = req, req.GetBody, true
	if !httpx.HasBody(req) || u.getBody != nil {
		return
	}
	getBody, size := httpx.Snapshot(req.Body)
	if u.getBody, u.tooLong = getBody, size > keep; getBody == nil {
		u.replay, u.unused = httpx.NewReplayBody(req, keep), false
	}
}

// open returns the body for an attempt that runs under ctx, which must close it.
func (u *upload) open(ctx context.Context) (_ io.ReadCloser, ok bool) {
	switch {
	case !httpx.HasBody(u.req):
		return u.req.Body, true
	case u.replay != nil:
		body := u.replay.Open(ctx)
		return body, body != nil
	case u.unused:
		u.unused = false
		return u.req.Body, true
	default:
		body, err := u.getBody()
		return body, err == nil && body != nil
	}
}

func (u *upload) replayable() bool { return !u.tooLong && (u.replay == nil || u.replay.Replayable()) }

// hasCopies reports whether two attempts can send the body at once. For a body that is
// not in memory, GetBody may only rewind the reader that the first is still using.
func (u *upload) hasCopies() bool {
	return !u.tooLong && u.replay == nil && (!httpx.HasBody(u.req) || httpx.InMemory(u.req))
}

// release says that no attempt will follow.
func (u *upload) release() {
	if u.unused && u.req.Body != nil {
		_ = u.req.Body.Close() // it was never sent, and the call has a better error
	}
	if u.unused = false; u.replay != nil {
		u.replay.Release()
	}
}

// lend returns the request's body for a fallback, which may never read or close
// it. It is opened at the first read, and closed when ctx ends.
func (u *upload) lend(ctx context.Context) (io.ReadCloser, func() (io.ReadCloser, error)) {
	if !httpx.HasBody(u.req) {
		return u.req.Body, u.req.GetBody
	}
	getBody := u.getBody
	if replay := u.replay; replay != nil {
		getBody = func() (io.ReadCloser, error) {
			if body := replay.Open(ctx); body != nil {
				return body, nil
			}
			return nil, errors.New("holdfast: the request body cannot be read again: it has no GetBody, and failed or is longer than Rules.ReplayBytes")
		}
	}
	return httpx.NewLazyBody(ctx, getBody), getBody
}
