package transport

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

// responseBody is the body that the caller reads. It settles the call when it is read to
// its end, breaks or is closed, or when the call's context ends.
type responseBody struct {
	call             *scope.Root
	plain            *plainCall // nil unless the call was one when the caller got the body
	attempt          *attempt   // for such a call, nil until it has had to grow
	inner            io.ReadCloser
	reads, nextTimed uint32
	stream           bool
	flowed           atomic.Bool // it has delivered something
	wrapped          atomic.Bool // by the body of an earlier stack
	closed           atomic.Bool // by the caller
	dropped          atomic.Bool // inner has been closed

	mu    sync.Mutex            // a Close may come during a Read
	ended atomic.Pointer[error] // what reads return; nil until the body has ended
}

// The usual ends, which need no allocation.
var atEOF, afterClose = io.EOF, http.ErrBodyReadAfterClose

// replace puts b in place of the body of a's response.
func (b *responseBody) replace(a *attempt) {
	b.attempt, b.stream = a, a.judgement.stream
	b.wrap(a.resp, a.x.call.Root)
	if below := a.below(); below != nil {
		if below.body.wrapped.Store(true); below.body.dropped.Load() {
			below.body.tellAbove()
		}
	}
}

func (b *responseBody) wrap(resp *http.Response, call *scope.Root) {
	b.call, b.inner, resp.Body = call, resp.Body, b
	call.Watch(b)
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	call := b.call
	if b.ended.Load() != nil || call.Ended() {
		return 0, b.end(call.Err())
	}
	call.BeginWait()
	n, err := b.inner.Read(p)
	if httpx.Broke(err) {
		_ = call.Err() // if the caller's deadline broke the read, the call must end during the wait
	}
	call.EndWait()
	switch {
	case n == 0:
	case !b.flowed.Load():
		b.flowed.Store(true)
	case b.stream || err != nil:
	case n == len(p) && b.reads < b.nextTimed:
		b.reads++ // a body that keeps filling the buffer is timed ever less often
	case !isPadding(p[:n]):
		b.reads++
		b.nextTimed = b.reads + b.reads/4
		b.moved() // not at the first read, which for most bodies is the only one
	}
	if err != nil {
		err = b.end(err)
	}
	return n, err
}

func (b *responseBody) moved() {
	if b.plain != nil {
		b.plain.moved.Store(int64(b.call.Elapsed()))
	} else {
		b.attempt.Moved()
	}
}

// isPadding reports whether p is only the whitespace with which a vendor keeps a slow reply's
// connection alive. That is no sign of progress.
func isPadding(p []byte) bool {
	return !slices.ContainsFunc(p, func(c byte) bool { return c != ' ' && c != '\t' && c != '\r' && c != '\n' })
}

func (b *responseBody) Close() (err error) {
	b.closed.Store(true)
	defer func() {
		err = b.drop()
		b.finish()
	}()
	// Settling comes first, or a read that this Close breaks could pass for the vendor's fault.
	b.settle(nil)
	return nil
}

// Inner implements httpx.Wrapper.
func (b *responseBody) Inner() io.ReadCloser { return b.inner }

// Interrupted implements scope.Watcher, for a caller that may never come back.
func (b *responseBody) Interrupted() { b.interrupt(b.call.Err()) }

func (b *responseBody) interrupt(cause error) {
	defer func() {
		_ = recover()    // a rule's panic has no caller here, and must not end the program
		_ = b.end(cause) // kept for the next read
		_ = b.drop()     // the call has its error
		b.tellAbove()
	}()
	b.settle(cause)
}

// tellAbove passes one of our timeouts to an earlier stack, whatever wraps the body
// between the two. Other ends reach each stack by its context.
func (b *responseBody) tellAbove() {
	if end := b.ended.Load(); end != nil && b.wrapped.Load() && errors.Is(*end, scope.ErrTimeout) {
		b.attempt.x.above().body.interrupt(*end)
	}
}

func (b *responseBody) drop() error {
	if !b.dropped.CompareAndSwap(false, true) {
		return nil
	}
	return b.inner.Close()
}

// end finishes the call, and returns the error that the caller should see.
func (b *responseBody) end(cause error) error {
	b.settle(cause)
	b.finish()
	return *b.ended.Load()
}

// finish frees all that the call holds, once it has been settled.
func (b *responseBody) finish() {
	if b.attempt == nil {
		b.call.Release()
	} else {
		b.attempt.x.call.Finish(&engine.Abandoned)
	}
}

// settle counts the call, once. cause is a read's error, or nil for a Close.
func (b *responseBody) settle(cause error) {
	if b.ended.Load() != nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended.Load() != nil {
		return
	}
	end, broke := &atEOF, httpx.Broke(cause) || (cause == nil && b.call.Err() != nil)
	if cause == nil {
		end = &afterClose
	}
	if b.attempt == nil && (broke || !b.plain.succeed()) {
		b.attempt = b.plain.grow()
		b.attempt.MovedAt(time.Duration(b.plain.moved.Load()))
	}
	if b.attempt != nil {
		r := b.attempt.verdict.Result
		if broke {
			r = b.blame(cause)
			end = new(engine.MarkDelivery(r.Err, false))
		}
		r = b.attempt.judgement.rest.amend(r)
		b.attempt.x.call.Settle(&r)
	}
	b.ended.Store(end)
}

// blame judges a body that broke, or whose call ended before it did.
func (b *responseBody) blame(cause error) engine.Result {
	call := &b.attempt.x.call
	interrupted := call.Err() != nil
	if interrupted {
		cause = engine.ContextError(call)
	}
	uploadFailed, uploadSlow := b.attempt.source.Fault()
	// If a working stream reaches its caller's deadline, the caller has just stopped listening.
	listened := b.stream && b.flowed.Load() && !call.TimedOut() && !errors.Is(cause, scope.ErrTimeout)
	idle := interrupted && !call.Stalled() // no read was waiting
	r := b.attempt.Blame(cause, engine.Evidence{
		BadRequest: uploadFailed, Cancelled: b.attempt.x.cancelledByChannel(), CallersTurn: uploadSlow || listened || idle,
	})
	if idle && call.Passed() != nil && !b.flowed.Load() && !uploadSlow && !uploadFailed {
		// The caller wanted only the status. That counts as a success, or its probes could never close a circuit.
		r = engine.Result{Err: r.Err, Status: b.attempt.verdict.Status, Confirmed: b.attempt.verdict.Confirmed, Unread: true}
	}
	return r
}
