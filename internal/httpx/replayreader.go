package httpx

import (
	"context"

	"github.com/holdfast/holdfast/internal/call"
)

// A replayReader is one attempt's view of a ReplayBody, whose lock guards it.
type replayReader struct {
	body          *ReplayBody
	chunk, offset int
	err           error         // why it is done
	starved       bool          // it was waiting for the source then
	stops         []func() bool // each ends the watch on a context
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
		more = r.offset < len(chunks[r.chunk])
		if more || r.chunk == len(chunks)-1 {
			break
		}
	}
	return n, more
}

func (r *replayReader) Close() error { return r.end(errAbandoned) }

// endWith has r end when ctx does. Its error is ctx's, since net/http reports
// whichever of the two it notices first. The caller holds the lock.
func (r *replayReader) endWith(ctx context.Context) {
	stop := context.AfterFunc(ctx, func() { _ = r.end(call.ContextError(ctx)) }) // the attempt has its error already
	r.stops = append(r.stops, stop)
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
	for _, stop := range r.stops {
		stop()
	}
	r.body.pulled.Broadcast()
}
