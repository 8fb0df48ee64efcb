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
	context.AfterFunc(ctx, func() { _ = catchPanic(b.Close) }) // no one is left to tell
	return b
}

func (b *lazyBody) Read(p []byte) (int, error) {
	body, err := b.opened()
	if err != nil {
		return 0, err
	}
	return body.Read(p)
}

func (b *lazyBody) opened() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.body == nil && b.err == nil {
		b.body, b.err = b.open()
	}
	return b.body, b.err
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
