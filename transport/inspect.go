package transport

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// firstEventWait is how long a call with no deadline waits for a stream's first event.
const firstEventWait = 30 * time.Second

// An inspectedBody is a body that is still being judged as its caller reads it: event by
// event, or by a Scanner. The first fault that is found in it stands.
type inspectedBody struct {
	io.ReadCloser
	judge JudgeFunc // of its events; nil if there is only a scanner
	resp  *http.Response
	end   engine.Pending

	mu      sync.Mutex // a Close may come during a Read
	events  httpx.Splitter
	skip    int // bytes to come that events has already seen
	scanner Scanner
	verdict Verdict
	content bool // an event has been judged a success
	over    bool
}

// awaitFirstEvent reads a stream until one of its events has been judged. It waits for half
// of the call's time at most, since a healthy stream may be slow to begin. The error is that
// of a stream which broke first.
func (b *inspectedBody) awaitFirstEvent(a *attempt) (broke error) {
	wait := firstEventWait
	if deadline, ok := a.Deadline(); ok {
		wait = time.Until(deadline) / 2
	}
	peeked := httpx.Peek(a, b.resp, &awaitedBody{b.resp.Body, a}, wait, func(p []byte) bool {
		b.events.Split(p, b.judgeEvent)
		return b.content || b.faulty()
	})
	var end error
	if b.skip, end = peeked.Peeked(); errors.Is(end, io.EOF) && !b.faulty() {
		b.events.Flush(b.judgeEvent)
	}
	if b.content || b.faulty() || !httpx.Broke(end) {
		return nil
	}
	return end
}

func (b *inspectedBody) faulty() bool { return b.verdict != Verdict{} }

// judgeEvent reports whether later events still matter.
func (b *inspectedBody) judgeEvent(e httpx.Event) bool {
	var v Verdict
	if e.IsError {
		v = Verdict{Outcome: Failure, Retry: RetryIfRepeatable}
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
	if b.events.Framing == httpx.Unframed {
		return
	}
	seen := min(b.skip, len(p))
	b.skip -= seen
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
