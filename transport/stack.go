package transport

import (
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
	fallbackStage
)

// A stack is one or more of those layers. Neighbours in the standard order merge
// into one stack, so that a call needs one request copy, one context and one
// body wrapper for them all.
type stack struct {
	httpx.Next
	stages    stage
	guard     *engine.Guard
	rules     *Rules // nil if no stage has any
	fallbacks []FallbackFunc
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

func (s *stack) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	ctx, now := req.Context(), time.Now()
	ticket := s.guard.Enter(ctx, now)
	if s.has(fallbackStage | breakerStage | retryStage) {
		ticket.Bind(s.rules.circuitKey(req.URL), now)
	}
	if s.has(breakerStage) {
		if err := ticket.Admit(ctx, now); err != nil {
			if s.has(fallbackStage) {
				return s.fallBackFromRefusal(ticket, req, err)
			}
			return nil, httpx.Refuse(req, err)
		}
	}
	x := &exchange{stack: s, rules: s.rules.orStandard(), original: req, keyed: req}
	x.call.Begin(ctx, now, &ticket)
	return x.run()
}
