package httpx

import (
	"context"
	"io"
	"net/http"
	"time"
)

// smallBodyBytes fit in a socket's buffer, so reading them shows nothing of the network.
const smallBodyBytes = 64 << 10

// An Attempt is the context of a request, and is told how its body is doing.
type Attempt interface {
	context.Context
	// BeginOwnWait and EndOwnWait enclose time that is not the vendor's.
	BeginOwnWait() time.Time
	EndOwnWait(began time.Time)
	// Moved notes that the body is flowing.
	Moved()
	// BodyCheck returns what to ask before each read of the body, or nil.
	BodyCheck() *func() error
}

// A MeteredBody is a request body that tells its attempt of each read: an upload that is
// flowing, or waiting for its source, is no sign of a hung vendor.
type MeteredBody struct {
	body    io.ReadCloser
	attempt Attempt
}

// GuardBody makes sure that req's body can neither hold up attempt nor outlive it, and that
// its reads are not taken for the vendor's silence. It may replace req.Body and req.GetBody.
// It returns the ReplayBody that the body is read through, or nil if it needs none.
func GuardBody(req *http.Request, attempt Attempt) (source *ReplayBody) {
	reader, unchanged := memoryOf(req.Body)
	checked := attempt.BodyCheck() != nil // net/http sends the headers ahead of a body whose type it does not know
	if req.GetBody != nil && (!unchanged || checked) {
		guardReopened(req, attempt)
	}
	if reader == nil || (!unchanged && req.GetBody == nil) {
		source = interruptible(attempt, req)
	} else if reader.Len() <= smallBodyBytes && !checked {
		return nil
	}
	req.Body = &MeteredBody{req.Body, attempt}
	return source
}

func (b *MeteredBody) Read(p []byte) (int, error) {
	if check := b.attempt.BodyCheck(); check != nil {
		err := (*check)()
		if err != nil {
			return 0, err
		}
	}
	began := b.attempt.BeginOwnWait()
	defer b.attempt.EndOwnWait(began)
	n, err := b.body.Read(p)
	if n > 0 {
		b.attempt.Moved()
	}
	return n, err
}

// Close closes the body.
func (b *MeteredBody) Close() error { return b.body.Close() }

// guardReopened treats each body from req.GetBody as one that may block, so that it ends with
// attempt. That closes it too, which net/http forgets if an HTTP/2 request is cancelled just
// before its resend.
func guardReopened(req *http.Request, attempt Attempt) {
	getBody, length := req.GetBody, req.ContentLength
	req.GetBody = func() (io.ReadCloser, error) {
		body, err := getBody()
		again := &http.Request{Body: body, ContentLength: length}
		if err != nil || !HasBody(again) {
			return body, err
		}
		interruptible(attempt, again)
		return &MeteredBody{again.Body, attempt}, nil
	}
}
