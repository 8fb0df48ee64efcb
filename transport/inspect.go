package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

var errUnfinished = redact.Error("holdfast: the stream ended before its final event", io.ErrUnexpectedEOF)

// An inspectedBody is a body that is still being judged as its caller reads it: event by event,
// or by its gRPC status. The first fault that is found in it stands.
type inspectedBody struct {
	io.ReadCloser
	judge   JudgeFunc               // of its events; may be nil
	isFinal func(event []byte) bool // nil if the stream may end anywhere
	attempt *attempt

	mu         sync.Mutex // a Close may come during a Read
	events     httpx.Splitter
	frames     rpcFrames
	skip       int           // bytes to come that events or frames has already seen
	whole      *bytes.Buffer // gathers a body that is judged at its end; may be nil
	verdict    Verdict
	content    bool // an event has been judged a success
	complete   bool // its final event has come
	lastIsCut  bool // the latest event was too long to keep, so it may have been the final one
	unfinished bool // it has ended without its final event
	over       bool
}

// awaitFirstEvent reads a stream until one of its events has been judged. With a limit, an
// attempt that gets none in that time ends, and is late. broke is the error of a stream which
// broke first.
func (b *inspectedBody) awaitFirstEvent(limit *call.Timeout) (late bool, broke error) {
	a := b.attempt
	wait, began := a.firstEventWait(), time.Now()
	if limit != nil {
		wait = limit.After
	}
	skip, end := httpx.Peek(a, a.resp, wait, func(p []byte) bool {
		b.events.Split(p, b.judgeEvent)
		return b.content || b.faulty()
	})
	b.skip = skip
	if errors.Is(end, io.EOF) {
		b.endEvents()
	}
	if b.unfinished && !b.content {
		return false, errUnfinished
	}
	if b.content || b.faulty() || errors.Is(end, io.EOF) {
		return false, nil
	}
	if limit != nil && end == nil && time.Since(began) >= wait {
		a.Expire(limit)
	}
	return limit != nil && a.Err() != nil, end
}

// firstEventWait returns how long a waits for a first event when no timeout says. That is half
// of the time left, since a healthy stream may be slow to begin.
func (a *attempt) firstEventWait() time.Duration {
	const withNoDeadline = 30 * time.Second
	deadline, ok := a.Deadline()
	if total, has := a.Call.Deadline(context.Background()); has && a.Call.HasStandby() {
		deadline = total // the standby minds the caller's deadline
	}
	if !ok {
		return withNoDeadline
	}
	return time.Until(deadline) / 2
}

// awaitStatus returns the verdict on a gRPC or Connect call that ends before any message.
func (b *inspectedBody) awaitStatus(hasBody bool) Verdict {
	a := b.attempt
	b.verdict = verdictOnGRPC(a.resp.Header)
	// A caller that streams its request may be waiting for these headers before it goes on.
	if b.faulty() || !hasBody || (a.source != nil && a.x.req.GetBody == nil) || a.Call.Settings.Observe {
		return b.verdict
	}
	skip, end := httpx.Peek(a, a.resp, statusWait, func(p []byte) bool {
		b.judgeFrames(p, false)
		return b.frames.message || b.frames.ended
	})
	b.skip = skip
	b.judgeFrames(nil, errors.Is(end, io.EOF))
	if b.frames.message {
		return Verdict{} // the caller is owed that message, so a later error is only counted
	}
	return b.verdict
}

func (b *inspectedBody) judgeFrames(p []byte, last bool) {
	if !b.faulty() {
		b.verdict = b.frames.scan(p)
	}
	if last && !b.faulty() {
		b.verdict = verdictOnGRPC(b.attempt.resp.Trailer)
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
	v = ask(b.judge, b.attempt.resp, e.Data, v)
	b.complete = b.complete || (b.isFinal != nil && b.isFinal(e.Data))
	b.lastIsCut = e.IsCut || (b.lastIsCut && e.IsPing)
	switch {
	case v.Outcome == Success && v.Retry == NoRetry:
		b.content = true
	case v.Outcome != Neither || v.Retry != NoRetry:
		b.verdict = v
	}
	return !b.faulty()
}

// endEvents takes the clean end of a stream of events.
func (b *inspectedBody) endEvents() {
	if !b.faulty() {
		b.events.Flush(b.judgeEvent)
	}
	if !b.faulty() && b.isFinal != nil && !b.complete && !b.lastIsCut {
		b.verdict, b.unfinished = Verdict{Outcome: Failure, Retry: RetryIfRepeatable}, true
	}
}

func (b *inspectedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	last := errors.Is(err, io.EOF)
	b.mu.Lock()
	defer b.mu.Unlock()
	if (!b.over || b.isFinal != nil) && !b.faulty() { // a stream that is read after a cancel needs its final event too
		b.see(p[:n], last)
	}
	if last && b.unfinished && !b.attempt.Call.Settings.Observe {
		err = errUnfinished
	}
	return n, err
}

func (b *inspectedBody) see(p []byte, last bool) {
	seen := min(b.skip, len(p))
	b.skip -= seen
	switch {
	case b.whole != nil:
		b.whole.Write(p[:min(len(p), inspectBytes-b.whole.Len())])
		if last {
			b.verdict = ask(b.judge, b.attempt.resp, httpx.Decoded(b.attempt.resp, b.whole.Bytes(), inspectBytes), Verdict{})
		}
	case b.frames.framing.IsRPC():
		b.judgeFrames(p[seen:], last)
	default:
		b.events.Split(p[seen:], b.judgeEvent)
		if last {
			b.endEvents()
		}
	}
}

// amend ends the judging, and changes r by any fault that was found. b may be nil.
func (b *inspectedBody) amend(r *call.Result) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.over = true
	if t := b.attempt.x.root.token.Load(); t != nil && b.verdict.unauthenticated {
		t.reject() // too late for this call, but the next gets another
	}
	if b.faulty() {
		amended := b.verdict.result(b.attempt.resp.StatusCode)
		amended.Took = r.Took
		*r = amended
	}
}

// Inner implements httpx.Wrapper.
func (b *inspectedBody) Inner() io.ReadCloser { return b.ReadCloser }
