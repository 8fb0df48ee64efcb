package transport

import (
	"context"
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
)

// An exchange is one request on its way through a stack.
type exchange struct {
	call     engine.Call
	stack    *stack
	rules    *Rules
	original *http.Request
	keyed    *http.Request // original, or a copy that has gained an idempotency key
	upload   upload
	resp     *http.Response // of the latest attempt
	uploaded *httpx.Tape    // of the latest attempt, or nil
	body     responseBody
	// repeatable says that the request may take effect twice.
	repeatable bool
	dropped    bool // resp was closed to make way for a retry
	attempts   int
}

func (x *exchange) run() (*http.Response, error) {
	panicking := true
	defer func() {
		x.upload.release()
		if panicking {
			httpx.Discard(x.resp)
			x.call.Finish(&engine.Abandoned)
		}
	}()
	verdict := x.send()
	resp, err := x.deliver(&verdict)
	if x.stack.has(fallbackStage) {
		if cause := x.fallbackCause(&verdict, resp, err); cause != nil {
			resp, err = x.stack.fallBack(failedCall{ticket: &x.call.Ticket, upload: &x.upload, cause: cause, resp: resp, err: err})
		}
	}
	panicking = false
	return resp, err
}

// send takes the request through the stages below the breaker.
func (x *exchange) send() engine.Verdict {
	s := x.stack
	x.upload.init(x.original)
	if s.has(timeoutStage) {
		x.startTimeouts()
	}
	if s.has(keyStage) {
		x.keyed = withKey(x.rules, x.original)
	}
	var keep int64
	if s.has(fallbackStage) || (s.has(retryStage) && x.call.Settings.Retry.Attempts > 1) {
		keep = x.rules.replayBytes()
	}
	x.upload.begin(&x.call, keep)
	if !s.has(retryStage) {
		return x.call.TryOnce(&x.call, x)
	}
	x.repeatable = x.mayRepeat()
	return x.call.Run(x)
}

// Try implements engine.Work.
func (x *exchange) Try(ctx context.Context) engine.Verdict {
	x.attempts++
	// A fallback layer on its own passes even a cancelled call down, to be counted.
	if ctx.Err() != nil && x.stack.stages != fallbackStage {
		return engine.Verdict{Result: x.call.Blame(engine.ContextError(ctx), true), NoEffect: true}
	}
	if x.hedges() {
		return x.race(ctx)
	}
	sent := x.sendOnce(ctx, x.upload.take())
	return x.judge(&sent)
}

// A sending is what came of passing one request down.
type sending struct {
	resp    *http.Response
	err     error
	journey *httpx.Journey
	upload  *httpx.Tape // what the request body was read through, if anything
}

// neverLeft reports whether an attempt that ended in an error provably had no effect.
func (s *sending) neverLeft() bool {
	// The error of a body that failed is about its source, whatever it says.
	failed, _ := s.upload.Fault()
	return !failed && s.journey.NeverLeft(s.err)
}

// refused reports whether the kit itself turned the attempt away.
func (s *sending) refused() bool { return s.err != nil && engine.Refusal(s.err) && s.neverLeft() }

// sendOnce passes down a copy of the caller's request. It changes nothing in x, so
// two can run at once.
func (x *exchange) sendOnce(ctx context.Context, body io.ReadCloser) (s sending) {
	once := !x.repeatable && x.stack.has(retryStage)
	if !x.harmless() {
		s.journey = httpx.Follow(ctx, once)
		ctx = s.journey
	}
	req := x.keyed.WithContext(ctx)
	req.Body = body
	if s.upload = x.upload.tape; s.upload == nil {
		s.upload = httpx.Interruptible(req)
	}
	if once {
		forbidReplay(req)
	}
	s.resp, s.err = sendAs(x.stack.Next, x.original, req)
	return s
}
