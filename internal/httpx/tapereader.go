package httpx

import (
	"context"

	"github.com/holdfast/holdfast/internal/engine"
)

// A tapeReader is one attempt's view of a Tape, whose lock guards it.
type tapeReader struct {
	tape          *Tape
	chunk, offset int
	err           error // why it is done
	starved       bool  // it was waiting for the source then
	unhooks       []func() bool
}

func (r *tapeReader) Read(p []byte) (int, error) {
	t := r.tape
	t.mu.Lock()
	defer t.mu.Unlock()
	for asked := false; ; {
		if r.err != nil {
			return 0, r.err
		}
		n, more := r.replay(p)
		switch {
		case !more && t.err != nil:
			return n, t.err
		case n > 0 || len(p) == 0 || (asked && !t.pulling):
			return n, nil
		case t.pulling:
			t.pulled.Wait()
		default:
			asked = true
			r.ask(len(p))
		}
	}
}

// ask starts a read of up to n bytes from the source.
func (r *tapeReader) ask(n int) {
	t := r.tape
	room := t.room()
	room, t.pulling = room[:min(len(room), n)], true
	go t.pull(room)
}

// replay copies kept bytes that r has not had, and reports whether others remain.
func (r *tapeReader) replay(p []byte) (n int, more bool) {
	for chunks := r.tape.chunks; r.chunk < len(chunks); r.chunk, r.offset = r.chunk+1, 0 {
		copied := copy(p[n:], chunks[r.chunk][r.offset:])
		n, r.offset = n+copied, r.offset+copied
		if more = r.offset < len(chunks[r.chunk]); more || r.chunk == len(chunks)-1 {
			break
		}
	}
	return n, more
}

func (r *tapeReader) Close() error { return r.end(errAbandoned) }

// endWith has r end when ctx does. Its error is ctx's, since net/http reports
// whichever of the two it notices first.
func (r *tapeReader) endWith(ctx context.Context) {
	if r.err == nil {
		r.unhooks = append(r.unhooks, context.AfterFunc(ctx, func() {
			_ = r.end(engine.ContextError(ctx)) // the attempt has its error already
		}))
	}
}

func (r *tapeReader) end(why error) error {
	r.tape.mu.Lock()
	r.retire(why)
	return r.tape.unlockAndClose()
}

func (r *tapeReader) retire(why error) {
	if r.err != nil {
		return
	}
	r.err, r.starved = why, r.tape.pulling
	for _, unhook := range r.unhooks {
		unhook()
	}
	r.tape.pulled.Broadcast()
}
