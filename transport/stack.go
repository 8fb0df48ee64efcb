package transport

import (
	"cmp"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/policy"
)

// A stack is the RoundTripper behind most of this package's layers. Each layer only
// adds its stage to one. Neighbours in the standard order share a stack, so that a
// call needs one request copy, one context and one body wrapper for them all.
type stack struct {
	httpx.Next
	stages     engine.Stages
	guard      *engine.Guard // nil if the only stage is the key's
	rules      *Rules        // nil if no stage has any
	fallbacks  []FallbackFunc
	pool       *httpx.Pool
	unreported bool // see engine.Request
	standbys   []option.Standby
}

// stageLayer returns the Layer for one stage. rules is nil if it takes none.
func stageLayer(stage engine.Stages, g *policy.Guard, rules *Rules) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		if engine.Of(g) == nil {
			return broken{engine.ErrNoGuard}
		}
		return stack{stages: stage, guard: engine.Of(g), rules: rules}.on(next)
	}
}

// on returns s on top of next. The two merge if next is a stack of later stages, with
// no other guard or rules.
func (s stack) on(next http.RoundTripper) *stack {
	s.Next, s.pool = httpx.NewNext(next), new(httpx.Pool)
	if inner, ok := next.(*stack); ok && inner.stages.Inside(s.stages) && agree(s.guard, inner.guard) && agree(s.rules, inner.rules) {
		s.Next, s.stages = inner.Next, s.stages|inner.stages
		s.guard, s.rules = cmp.Or(s.guard, inner.guard), cmp.Or(s.rules, inner.rules)
	}
	return &s
}

func agree[T any](a, b *T) bool { return a == nil || b == nil || a == b }

func (s *stack) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	said := engine.OverridesIn(req.Context())
	if said.Keys != nil || said.Check != nil {
		return s.sendRerunnable(req, said)
	}
	return s.send(req, said)
}

func (s *stack) send(req *http.Request, said *engine.Overrides) (*http.Response, error) {
	ctx, rules := req.Context(), s.rules.orStandard()
	var request engine.Request
	request.Now, request.URL, request.Unreported = time.Now(), req.URL, s.unreported
	request.Stages, request.Overrides, request.Enclosing = s.stages, said, engine.AttemptIn(ctx)
	var above *exchange
	if request.Enclosing != nil {
		above = s.exchangeAbove(request.Enclosing, req)
	}
	if request.Continues = above != nil; s.guard != nil {
		request.Route = s.guard.RouteOf(req)
	}
	if !s.needsCall(&request) {
		if request.Enclosing != nil && request.Enclosing.Call().Settings.Observe {
			return s.Send(req)
		}
		return sendAs(s.Next, req, s.withKey(req))
	}
	if s.rules == nil && above != nil && above.stack.guard == s.guard {
		rules = above.rules // a timeout layer takes none, but must not judge by other rules
	}
	if request.Key = rules.circuitKey(req.URL); httpx.Redirected(req) {
		if request.Hop = s.hopBefore(req); request.Hop != nil {
			request.Used = request.Hop.Used(request.Now)
		}
	}

	var admission engine.Admission
	subject := engine.Subject{
		Label:     func() engine.Label { return rules.label(req, said.Tenant) },
		RouteName: func() string { return rules.routeName(req) },
	}
	if err := s.guard.Start(ctx, &request, &subject, &admission); err != nil {
		resp, err := s.refuse(req, &admission, err)
		admission.CloseRefused(&request, err == nil, err)
		return resp, err
	}
	if admission.IsPlain() && rules.arePlain() && isPlain(req) {
		return s.sendPlain(req, request.Now, &admission)
	}
	w := newExchange(&admission)
	x := &w.exchange
	x.stack, x.rules, x.original = s, rules, req
	x.call.Begin(ctx, &w.root, request.Now, &admission, x)
	return x.run()
}

// refuse returns the result of a call that its circuit did not admit.
func (s *stack) refuse(req *http.Request, admission *engine.Admission, cause error) (*http.Response, error) {
	if s.stages.Has(engine.FallbackStage) {
		return s.fallBackFromRefusal(*admission, req, cause)
	}
	return nil, httpx.Refuse(req, cause)
}

// needsCall is false for a stack whose stages are off, or need no guard.
func (s *stack) needsCall(r *engine.Request) bool {
	const optional = engine.KeyStage | engine.LimitStage | engine.AttemptTimeoutStage
	if s.stages&^optional != 0 || s.guard == nil {
		return s.guard != nil
	}
	settings := s.guard.SettingsFor(r)
	return (s.stages.Has(engine.LimitStage) && settings.Limit.On()) ||
		(s.stages.Has(engine.AttemptTimeoutStage) && settings.Attempt.After > 0)
}

// exchangeAbove returns the exchange of an earlier stack that req is passing through, or
// nil. A request that a hook makes has an enclosing attempt too, but is another request.
func (s *stack) exchangeAbove(enclosing *engine.Attempt, req *http.Request) *exchange {
	x, ok := enclosing.Call().Work.(*exchange)
	switch {
	case !ok:
		return nil
	case x.stack.guard == s.guard:
		ok = s.stages.Inside(x.stack.stages)
	default:
		first := x.original
		ok = req.Method == first.Method && req.URL.Host == first.URL.Host && req.URL.Path == first.URL.Path
	}
	if !ok {
		return nil
	}
	return x
}

type broken struct{ err error }

func (b broken) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	return nil, httpx.Refuse(req, httpx.Reject(b.err))
}
