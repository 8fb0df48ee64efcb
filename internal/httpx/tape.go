package httpx

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

const chunkBytes = 32 << 10

var errAbandoned = errors.New("holdfast: the attempt that was reading the request body has ended")

// A Tape lets several attempts send a request body that can be read only once.
// It keeps what streams through it, up to a limit, and never reads ahead.
//
// net/http may go on reading after RoundTrip has returned, so each attempt has a
// reader of its own, and opening one cuts off the last.
type Tape struct {
	source io.ReadCloser

	mu       sync.Mutex
	pulled   sync.Cond
	room     int64 // how much more may be kept
	chunks   [][]byte
	lost     bool  // some bytes were read and not kept
	err      error // how the source ended
	pulling  bool  // a reader is inside source.Read
	current  *tapeReader
	released bool // no further reader will be opened
	closed   bool
}

// NewTape returns a Tape of req's body that keeps up to limit bytes. Its owner
// must call Release.
func NewTape(req *http.Request, limit int64) *Tape {
	t := &Tape{source: req.Body, room: limit}
	if req.ContentLength > limit {
		t.room = 0 // it could not all be kept
	}
	t.pulled.L = &t.mu
	return t
}

// Open returns a reader from the start, for an attempt that runs under ctx. It
// returns nil if the start is gone.
func (t *Tape) Open(ctx context.Context) io.ReadCloser {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lost || t.broken() || (t.closed && t.err == nil) {
		return nil
	}
	if t.current != nil {
		t.current.retire()
	}
	r := &tapeReader{tape: t}
	r.unhook = context.AfterFunc(ctx, r.abort)
	t.current = r
	return r
}

// Replayable reports whether Open would succeed now.
func (t *Tape) Replayable() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.lost && !t.broken()
}

// Fault reports whether the source has failed, and whether it is being waited for.
func (t *Tape) Fault() (failed, slow bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.broken(), t.pulling
}

func (t *Tape) broken() bool { return t.err != nil && t.err != io.EOF } //nolint:errorlint // only the bare EOF is a clean end

// Release says that no reader will follow. The source is closed once the last is done.
func (t *Tape) Release() {
	t.mu.Lock()
	t.released = true
	_ = t.unlockAndClose(false) // the call already has its result
}

// unlockAndClose closes the source if nothing can need it any more, or if forced.
func (t *Tape) unlockAndClose(force bool) error {
	idle := t.current == nil || t.current.done
	due := !t.closed && (force || (idle && (t.released || t.err != nil)))
	t.closed = t.closed || due
	t.mu.Unlock()
	if !due {
		return nil
	}
	return t.source.Close()
}

// keep records bytes that were just read. Those of a reader that has been cut
// off are kept whatever the limit: its successor has yet to send them.
func (t *Tape) keep(p []byte, by *tapeReader) {
	if t.lost || len(p) == 0 {
		return
	}
	if t.room -= int64(len(p)); by == t.current && (t.room < 0 || t.released) {
		t.lost, t.chunks = true, nil
		return
	}
	if len(t.chunks) == 0 || len(t.chunks[len(t.chunks)-1])+len(p) > chunkBytes {
		t.chunks = append(t.chunks, nil)
	}
	last := len(t.chunks) - 1
	t.chunks[last] = append(t.chunks[last], p...)
	if by == t.current {
		by.chunk, by.offset = last, len(t.chunks[last])
	}
}

type tapeReader struct {
	tape          *Tape
	chunk, offset int
	done          bool
	unhook        func() bool
}

func (r *tapeReader) Read(p []byte) (int, error) {
	t := r.tape
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		if r.done {
			return 0, errAbandoned
		}
		if n := r.replay(p); n > 0 || len(p) == 0 {
			return n, nil
		}
		if t.err != nil {
			return 0, t.err
		}
		if !t.pulling {
			return r.pull(p)
		}
		t.pulled.Wait()
	}
}

func (r *tapeReader) replay(p []byte) int {
	chunks := r.tape.chunks
	for r.chunk < len(chunks)-1 && r.offset == len(chunks[r.chunk]) {
		r.chunk, r.offset = r.chunk+1, 0
	}
	if r.chunk >= len(chunks) {
		return 0
	}
	n := copy(p, chunks[r.chunk][r.offset:])
	r.offset += n
	return n
}

// pull reads the source, without the lock that its caller holds.
func (r *tapeReader) pull(p []byte) (n int, err error) {
	t := r.tape
	t.pulling = true
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		t.pulling = false
		t.keep(p[:n], r)
		if t.err == nil {
			t.err = err
		}
		t.pulled.Broadcast()
	}()
	return t.source.Read(p)
}

func (r *tapeReader) Close() error {
	r.tape.mu.Lock()
	r.retire()
	return r.tape.unlockAndClose(false)
}

// abort runs when the attempt's context ends. A source that is blocking gets
// closed, because net/http does not return until its read does.
func (r *tapeReader) abort() {
	t := r.tape
	t.mu.Lock()
	blocked := t.pulling && t.current == r
	if blocked && t.err == nil {
		t.err = errAbandoned
	}
	r.retire()
	_ = t.unlockAndClose(blocked) // the attempt has its error already
}

func (r *tapeReader) retire() {
	r.done = true
	r.unhook()
	r.tape.pulled.Broadcast()
}
