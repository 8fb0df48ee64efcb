package httpx

import (
	"context"
	"io"
	"net/http"
	"time"
)

// A peekedBody is a stream whose start can be looked at before the caller reads it. Unlike a
// BufferedBody, it reads no further than it is asked to.
type peekedBody struct {
	io.ReadCloser
	head    []byte
	err     error      // how the original ended
	pending chan chunk // a read that Peek gave up waiting for; nil if there is none
}

type chunk struct {
	data []byte
	err  error
}

// Peek reads resp's body, and takes its place, until enough returns true for a piece of
// it. It stops sooner at the body's end, after 1 MiB, after wait, or when ctx ends. It returns
// how many bytes it saw, and how the body ended if it has.
func Peek(ctx context.Context, resp *http.Response, wait time.Duration, enough func([]byte) bool) (seen int, end error) {
	body := resp.Body
	b := &peekedBody{ReadCloser: body}
	resp.Body = b
	timeout := time.After(wait)
	buffer, pending := make([]byte, 4<<10), make(chan chunk, 1)
	for b.err == nil && len(b.head) < eventBytes {
		go func() { pending <- readChunk(body, buffer) }()
		select {
		case c := <-pending:
			b.head, b.err = append(b.head, c.data...), c.err
			if enough(c.data) {
				return len(b.head), b.err
			}
			continue
		case <-timeout:
		case <-ctx.Done():
		}
		b.pending = pending
		break
	}
	return len(b.head), b.err
}

// readChunk makes one read of a user's body, on a goroutine of the kit's.
func readChunk(body io.Reader, buffer []byte) (c chunk) {
	c.err = catchPanic(func() error {
		n, err := body.Read(buffer)
		c.data = buffer[:n] // a count that is out of range panics here
		return err
	})
	return c
}

func (b *peekedBody) Read(p []byte) (int, error) {
	if len(b.head) == 0 && b.pending != nil {
		c := <-b.pending
		b.head, b.err, b.pending = c.data, c.err, nil
	}
	switch {
	case len(b.head) > 0:
		n := copy(p, b.head)
		b.head = b.head[n:]
		return n, nil
	case b.err != nil:
		return 0, b.err
	default:
		return b.ReadCloser.Read(p)
	}
}
