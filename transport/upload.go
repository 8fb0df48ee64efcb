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
	req      *http.Request
	getBody  func() (io.ReadCloser, error) // the request's, or one made for a body in memory
	replay   *httpx.ReplayBody             // for any other body
	keep     int64                         // the most bytes that are held for later attempts
	size     int64                         // of a body in memory that has no GetBody of its own
	inMemory bool
	ownsBody bool // req.Body is still ours to send or close
}

// init takes charge of req's body.
func (u *upload) init(req *http.Request) {
	u.req, u.getBody, u.ownsBody = req, req.GetBody, true
	u.inMemory = !httpx.HasBody(req) || httpx.InMemory(req)
	if httpx.HasBody(req) && u.getBody == nil {
		u.getBody, u.size = httpx.Snapshot(req.Body)
	}
}

// keepUpTo has so many bytes of the body held for later attempts.
func (u *upload) keepUpTo(keep int64) {
	if u.getBody == nil && u.ownsBody && httpx.HasBody(u.req) {
		u.replay, u.ownsBody = httpx.NewReplayBody(u.req, keep), false
	}
	u.keep = keep
}

// open returns the body for an attempt that runs under ctx, which must close it.
func (u *upload) open(ctx context.Context) (_ io.ReadCloser, ok bool) {
	switch {
	case !httpx.HasBody(u.req):
		return u.req.Body, true
	case u.replay != nil:
		body := u.replay.Open(ctx)
		return body, body != nil
	case u.ownsBody:
		u.ownsBody = false
		return u.req.Body, true
	case u.getBody == nil:
		return nil, false
	default:
		body, err := u.getBody()
		return body, err == nil && body != nil
	}
}

func (u *upload) replayable() bool {
	if u.replay != nil {
		return u.replay.Replayable()
	}
	return !httpx.HasBody(u.req) || (u.getBody != nil && u.size <= u.keep)
}

// hasCopies reports whether two attempts can send the body at once. For a body that is
// not in memory, GetBody may only rewind the reader that the first is still using.
func (u *upload) hasCopies() bool { return u.inMemory && u.size <= u.keep }

// bytes returns the body, or nil unless that is in memory.
func (u *upload) bytes() []byte {
	if !u.inMemory || !httpx.HasBody(u.req) {
		return nil
	}
	body, err := u.getBody()
	if err != nil || body == nil {
		return nil
	}
	defer body.Close()
	return httpx.Bytes(body)
}

// release says that no attempt will follow.
func (u *upload) release() {
	if u.ownsBody && u.req.Body != nil {
		_ = u.req.Body.Close() // it was never sent, and the call has a better error
	}
	u.ownsBody = false
	if u.replay != nil {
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
