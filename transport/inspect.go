package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

// An inspectedBody is a body that is still being judged as its caller reads it: event by
// event, by its gRPC status, or by a Scanner. The first fault that is found in it stands.
type inspectedBody struct {
	io.ReadCloser
	judge JudgeFunc // of its events; may be nil
	resp  *http.Response
	end   engine.Pending

	mu      sync.Mutex // a Close may come during a Read
	events  httpx.Splitter
	frames  rpcFrames
	skip    int // bytes to come that events or frames has already seen
	scanner Scanner
	whole   *bytes.Buffer // gathers a body that is judged at its end; may be nil
	verdict Verdict
	content bool // an event has been judged a success
	over    bool
}

// awaitFirstEvent reads a stream until one of its events has been judged. With a limit, an
// attempt that gets none in that time ends, and is late. broke is the error of a stream which
// broke first.
func (b *inspectedBody) awaitFirstEvent(a *attempt, limit *scope.Timeout) (late bool, broke error) {
	wait, began := a.x.firstEventWait(a), time.Now()
	if limit != nil {
		wait = limit.After
	}
	peeked := httpx.Peek(a, b.resp, &pingedBody{b.resp.Body, &a.x.call}, wait, func(p []byte) bool {
		b.events.Split(p, b.judgeEvent)
		return b.content || b.faulty()
	})
	var end error
	if b.skip, end = peeked.Peeked(); errors.Is(end, io.EOF) && !b.faulty() {
		b.events.Flush(b.judgeEvent)
	}
	if b.content || b.faulty() || errors.Is(end, io.EOF) {
		return false, nil
	}
	if limit != nil && end == nil && time.Since(began) >= wait {
		a.ExpireWith(limit)
	}
	return limit != nil && a.Err() != nil, end
}

// firstEventWait returns how long a waits for a first event when no timeout says. That is half
// of the time left, since a healthy stream may be slow to begin.
func (x *exchange) firstEventWait(a *attempt) time.Duration {
	const withNoDeadline = 30 * time.Second
	deadline, ok := a.Deadline()
	if total := x.call.TotalTimeout().After; total > 0 && x.hasStandby() {
		deadline, ok = x.call.Start().Add(total), true // the standby minds the caller's deadline
	}
	if !ok {
		return withNoDeadline
	}
	return time.Until(deadline) / 2
}

// firstEventLimit returns Timeout.FirstEvent if this stack or an earlier one applies it, or nil.
func (x *exchange) firstEventLimit() *scope.Timeout {
	for ; x != nil; x = x.above() {
		if s := x.call.Settings; s.FirstEvent.After > 0 && !s.Observe && x.call.Stages.Has(engine.TimeoutStage) {
			return &s.FirstEvent
		}
	}
	return nil
}

// A pingedBody is a stream before its first event. Its reads are waits for the vendor, and
// what they bring is no sign of progress.
type pingedBody struct {
	io.ReadCloser
	call *engine.Call
}

func (b *pingedBody) Read(p []byte) (n int, err error) {
	b.call.Await(func() { n, err = b.ReadCloser.Read(p) })
	return n, err
}

// awaitStatus returns the verdict on a gRPC or Connect call that ends before any message.
func (b *inspectedBody) awaitStatus(a *attempt, hasBody bool) Verdict {
	b.verdict = verdictOnGRPC(b.resp.Header.Get("Grpc-Status"))
	// A caller that streams its request may be waiting for these headers before it goes on.
	if b.faulty() || !hasBody || a.x.upload.replay != nil || a.x.call.Settings.Observe {
		return b.verdict
	}
	peeked := httpx.Peek(a, b.resp, &pingedBody{b.resp.Body, &a.x.call}, statusWait, func(p []byte) bool {
		b.judgeFrames(p, false)
		return b.frames.message || b.frames.ended
	})
	var end error
	b.skip, end = peeked.Peeked()
	if b.judgeFrames(nil, errors.Is(end, io.EOF)); b.frames.message {
		return Verdict{} // the caller is owed that message, so a later error is only counted
	}
	return b.verdict
}

func (b *inspectedBody) judgeFrames(p []byte, last bool) {
	if !b.faulty() {
		b.verdict = b.frames.scan(p)
	}
	if last && !b.faulty() {
		b.verdict = verdictOnGRPC(b.resp.Trailer.Get("Grpc-Status"))
	}
}

func (b *inspectedBody) faulty() bool { return b.verdict != Verdict{} }

// judgeEvent reports whether later events still matter.
func (b *inspectedBody) judgeEvent(e httpx.Event) bool {
	var v Verdict
	if e.IsError {
		v = Verdict{Outcome: Failure, Retry: RetryIfRepeatable}
	} else if e.IsPing {
		v.Outcome = Neither
	}
	switch v = ask(b.judge, b.resp, e.Data, v); {
	case v.Outcome == Success && v.Retry == NoRetry:
		b.content = true
	case v.Outcome != Neither || v.Retry != NoRetry:
		b.verdict = v
	}
	return !b.faulty()
}

func (b *inspectedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.see(p[:n], errors.Is(err, io.EOF)); err != nil {
		b.conclude()
	}
	return n, err
}

func (b *inspectedBody) see(p []byte, last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.over || b.faulty() {
		return
	}
	if b.scanner != nil {
		_, _ = b.scanner.Write(p) // a scanner's trouble is not the caller's
	}
	if b.whole != nil {
		if b.whole.Write(p[:min(len(p), prefetchBytes-b.whole.Len())]); last {
			b.verdict = ask(b.judge, b.resp, b.whole.Bytes(), Verdict{})
		}
	}
	seen := min(b.skip, len(p))
	if b.skip -= seen; b.frames.protocol != notRPC {
		b.judgeFrames(p[seen:], last)
	}
	if b.events.Framing == httpx.Unframed {
		return
	}
	if b.events.Split(p[seen:], b.judgeEvent); last && !b.faulty() {
		b.events.Flush(b.judgeEvent)
	}
}

// conclude ends the judging, and returns the verdict on what has been read.
func (b *inspectedBody) conclude() (v Verdict) {
	defer func() { b.end.Give(v.ruling(b.resp.StatusCode)) }()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.over {
		if b.over = true; !b.faulty() && b.scanner != nil && b.scanner.Failed() {
			b.verdict.Outcome = Failure
		}
	}
	return b.verdict
}

// amend returns r, changed by any fault that was found in the body.
func (b *inspectedBody) amend(r engine.Result) engine.Result {
	if b == nil {
		return r
	}
	if v := b.conclude(); v != (Verdict{}) {
		return engine.Result{Fault: v.fault(b.resp.StatusCode), Status: b.resp.StatusCode}
	}
	return r
}

func (b *inspectedBody) Close() (err error) {
	defer func() { err = b.ReadCloser.Close() }()
	b.conclude()
	return nil
}

// Inner implements httpx.Wrapper.
func (b *inspectedBody) Inner() io.ReadCloser { return b.ReadCloser }
