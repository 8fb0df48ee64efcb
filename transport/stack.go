package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/policy"
)

// A stage is one of the layers that act once for each call. The outer have the
// higher bits.
type stage uint8

const (
	retryStage stage = 1 << iota
	keyStage
	timeoutStage
	breakerStage
)

// A stack is one or more of those layers. Neighbours in the standard order merge
// into one stack, so that a call needs one request copy, one context and one
// body wrapper for them all.
type stack struct {
	httpx.Next
	stages stage
	guard  *engine.Guard
	rules  *Rules // nil if no stage has any
}

func (s *stack) has(st stage) bool { return s.stages&st != 0 }

// stageLayer returns the Layer for one stage. rules is nil if it takes none.
func stageLayer(st stage, g *policy.Guard, rules *Rules) Layer {
	return guarded(g, func(guard *engine.Guard, next http.RoundTripper) http.RoundTripper {
		if inner, ok := next.(*stack); ok && inner.guard == guard {
			if merged := inner.under(st, rules); merged != nil {
				return merged
			}
		}
		return &stack{Next: httpx.NewNext(next), stages: st, guard: guard, rules: rules}
	})
}

// under returns a copy of s with st on top, or nil if they cannot merge.
func (s *stack) under(st stage, rules *Rules) *stack {
	if st <= s.stages || (rules != nil && s.rules != nil && rules != s.rules) {
		return nil
	}
	merged := *s
	merged.stages |= st
	if rules != nil {
		merged.rules = rules
	}
	return &merged
}

// An exchange is one request on its way through a stack.
type exchange struct {
	call     engine.Call
	stack    *stack
	rules    *Rules
	original *http.Request
	header   http.Header
	upload   upload
	first    http.Request // the first attempt's copy
	attempts int
	resp     *http.Response // of the latest attempt
	body     responseBody
	// repeatable says that the request may take effect twice.
	repeatable bool
}

func (s *stack) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	ctx, now := req.Context(), time.Now()
	ticket := s.guard.Enter(ctx, now)
	if s.has(breakerStage | retryStage) {
		ticket.Bind(s.rules.circuitKey(req.URL), now)
	}
	if s.has(breakerStage) {
		if err := ticket.Admit(ctx, now); err != nil {
			return nil, httpx.Refuse(req, err)
		}
	}
	x := &exchange{stack: s, rules: s.rules.orStandard(), original: req, header: req.Header}
	x.call.Begin(ctx, now, ticket)
	return x.run()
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
	x.upload.release()
	resp, err := x.deliver(&verdict)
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
		x.header = keyedHeader(x.rules, x.original)
	}
	if s.has(retryStage) {
		return x.sendWithRetries()
	}
	x.upload.begin(&x.call, 0)
	return x.call.TryOnce(&x.call, x)
}

// Try implements engine.Work.
func (x *exchange) Try(ctx context.Context) engine.Verdict {
	x.attempts++
	if ctx.Err() != nil {
		return engine.Verdict{Result: x.call.Blame(engine.ContextError(ctx), true), NoEffect: true}
	}
	req := &x.first
	if x.attempts > 1 {
		req = new(http.Request) // the base may still be reading the last one
	}
	var journey *journey
	if !x.harmless() {
		ctx, journey = followJourney(ctx)
	}
	x.prepare(ctx, req, x.upload.take())
	resp, err := x.stack.Send(req)
	if err != nil {
		return x.judgeError(err, journey)
	}
	x.resp = resp
	resp.Request = x.original
	return x.judgeResponse(resp)
}
