package httpx

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/holdfast/holdfast/internal/redact"
)

const (
	firstChunkBytes = 512
	chunkBytes      = 32 << 10
)

const errAbandoned = redact.Plain("holdfast: the attempt that was reading the request body has ended")

// A ReplayBody lets several attempts send a request body that can be read only once.
// It keeps what streams through it, up to a limit, and reads no byte of it ahead.
//
// net/http may go on reading after RoundTrip has returned, so each attempt has a
// reader of its own, and opening one cuts off the last. net/http also does not
// return while a read is blocked, so the source is read on another goroutine,
// which a reader can walk away from.
type ReplayBody struct {
	source   io.ReadCloser
	length   int64 // as the request declares it
	trailers bool

	mu       sync.Mutex
	pulled   sync.Cond
	limit    int64
	total    int64 // read from the source
	chunks   [][]byte
	lost     bool  // the start has been dropped
	err      error // how the source ended, before it was closed
	pulling  bool  // source.Read is running
	current  *replayReader
	released bool // no further reader will be opened
	closed   bool
}

// NewReplayBody returns a ReplayBody of req's body that keeps up to limit bytes. Its owner
// must call Release.
func NewReplayBody(req *http.Request, limit int64) *ReplayBody {
	b := &ReplayBody{source: req.Body, length: req.ContentLength, trailers: len(req.Trailer) > 0, limit: limit}
	if req.ContentLength > limit {
		b.limit = 0 // it could not all be kept
	}
	b.pulled.L = &b.mu
	return b
}

// interruptible makes sure that req's body cannot hold up an attempt once ctx
// has ended. It may replace req.Body. It returns the ReplayBody that the body
// is read through.
func interruptible(ctx context.Context, req *http.Request) *ReplayBody {
	body := req.Body
	for metered, ok := body.(*MeteredBody); ok; metered, ok = body.(*MeteredBody) {
		body = metered.body
	}
	if r, ok := body.(*replayReader); ok {
		r.body.mu.Lock()
		defer r.body.mu.Unlock()
		r.endWith(ctx)
		return r.body
	}
	b := NewReplayBody(req, 0)
	req.Body = b.Open(ctx)
	b.Release()
	return b
}

// Open returns a reader from the start, for an attempt that runs under ctx. It
// returns nil if the start is gone.
func (b *ReplayBody) Open(ctx context.Context) io.ReadCloser {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.replayable() {
		return nil
	}
	if b.current != nil {
		b.current.retire(errAbandoned)
	}
	b.current = &replayReader{body: b}
	b.current.endWith(ctx)
	return b.current
}

// Replayable reports whether Open would succeed now.
func (b *ReplayBody) Replayable() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.replayable()
}

func (b *ReplayBody) replayable() bool {
	if b.lost || b.total > b.limit {
		return false
	}
	if b.err != nil {
		return !Broke(b.err)
	}
	// A body under way may fill in its trailers just as net/http reads their names.
	return !b.closed && (!b.trailers || (b.total == 0 && !b.pulling))
}

// Fault reports whether the source has failed, and whether the latest attempt
// was waiting for it. A nil ReplayBody has no fault.
func (b *ReplayBody) Fault() (failed, slow bool) {
	if b == nil {
		return false, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return Broke(b.err), b.pulling || (b.current != nil && b.current.starved)
}

// Release says that no reader will follow. The source is closed once the last is done.
func (b *ReplayBody) Release() {
	b.mu.Lock()
	b.released = true
	_ = b.unlockAndClose() // the call already has its result
}

// unlockAndClose closes the source if nothing can need it any more.
func (b *ReplayBody) unlockAndClose() error {
	idle := b.current == nil || b.current.err != nil
	due := !b.closed && idle && (b.released || b.err != nil)
	b.closed = b.closed || due
	pulling := b.pulling
	b.mu.Unlock()
	switch {
	case !due:
		return nil
	case pulling:
		go catchPanic(b.source.Close) //nolint:errcheck // it may wait for the read, as a server's request body does
		return nil
	default:
		return catchPanic(b.source.Close)
	}
}

// room returns where the next read of the source goes: the end of the last chunk.
// The current reader has had all that went before.
func (b *ReplayBody) room() []byte {
	if len(b.chunks) > 0 && (b.total > b.limit || b.released) {
		b.lost, b.chunks = true, [][]byte{b.chunks[len(b.chunks)-1][:0]}
		b.current.chunk, b.current.offset = 0, 0
		if int64(cap(b.chunks[0])) < b.nextChunkBytes() {
			b.chunks = nil
		}
	}
	if n := len(b.chunks); n == 0 || len(b.chunks[n-1]) == cap(b.chunks[n-1]) {
		b.chunks = append(b.chunks, make([]byte, 0, b.nextChunkBytes()))
	}
	last := b.chunks[len(b.chunks)-1]
	return last[len(last):cap(last)]
}

func (b *ReplayBody) nextChunkBytes() int64 {
	if left := b.length - b.total; b.length > 0 && left >= 0 {
		return min(left, chunkBytes-1) + 1 // the spare byte is for the read that finds the end
	}
	return min(max(8*b.total, firstChunkBytes), chunkBytes)
}

// pull reads the source into what room returned.
func (b *ReplayBody) pull(p []byte) {
	c := readChunk(b.source, p)
	b.mu.Lock()
	defer b.mu.Unlock()
	last := &b.chunks[len(b.chunks)-1]
	*last = (*last)[:len(*last)+len(c.data)]
	b.total += int64(len(c.data))
	if !b.closed {
		b.err = c.err
	}
	b.pulling = false
	b.pulled.Broadcast()
}
