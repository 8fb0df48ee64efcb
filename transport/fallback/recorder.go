package fallback

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"sync"
	"time"
)

// A JSON decoder stops at the last brace, and leaves a newline and the EOF unread.
// So Close reads this much more, for this long, to see whether the body was whole.
const (
	tailBytes = 512
	tailWait  = 10 * time.Millisecond
)

// A recorder copies a response body into its entry as the caller reads.
type recorder struct {
	body   io.ReadCloser
	store  *store
	entry  *entry
	unhook func() bool // stops watching the request's context

	reading sync.Mutex
	left    int64 // bytes of Content-Length still to come; negative if it is unknown
}

// record has resp's body copied into e. The entry's room is freed if ctx ends
// first, or if the caller drops the body without closing it.
func record(ctx context.Context, resp *http.Response, s *store, e *entry) {
	r := &recorder{body: resp.Body, store: s, entry: e, left: resp.ContentLength}
	r.unhook = context.AfterFunc(ctx, func() { s.abandon(e) })
	runtime.AddCleanup(r, s.abandon, e)
	resp.Body = r
}

func (r *recorder) Read(p []byte) (int, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	return r.read(p)
}

func (r *recorder) read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.store.write(r.entry, p[:n])
	r.left -= int64(n)
	switch {
	case err == io.EOF && r.left <= 0:
		r.store.finish(r.entry)
	case err != nil:
		r.store.abandon(r.entry)
	}
	return n, err
}

func (r *recorder) Close() error {
	if r.store.pending(r.entry) && r.reading.TryLock() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer r.reading.Unlock()
			defer func() { _ = recover() }() // no caller could recover the body's panic on this goroutine
			r.readTail()
		}()
		select {
		case <-done:
		case <-time.After(tailWait):
		}
	}
	r.unhook()
	r.store.abandon(r.entry)
	return r.body.Close()
}

func (r *recorder) readTail() {
	for rest := make([]byte, tailBytes); len(rest) > 0 && r.store.pending(r.entry); {
		n, _ := r.read(rest) // an error ends the entry, and so the loop
		rest = rest[n:]
	}
}
