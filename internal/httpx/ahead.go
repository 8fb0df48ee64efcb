package httpx

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	aheadBytes = 256 << 10
	aheadTime  = time.Second
)

// An Ahead is a response body whose start has been read into memory. It still
// yields every byte, and then the error that the original gave.
type Ahead struct {
	rest io.ReadCloser

	mu       sync.Mutex
	progress sync.Cond
	head     []byte
	offset   int
	err      error // how the original ended
	filling  bool
	closed   bool // by the caller
	released bool // the original has been closed
}

// ReadAhead reads resp's body for up to 256 KiB or a second, so that rules can
// look at it and so that it holds nothing if it is never closed. If a layer
// below has done so, it returns that layer's Ahead.
func ReadAhead(ctx context.Context, resp *http.Response) *Ahead {
	if a := FindAhead(resp.Body); a != nil {
		return a
	}
	a := newAhead(resp, resp.Body)
	if !a.filling {
		return a
	}
	filled := make(chan struct{})
	go func() {
		defer close(filled)
		defer a.survivePanic()
		a.fill(aheadBytes)
	}()
	timer := time.NewTimer(aheadTime)
	defer timer.Stop()
	select {
	case <-filled:
	case <-timer.C:
	case <-ctx.Done():
	}
	return a
}

// Prefetch is ReadAhead with no limit on time. It reads up to limit bytes from
// body, which takes the place of resp's.
func Prefetch(resp *http.Response, body io.ReadCloser, limit int) *Ahead {
	if a := FindAhead(resp.Body); a != nil {
		return a
	}
	a := newAhead(resp, body)
	if a.filling {
		a.fill(limit)
	}
	return a
}

// Whole reports whether all that resp's body will ever yield is in memory.
func Whole(resp *http.Response) bool {
	if a, ok := resp.Body.(*Ahead); ok {
		_, end := a.Head()
		return end != nil
	}
	return resp.Body == http.NoBody
}

// A Wrapper is a body that passes on the bytes of another unchanged.
type Wrapper interface{ Inner() io.ReadCloser }

// FindAhead returns the Ahead that body is or wraps, or nil.
func FindAhead(body io.ReadCloser) *Ahead {
	for {
		switch b := body.(type) {
		case *Ahead:
			return b
		case Wrapper:
			body = b.Inner()
		default:
			return nil
		}
	}
}

func newAhead(resp *http.Response, body io.ReadCloser) *Ahead {
	a := &Ahead{rest: body, filling: true}
	if resp.Body == http.NoBody {
		a.err, a.filling = io.EOF, false
		return a
	}
	a.progress.L = &a.mu
	size := int64(512)
	if resp.ContentLength > 0 {
		size = min(resp.ContentLength, aheadBytes-1) + 1 // the spare byte is for the read that finds the end
	}
	a.head = make([]byte, 0, size)
	resp.Body = a
	return a
}

func (a *Ahead) fill(limit int) {
	head := a.head
	var err error
	for more := true; more; {
		if len(head) == cap(head) {
			head = slices.Grow(head, min(len(head), limit+1-len(head)))
		}
		var n int
		n, err = a.rest.Read(head[len(head):cap(head)])
		head = head[:len(head)+n]

		a.mu.Lock()
		more = err == nil && len(head) <= limit && !a.closed
		a.head, a.err, a.filling = head, err, more
		a.progress.Broadcast()
		a.mu.Unlock()
	}
	if err != nil {
		_ = a.release() // the read has told the story
	}
}

// survivePanic turns a panic in the original into a broken body: on this
// goroutine, no caller could recover it.
func (a *Ahead) survivePanic() {
	if v := recover(); v != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.err, a.filling = fmt.Errorf("holdfast: the response body panicked with a %T", v), false
		a.progress.Broadcast()
	}
}

// Head returns what has been read so far, which the caller must not change, and
// how the body ended: io.EOF if it is whole, nil if there is more to come.
func (a *Ahead) Head() ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clip(a.head), a.err
}

// Explain replaces the error of a body that broke with a better one.
func (a *Ahead) Explain(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.err = err
}

func (a *Ahead) Read(p []byte) (int, error) {
	if n, err := a.readHead(p); n > 0 || err != nil || len(p) == 0 {
		return n, err
	}
	return a.rest.Read(p)
}

func (a *Ahead) readHead(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.filling && a.offset == len(a.head) && !a.closed {
		a.progress.Wait()
	}
	switch {
	case a.closed:
		return 0, http.ErrBodyReadAfterClose
	case a.offset == len(a.head):
		return 0, a.err
	}
	n := copy(p, a.head[a.offset:])
	a.offset += n
	return n, nil
}

// Close closes the original, unless its end has done so.
func (a *Ahead) Close() error {
	a.mu.Lock()
	a.closed = true
	a.progress.Broadcast()
	a.mu.Unlock()
	return a.release()
}

func (a *Ahead) release() error {
	a.mu.Lock()
	first := !a.released
	a.released = true
	a.mu.Unlock()
	if !first {
		return nil
	}
	return a.rest.Close()
}
