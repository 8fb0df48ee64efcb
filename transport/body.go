package transport

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

// responseBody is the body that the caller reads. Whatever ends it first, of its
// end, a broken read, Close and the call's context, settles the call.
type responseBody struct {
	x       *exchange
	attempt *attempt
	inner   io.ReadCloser
	stream  bool
	flowed  atomic.Bool              // it has delivered something
	below   atomic.Pointer[exchange] // that of a later stack, whose body this one reads
	closed  atomic.Bool              // by the caller
	dropped atomic.Bool              // inner has been closed
	ended   atomic.Bool

	mu      sync.Mutex // a Close may come during a Read
	scanner Scanner
	asked   bool  // the scanner, for its verdict; only a panic could lead to a second time
	err     error // what reads return once the body has ended
}

// replace puts b in place of the body of a's response.
func (b *responseBody) replace(a *attempt, scanner Scanner, stream bool) {
	b.x, b.attempt, b.inner, b.scanner, b.stream = a.x, a, a.resp.Body, scanner, stream
	a.resp.Body = b
	a.x.call.Watch(b)
	if below := a.below(); below != nil {
		if b.below.Store(below); below.body.dropped.Load() {
			below.body.tellAbove()
		}
	}
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.ended.Load() || b.x.call.Ended() {
		return 0, b.end(b.x.call.Err())
	}
	b.x.call.BeginWait()
	n, err := b.inner.Read(p)
	if httpx.Broke(err) {
		_ = b.x.call.Err() // if the caller's deadline broke the read, the call must end during the wait
	}
	b.x.call.EndWait()
	switch {
	case n == 0:
	case !b.flowed.Load():
		b.flowed.Store(true)
	case !b.stream && err == nil:
		b.attempt.Moved() // not at the first read, which for most bodies is the only one
	}
	if b.scanner != nil {
		b.scan(p[:n])
	}
	if err != nil {
		err = b.end(err)
	}
	return n, err
}

func (b *responseBody) scan(p []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = b.scanner.Write(p) // a scanner's trouble is not the caller's
}

func (b *responseBody) Close() (err error) {
	b.closed.Store(true)
	defer func() {
		err = b.drop()
		b.x.call.Finish(&engine.Abandoned)
	}()
	// Settling comes first, or a read that this Close breaks could pass for the vendor's fault.
	b.settle(nil)
	return nil
}

// Inner implements httpx.Wrapper.
func (b *responseBody) Inner() io.ReadCloser { return b.inner }

// Interrupted implements scope.Watcher, for a caller that may never come back.
func (b *responseBody) Interrupted() { b.interrupt(b.x.call.Err()) }

func (b *responseBody) interrupt(cause error) {
	defer func() {
		_ = recover()    // a scanner's panic has no caller here, and must not end the program
		_ = b.end(cause) // kept for the next read
		_ = b.drop()     // the call has its error
		b.tellAbove()
	}()
	b.settle(cause)
}

// tellAbove passes one of our timeouts to an earlier stack, whatever wraps the body
// between the two. Other ends reach each stack by its context.
func (b *responseBody) tellAbove() {
	if above := b.x.above; above != nil && above.body.below.Load() == b.x && b.ended.Load() && errors.Is(b.err, scope.ErrTimeout) {
		above.body.interrupt(b.err)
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
	b.x.call.Finish(&engine.Abandoned)
	return b.err
}

// settle counts the call, once. cause is a read's error, or nil for a Close.
func (b *responseBody) settle(cause error) {
	if b.ended.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended.Load() {
		return
	}
	call := &b.x.call
	r := b.attempt.verdict.Result
	switch {
	case httpx.Broke(cause) || (cause == nil && call.Err() != nil):
		r = b.blame(cause)
		b.err = engine.MarkDelivery(r.Err, false)
	case cause == nil:
		b.err = http.ErrBodyReadAfterClose
	default:
		b.err = io.EOF
	}
	if b.scanner != nil && !b.asked {
		b.asked = true
		r = scanned(b.scanner, r)
	}
	call.Settle(&r)
	b.ended.Store(true)
}

// blame judges a body that broke, or whose call ended before it did.
func (b *responseBody) blame(cause error) engine.Result {
	call := &b.x.call
	interrupted := call.Err() != nil
	if interrupted {
		cause = engine.ContextError(call)
	}
	uploadFailed, uploadSlow := b.attempt.source.Fault()
	// A caller's deadline on a stream that works is only the end of its listening.
	listened := b.stream && b.flowed.Load() && call.Passed() == nil && !errors.Is(cause, scope.ErrTimeout)
	idle := interrupted && !call.Stalled() // no read was waiting
	r := b.attempt.Blame(cause, engine.Evidence{
		BadRequest: uploadFailed, Cancelled: b.x.cancelledByChannel(), CallersTurn: uploadSlow || listened || idle,
	})
	if idle && call.Passed() != nil && !b.flowed.Load() && !uploadSlow && !uploadFailed {
		// A caller that wants only the status must not keep a circuit from ever closing.
		r = engine.Result{Err: r.Err, Status: b.attempt.verdict.Status, Confirmed: b.attempt.verdict.Confirmed, Unread: true}
	}
	return r
}
