package fallback

import (
	"bytes"
	"io"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/stage"
)

// A JSON decoder stops at the last brace, and leaves a newline and the EOF unread.
// So Close reads this much more, for this long, to see whether the body was whole.
const (
	tailBytes = 512
	tailWait  = 10 * time.Millisecond
)

// A recorder copies a response body into its entry as the caller reads.
type recorder struct {
	body      io.ReadCloser
	store     *store
	entry     *entry
	judged    *stage.Attempt // whose verdict decides; nil if the status says all
	inspected bool           // the rules look for errors inside a body
	whole     atomic.Bool    // it has been read to its end, and may await its verdict
	cleanup   runtime.Cleanup

	reading sync.Mutex
	left    int64 // bytes of Content-Length still to come; negative if it is unknown
}

// record has resp's body copied into e. The entry's room is freed even if the caller drops the
// body without closing it.
func record(resp *http.Response, s *store, e *entry, judged *stage.Attempt, inspected bool) {
	r := &recorder{body: resp.Body, store: s, entry: e, judged: judged, inspected: inspected, left: resp.ContentLength}
	r.cleanup = runtime.AddCleanup(r, s.leave, e)
	resp.Body = r
}

func (r *recorder) Read(p []byte) (int, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	n, err := r.body.Read(p)
	r.note(p[:n], err)
	return n, err
}

// note records the result of a read. An error ends the entry.
func (r *recorder) note(p []byte, err error) {
	if r.whole.Load() {
		return
	}
	r.store.write(r.entry, p)
	r.left -= int64(len(p))
	switch {
	case err == io.EOF && r.left <= 0: //nolint:errorlint // a wrapped EOF is a body that broke
		r.whole.Store(true)
		r.cleanup.Stop()
		r.store.finishIfGood(r.entry, r.judged)
	case err != nil:
		r.store.abandon(r.entry)
	}
}

func (r *recorder) Close() error {
	hasTail := r.unfinished() && r.reading.TryLock()
	if hasTail {
		r.store.dropOutdated(r.entry)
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
	if !r.whole.Load() {
		r.store.abandon(r.entry)
	}
	return r.body.Close()
}

func (r *recorder) unfinished() bool { return !r.whole.Load() && r.store.pending(r.entry) }

func (r *recorder) readTail() {
	for rest := make([]byte, tailBytes); len(rest) > 0 && r.unfinished(); {
		n, err := r.body.Read(rest)
		if r.inspected && len(bytes.TrimSpace(rest[:n])) > 0 {
			return // the rules have not seen this, and it could hold an error
		}
		r.note(rest[:n], err)
		rest = rest[n:]
	}
}

// finishIfGood finishes e once judged, which may be nil, has ended with nothing found wrong.
func (s *store) finishIfGood(e *entry, judged *stage.Attempt) {
	if judged == nil {
		s.finish(e)
		return
	}
	judged.OnEnd(func(r *call.Result) {
		if r.Status == http.StatusOK && r.Good() {
			s.finish(e)
		}
		s.abandon(e)
	})
}
