package httpx

import (
	"context"
	"io"
	"net/http"
	"sync"
)

type lazyBody struct {
	open func() (io.ReadCloser, error)

	mu   sync.Mutex
	body io.ReadCloser
	err  error
}

// NewLazyBody returns a body that is opened by its first read, and that closes
// itself when ctx ends.
func NewLazyBody(ctx context.Context, open func() (io.ReadCloser, error)) io.ReadCloser {
	b := &lazyBody{open: open}
	context.AfterFunc(ctx, func() { _ = b.Close() }) // no one is left to tell
	return b
}

func (b *lazyBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	if b.body == nil && b.err == nil {
		b.body, b.err = b.open()
	}
	body, err := b.body, b.err
	b.mu.Unlock()
	if err != nil {
		return 0, err
	}
	return body.Read(p)
}

func (b *lazyBody) Close() error {
	b.mu.Lock()
	opened := b.body != nil && b.err == nil
	b.err = http.ErrBodyReadAfterClose
	b.mu.Unlock()
	if !opened {
		return nil
	}
	return b.body.Close()
}
