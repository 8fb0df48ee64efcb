package httpx

import (
	"context"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/scope"
)

// A replayReader is one attempt's view of a ReplayBody, whose lock guards it.
type replayReader struct {
	body          *ReplayBody
	opener        context.Context // the one given to Open
	chunk, offset int
	err           error       // why it is done
	starved       bool        // it was waiting for the source then
	done          atomic.Bool // err is set; this needs no lock
}

func (r *replayReader) Read(p []byte) (int, error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	for asked := false; ; {
		if r.err != nil {
			return 0, r.err
		}
		n, more := r.replay(p)
		switch {
		case !more && b.err != nil:
			return n, b.err
		case n > 0 || len(p) == 0 || (asked && !b.pulling):
			return n, nil
		case b.pulling:
			b.pulled.Wait()
		default:
			asked = true
			r.ask(len(p))
		}
	}
}

// ask starts a read of up to n bytes from the source.
func (r *replayReader) ask(n int) {
	b := r.body
	room := b.room()
	room, b.pulling = room[:min(len(room), n)], true
	go b.pull(room)
}

// replay copies kept bytes that r has not had, and reports whether others remain.
func (r *replayReader) replay(p []byte) (n int, more bool) {
	for chunks := r.body.chunks; r.chunk < len(chunks); r.chunk, r.offset = r.chunk+1, 0 {
		copied := copy(p[n:], chunks[r.chunk][r.offset:])
		n, r.offset = n+copied, r.offset+copied
		if more = r.offset < len(chunks[r.chunk]); more || r.chunk == len(chunks)-1 {
			break
		}
	}
	return n, more
}

func (r *replayReader) Close() error { return r.end(errAbandoned) }

// endWith has r end when ctx does. Its error is ctx's, since net/http reports
// whichever of the two it notices first.
func (r *replayReader) endWith(ctx context.Context) {
	scope.OnEnd(ctx, func() {
		if !r.done.Load() {
			go func() { _ = r.end(engine.ContextError(ctx)) }() // the attempt has its error already
		}
	})
}

func (r *replayReader) end(why error) error {
	r.body.mu.Lock()
	r.retire(why)
	return r.body.unlockAndClose()
}

func (r *replayReader) retire(why error) {
	if r.err != nil {
		return
	}
	r.err, r.starved = why, r.body.pulling
	r.done.Store(true)
	r.body.pulled.Broadcast()
}
