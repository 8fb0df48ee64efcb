package httpx

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	aheadBytes = 256 << 10
	aheadTime  = time.Second
)

// A BufferedBody is a response body whose start has been read into memory. It still
// yields every byte, and then the error that the original gave.
type BufferedBody struct {
	rest     io.ReadCloser
	length   int64        // as the response states it
	trailers *trailerBody // what rest is read through, or nil
	released atomic.Bool  // the original has been closed

	mu       sync.Mutex
	progress sync.Cond
	head     []byte
	offset   int
	err      error // how the original ended
	filling  bool
	closed   bool // by the caller
}

// ReadAhead reads resp's body for up to 256 KiB or a second, so that rules can
// look at it and so that it holds nothing if it is never closed. If a layer
// below has done so, it returns that layer's BufferedBody.
func ReadAhead(ctx context.Context, resp *http.Response) *BufferedBody {
	if b := FindBuffered(resp.Body); b != nil {
		return b
	}
	b := newBuffered(resp)
	if !b.filling {
		return b
	}
	b.trailers = Find[*trailerBody](b.rest)
	if b.trailers != nil {
		b.trailers.readAhead = true
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.fillInBackground()
	}()
	select {
	case <-done:
	case <-time.After(aheadTime):
	case <-ctx.Done():
	}
	return b
}

// Prefetch is ReadAhead with no limit on time. It reads up to limit bytes.
func Prefetch(resp *http.Response, limit int) *BufferedBody {
	if b := FindBuffered(resp.Body); b != nil {
		return b
	}
	b := newBuffered(resp)
	if b.filling {
		b.fill(limit)
	}
	return b
}

// Whole reports whether all that resp's body will ever yield is in memory.
func Whole(resp *http.Response) bool {
	if b, ok := resp.Body.(*BufferedBody); ok {
		_, end := b.Head()
		return end != nil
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

func newBuffered(resp *http.Response) *BufferedBody {
	b := &BufferedBody{rest: resp.Body, length: resp.ContentLength, filling: true}
	if resp.Body == http.NoBody {
		b.err, b.filling = io.EOF, false
		return b
	}
	b.progress.L = &b.mu
	size := int64(512)
	if resp.ContentLength > 0 {
		size = min(resp.ContentLength, 32<<10) + 1 // the spare byte is for the read that finds the end
	}
	b.head = make([]byte, 0, size)
	resp.Body = b
	return b
}

func (b *BufferedBody) fill(limit int) {
	head := b.head
	var err error
	for more := true; more; {
		if len(head) == cap(head) {
			// A stated length is believed only once some of the body has borne it out.
			room := int64(len(head))
			if b.length >= room {
				room = b.length - room + 1
			}
			head = slices.Grow(head, int(min(room, int64(limit+1-len(head)))))
		}
		var n int
		n, err = b.rest.Read(head[len(head):cap(head)])
		head = head[:len(head)+n]

		b.mu.Lock()
		more = err == nil && len(head) <= limit && !b.closed
		b.head, b.err, b.filling = head, err, more
		b.progress.Broadcast()
		b.mu.Unlock()
	}
	if err != nil {
		_ = b.release() // the read's error says more
	}
}

// fillInBackground turns a panic in the original into a broken body.
func (b *BufferedBody) fillInBackground() {
	if err := catchPanic(func() error { b.fill(aheadBytes); return nil }); err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.err, b.filling = err, false
		b.progress.Broadcast()
	}
}

// Head returns what has been read so far, which the caller must not change, and
// how the body ended: io.EOF if it is whole, nil if there is more to come.
func (b *BufferedBody) Head() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.head), b.err
}

// Explain replaces the error of a body that broke with a better one.
func (b *BufferedBody) Explain(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = err
}

func (b *BufferedBody) Read(p []byte) (int, error) {
	n, err := b.readHead(p)
	if n == 0 && err == nil && len(p) > 0 {
		n, err = b.rest.Read(p)
	}
	if err == io.EOF && b.trailers != nil { //nolint:errorlint // only the bare EOF is clean
		b.trailers.publish()
	}
	return n, err
}

func (b *BufferedBody) readHead(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.filling && b.offset == len(b.head) && !b.closed {
		b.progress.Wait()
	}
	switch {
	case b.closed:
		return 0, http.ErrBodyReadAfterClose
	case b.offset == len(b.head):
		return 0, b.err
	}
	n := copy(p, b.head[b.offset:])
	b.offset += n
	return n, nil
}

// Close closes the original, unless its end has done so.
func (b *BufferedBody) Close() error {
	b.mu.Lock()
	b.closed = true
	b.progress.Broadcast()
	b.mu.Unlock()
	return b.release()
}

func (b *BufferedBody) release() error {
	already := b.released.Swap(true)
	if already {
		return nil
	}
	return b.rest.Close()
}
