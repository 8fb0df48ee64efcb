package httpx

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// closeReopened has each body from req.GetBody closed when req's context ends, if not before.
// net/http leaves one open if an HTTP/2 request is cancelled just before its resend.
func closeReopened(req *http.Request) {
	ctx, getBody := req.Context(), req.GetBody
	req.GetBody = func() (io.ReadCloser, error) {
		body, err := getBody()
		if err != nil || body == nil || body == http.NoBody {
			return body, err
		}
		reopened := &reopenedBody{body, sync.OnceValue(func() error { return catchPanic(body.Close) })}
		context.AfterFunc(ctx, func() { _ = reopened.Close() })
		return reopened, nil
	}
}

type reopenedBody struct {
	io.Reader
	close func() error
}

func (b *reopenedBody) Close() error { return b.close() }
