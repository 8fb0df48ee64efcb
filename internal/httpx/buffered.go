package httpx

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

const (
	aheadBytes = 256 << 10
	aheadTime  = time.Second
)

// A BufferedBody is a response body whose start has been read into memory. It still yields every
// byte, and then the error that the original gave. Only Close may be called beside another method.
type BufferedBody struct {
	rest     io.ReadCloser
	length   int64        // as the response states it
	trailers *trailerBody // what rest is read through, or nil

	head    []byte
	offset  int
	err     error      // how the original ended
	pending chan chunk // a read that took too long to wait for; nil if there is none

	closed   atomic.Bool // by the caller
	released atomic.Bool // the original has been closed
}

// ReadAhead reads resp's body for up to 256 KiB or a second, so that rules can
// look at it and so that it holds nothing if it is never closed. If a layer
// below has done so, it returns that layer's BufferedBody.
func ReadAhead(ctx context.Context, resp *http.Response) *BufferedBody {
	b := FindBuffered(resp.Body)
	if b == nil {
		b = newBuffered(resp)
		b.readFor(ctx, aheadTime, aheadBytes, func([]byte) bool { return false })
	}
	return b
}

// Prefetch is ReadAhead with no limit on time. It reads up to limit bytes.
func Prefetch(resp *http.Response, limit int) *BufferedBody {
	if b := FindBuffered(resp.Body); b != nil {
		return b
	}
	b := newBuffered(resp)
	for b.err == nil && len(b.head) <= limit {
		room := b.room(limit)
		n, err := b.rest.Read(room)
		b.take(chunk{room[:n], err})
	}
	return b
}

// Peek reads a stream until enough returns true for a piece of it. It stops sooner at the body's
// end, after 1 MiB, after wait, or when ctx ends. It returns how many bytes it saw, and how the
// body ended if it has.
func Peek(ctx context.Context, resp *http.Response, wait time.Duration, enough func([]byte) bool) (seen int, end error) {
	b := newBuffered(resp)
	resp.Body = struct{ io.ReadCloser }{b} // hidden, since ReadAhead reads no further in one that it finds
	b.readFor(ctx, wait, eventBytes, enough)
	return len(b.head), b.err
}

// Whole reports whether all that resp's body will ever yield is in memory.
func Whole(resp *http.Response) bool {
	if b, ok := resp.Body.(*BufferedBody); ok {
		return b.err != nil
	}
	return resp.Body == http.NoBody
}

// A Wrapper is a body that passes on the bytes of another unchanged.
type Wrapper interface{ Inner() io.ReadCloser }

// FindBuffered returns the BufferedBody that body is or wraps, or nil.
func FindBuffered(body io.ReadCloser) *BufferedBody { return Find[*BufferedBody](body) }

// Find returns the first B among body and those that it wraps, or the zero B.
func Find[B io.ReadCloser](body io.ReadCloser) B {
	for {
		found, ok := body.(B)
		wrapper, wraps := body.(Wrapper)
		if ok || !wraps {
			return found
		}
		body = wrapper.Inner()
	}
}

// newBuffered puts a BufferedBody in place of resp's, unless it has none.
func newBuffered(resp *http.Response) *BufferedBody {
	b := &BufferedBody{rest: resp.Body, length: resp.ContentLength, trailers: Find[*trailerBody](resp.Body)}
	if resp.Body == http.NoBody {
		b.err = io.EOF
		return b
	}
	if b.trailers != nil {
		b.trailers.readAhead = true
	}
	size := int64(512)
	if resp.ContentLength > 0 {
		size = min(resp.ContentLength, 32<<10) + 1 // the spare byte is for the read that finds the end
	}
	b.head = make([]byte, 0, size)
	resp.Body = b
	return b
}

// readFor makes each read on another goroutine, so that it can stop waiting for one.
func (b *BufferedBody) readFor(ctx context.Context, wait time.Duration, limit int, enough func([]byte) bool) {
	timeout, results := time.After(wait), make(chan chunk, 1)
	for done := false; !done && b.err == nil && len(b.head) <= limit; {
		room := b.room(limit)
		go func() { results <- readChunk(b.rest, room) }()
		select {
		case c := <-results:
			b.take(c)
			done = enough(c.data)
		case <-timeout:
			b.pending, done = results, true
		case <-ctx.Done():
			b.pending, done = results, true
		}
	}
}

// room returns where the next read goes: the end of head.
func (b *BufferedBody) room(limit int) []byte {
	have := len(b.head)
	if have == cap(b.head) {
		// A stated length is believed only once some of the body has borne it out.
		more := int64(have)
		if b.length >= more {
			more = b.length - more + 1
		}
		b.head = slices.Grow(b.head, int(min(more, int64(limit+1-have))))
	}
	return b.head[have:cap(b.head)]
}

// take adds what was read into room.
func (b *BufferedBody) take(c chunk) {
	b.head, b.err, b.pending = b.head[:len(b.head)+len(c.data)], c.err, nil
	b.publishAt(c.err)
	if c.err != nil {
		_ = catchPanic(b.release) // the read's error says more
	}
}

func (b *BufferedBody) publishAt(err error) {
	if err == io.EOF && b.trailers != nil { //nolint:errorlint // only the bare EOF is clean
		b.trailers.publish()
	}
}

// Head returns what has been read so far, which the caller must not change, and
// how the body ended: io.EOF if it is whole, nil if there is more to come.
func (b *BufferedBody) Head() ([]byte, error) { return slices.Clip(b.head), b.err }

// Explain replaces the error of a body that broke with a better one.
func (b *BufferedBody) Explain(err error) { b.err = err }

func (b *BufferedBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.offset == len(b.head) && b.pending != nil {
		b.take(<-b.pending)
	}
	switch {
	case b.offset < len(b.head):
		n := copy(p, b.head[b.offset:])
		b.offset += n
		return n, nil
	case b.err != nil:
		return 0, b.err
	}
	n, err := b.rest.Read(p)
	b.publishAt(err)
	return n, err
}

// Close closes the original, unless its end has done so.
func (b *BufferedBody) Close() error {
	b.closed.Store(true)
	return b.release()
}

func (b *BufferedBody) release() error {
	already := b.released.Swap(true)
	if already {
		return nil
	}
	return b.rest.Close()
}

// A chunk is the result of one read.
type chunk struct {
	data []byte
	err  error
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
