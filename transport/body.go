package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
)

// latePatience is how long reads may wait, in all, once the caller's context has ended.
const latePatience = 100 * time.Millisecond

// responseBody is the body that the caller reads. It ends the attempt when it is read to its end,
// breaks or is closed, or when the attempt's context ends.
type responseBody struct {
	attempt *attempt
	inner   io.ReadCloser
	rest    *inspectedBody // nil unless the body is still being judged
	stream  bool

	flowed  atomic.Bool // it has delivered something
	closed  atomic.Bool // by the caller
	dropped atomic.Bool // inner has been closed

	unhook     func() bool   // from the attempt's context; not for use once that has ended
	waitedLate time.Duration // by readLate

	mu      sync.Mutex                    // a Close may come during a Read
	ended   atomic.Pointer[error]         // what reads return; nil until the body has ended
	counted atomic.Pointer[chan struct{}] // nil until interrupt begins, and closed when it is done
}

// deliverBody ends a now, if nothing more is to come, and otherwise when its body ends.
func (a *attempt) deliverBody() {
	resp, b := a.resp, &a.body
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		a.HandOver(&a.Result)
	case httpx.Whole(resp):
		a.End(&a.Result)
	default:
		b.attempt, b.inner, resp.Body = a, resp.Body, b
		b.unhook = context.AfterFunc(a.Context, b.interrupt)
	}
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if err := b.attempt.Context.Err(); err != nil || b.ended.Load() != nil {
		return b.readLate(p, b.end(err))
	}
	n, err := b.inner.Read(p)
	if n > 0 && !b.flowed.Load() {
		b.flowed.Store(true)
	}
	if err != nil {
		err = b.end(err)
	}
	return n, err
}

// readLate gives a caller whose context has ended what had already arrived, as net/http does.
// Otherwise it returns end.
func (b *responseBody) readLate(p []byte, end error) (int, error) {
	if !b.leftToNetHTTP() || !errors.Is(end, b.attempt.x.req.Context().Err()) || b.waitedLate >= latePatience {
		return 0, end
	}
	began := time.Now()
	defer time.AfterFunc(latePatience-b.waitedLate, b.dropQuietly).Stop()
	n, err := b.inner.Read(p)
	b.waitedLate += time.Since(began)
	if httpx.Broke(err) {
		return n, end
	}
	return n, err
}

// leftToNetHTTP reports whether the caller's context has ended a body of net/http's, which should
// then neither block nor hold a connection.
func (b *responseBody) leftToNetHTTP() bool {
	a := b.attempt
	return a.trace.Heard() && a.Passed() == nil && a.x.req.Context().Err() != nil
}

// dropLater is for a base that has hidden the end of the context from net/http. It ends a read that
// is stuck, and otherwise leaves the caller a total timeout's time to read.
func (b *responseBody) dropLater() {
	if b.attempt.InRead() || b.closed.Load() {
		b.dropQuietly()
		return
	}
	time.AfterFunc(cmp.Or(b.attempt.Call.Settings.Total.After, time.Minute), b.dropQuietly)
}

func (b *responseBody) Close() error {
	b.closed.Store(true)
	// Settling comes first, or a read that this Close breaks could pass for the vendor's fault.
	first := b.settle(nil)
	defer b.finish(first)
	return b.drop()
}

// Inner implements httpx.Wrapper.
func (b *responseBody) Inner() io.ReadCloser { return b.inner }

// interrupt ends the body for a caller that may never come back.
func (b *responseBody) interrupt() {
	defer func() { _ = recover() }() // a panic in the body has no caller here, and must not end the program
	if b.leftToNetHTTP() {
		time.AfterFunc(latePatience, b.dropLater)
	} else {
		defer b.dropQuietly()
	}
	counted := make(chan struct{})
	defer close(counted)
	b.counted.Store(&counted)
	first := b.settle(b.attempt.Err())
	if first {
		b.attempt.End(&b.attempt.Result)
	}
}

func (b *responseBody) dropQuietly() {
	defer func() { _ = recover() }() // as in interrupt
	_ = b.drop()                     // the call has its error
}

func (b *responseBody) drop() error {
	already := b.dropped.Swap(true)
	if already {
		return nil
	}
	return b.inner.Close()
}

// end ends the attempt, and returns the error that the caller should see.
func (b *responseBody) end(cause error) error {
	first := b.settle(cause)
	b.finish(first)
	return *b.ended.Load()
}

// finish returns once the call has been counted. Whoever was first to settle it ends the attempt.
func (b *responseBody) finish(first bool) {
	if first {
		b.attempt.End(&b.attempt.Result)
	}
	if counted := b.counted.Load(); counted != nil {
		<-*counted
	}
}

// settle fixes the final result, once. cause is a read's error, or nil for a Close.
func (b *responseBody) settle(cause error) (first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended.Load() != nil {
		return false
	}
	end := io.EOF
	if cause == nil {
		end = http.ErrBodyReadAfterClose
	}
	if httpx.Broke(cause) || (cause == nil && b.attempt.Context.Err() != nil) {
		b.attempt.Result = b.blame(cause)
		end = call.MarkDelivery(b.attempt.Result.Err, false)
	} else {
		b.unhook()
	}
	b.rest.amend(&b.attempt.Result)
	b.ended.Store(&end)
	return true
}

// blame judges a body that broke, or whose attempt ended before it did.
func (b *responseBody) blame(cause error) call.Result {
	a := b.attempt
	interrupted, passed := a.Err() != nil, a.Passed() != nil
	if interrupted {
		cause = call.ContextError(a)
	} else {
		b.unhook()
	}
	uploadFailed, uploadSlow := a.source.Fault()
	// If a working stream reaches its caller's deadline, the caller has just stopped listening.
	streamWorked := b.stream && b.flowed.Load() && !errors.Is(cause, call.ErrTimeout)
	notReading := interrupted && !a.InRead()
	r := a.Blame(cause, call.Facts{BadRequest: uploadFailed, Cancelled: a.x.cancelledByChannel(), CallersTurn: uploadSlow || streamWorked || notReading})
	if notReading && (passed || a.Call.Probing()) && !b.flowed.Load() && !uploadSlow && !uploadFailed {
		// The caller wanted only the status. That counts as a success, or its probes could never close a circuit.
		r = call.Result{Err: r.Err, Status: b.attempt.Result.Status, Confirmed: b.attempt.Result.Confirmed, Unread: true}
	}
	r.Took = b.attempt.Result.Took
	// As with silence, it is a sign of an outage only where answers have been known to arrive whole.
	r.Outage = r.Timeout && a.Call.Circuit.Latency.Usual(time.Now()) > 0
	r.InBody = r.Outage
	return r
}

// An awaitedBody is a response body whose reads are waits for the vendor, whoever makes them.
type awaitedBody struct {
	io.ReadCloser
	attempt *attempt
	begun   bool
}

func (b *awaitedBody) Read(p []byte) (int, error) {
	a := b.attempt
	a.BeginRead()
	n, err := b.ReadCloser.Read(p)
	if httpx.Broke(err) {
		return n, err
	}
	a.EndRead()
	// The first read is the only one for most bodies, and a stream is not bound to make progress.
	if b.begun && err == nil && !a.body.stream && !isPadding(p[:n]) {
		a.Moved()
	}
	b.begun = true
	return n, err
}

// Inner implements httpx.Wrapper.
func (b *awaitedBody) Inner() io.ReadCloser { return b.ReadCloser }

// isPadding reports whether p is only the whitespace with which a vendor keeps a slow reply's
// connection alive. That is no sign of progress.
func isPadding(p []byte) bool { return len(bytes.TrimLeft(p, " \t\r\n")) == 0 }
