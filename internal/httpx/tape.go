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

// A Tape lets several attempts send a request body that can be read only once.
// It keeps what streams through it, up to a limit, and never reads ahead.
//
// net/http may go on reading after RoundTrip has returned, so each attempt has a
// reader of its own, and opening one cuts off the last. net/http also does not
// return while a read is blocked, so the source is read on another goroutine,
// which a reader can walk away from.
type Tape struct {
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
	current  *tapeReader
	released bool // no further reader will be opened
	closed   bool
}

// NewTape returns a Tape of req's body that keeps up to limit bytes. Its owner
// must call Release.
func NewTape(req *http.Request, limit int64) *Tape {
	t := &Tape{source: req.Body, length: req.ContentLength, trailers: len(req.Trailer) > 0, limit: limit}
	if req.ContentLength > limit {
		t.limit = 0 // it could not all be kept
	}
	t.pulled.L = &t.mu
	return t
}

// Interruptible makes sure that req's body cannot hold up an attempt once req's
// context has ended. It may replace req.Body. It returns the Tape that the body
// is read through, or nil if it needs none.
func Interruptible(req *http.Request) *Tape {
	if !HasBody(req) || inMemory(req.Body) {
		return nil
	}
	if r, ok := req.Body.(*tapeReader); ok {
		r.tape.mu.Lock()
		defer r.tape.mu.Unlock()
		r.endWith(req.Context())
		return r.tape
	}
	t := NewTape(req, 0)
	req.Body = t.Open(req.Context())
	t.Release()
	return t
}

// Open returns a reader from the start, for an attempt that runs under ctx. It
// returns nil if the start is gone.
func (t *Tape) Open(ctx context.Context) io.ReadCloser {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.replayable() {
		return nil
	}
	if t.current != nil {
		t.current.retire(errAbandoned)
	}
	t.current = &tapeReader{tape: t}
	t.current.endWith(ctx)
	return t.current
}

// Replayable reports whether Open would succeed now.
func (t *Tape) Replayable() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.replayable()
}

func (t *Tape) replayable() bool {
	if t.lost || t.total > t.limit {
		return false
	}
	if t.err != nil {
		return !Broke(t.err)
	}
	// A body under way may fill in its trailers just as net/http reads their names.
	return !t.closed && (!t.trailers || (t.total == 0 && !t.pulling))
}

// Fault reports whether the source has failed, and whether the latest attempt
// was waiting for it. A nil Tape has no fault.
func (t *Tape) Fault() (failed, slow bool) {
	if t == nil {
		return false, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return Broke(t.err), t.pulling || (t.current != nil && t.current.starved)
}

// Release says that no reader will follow. The source is closed once the last is done.
func (t *Tape) Release() {
	t.mu.Lock()
	t.released = true
	_ = t.unlockAndClose() // the call already has its result
}

// unlockAndClose closes the source if nothing can need it any more.
func (t *Tape) unlockAndClose() error {
	idle := t.current == nil || t.current.err != nil
	due := !t.closed && idle && (t.released || t.err != nil)
	t.closed = t.closed || due
	pulling := t.pulling
	t.mu.Unlock()
	switch {
	case !due:
		return nil
	case pulling:
		go t.source.Close() // it may wait for the read, as a server's request body does
		return nil
	default:
		return t.source.Close()
	}
}

// room returns where the next read of the source goes: the end of the last chunk.
// The current reader has had all that went before.
func (t *Tape) room() []byte {
	if len(t.chunks) > 0 && (t.total > t.limit || t.released) {
		t.lost, t.chunks = true, [][]byte{t.chunks[len(t.chunks)-1][:0]}
		t.current.chunk, t.current.offset = 0, 0
		if int64(cap(t.chunks[0])) < t.nextChunkBytes() {
			t.chunks = nil
		}
	}
	if n := len(t.chunks); n == 0 || len(t.chunks[n-1]) == cap(t.chunks[n-1]) {
		t.chunks = append(t.chunks, make([]byte, 0, t.nextChunkBytes()))
	}
	last := t.chunks[len(t.chunks)-1]
	return last[len(last):cap(last)]
}

func (t *Tape) nextChunkBytes() int64 {
	if left := t.length - t.total; t.length > 0 && left >= 0 {
		return min(left, chunkBytes-1) + 1 // the spare byte is for the read that finds the end
	}
	return min(max(8*t.total, firstChunkBytes), chunkBytes)
}

// pull reads the source once, into what room returned.
func (t *Tape) pull(p []byte) {
	n, err := t.source.Read(p)
	t.mu.Lock()
	defer t.mu.Unlock()
	last := &t.chunks[len(t.chunks)-1]
	*last = (*last)[:len(*last)+n]
	t.total += int64(n)
	if t.pulling = false; !t.closed {
		t.err = err
	}
	t.pulled.Broadcast()
}
