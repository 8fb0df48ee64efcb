package transport

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/stage"
	"github.com/holdfast/holdfast/policy"
)

// retryLayer is the name of the one layer that the adapter must know of.
const retryLayer = "Retry"

// A layer is the RoundTripper that runs some stages for a request. Its RoundTrip finds the
// request's call in the context, or begins one; runs the stages; and has the response judged once,
// by the lowest layer.
//
// Two that are neighbours become one with the stages of both, as there is nothing between them
// that needs a request.
type layer struct {
	httpx.Next
	names []string       // of the public layers that it stands for
	guard *circuit.Guard // nil if it only adds keys
	rules *Rules         // nil if none of those takes any

	acting, observing []stage.Stage
	act, observe      stage.Next // each list as a chain

	fallbacks []FallbackFunc
	standbys  []option.Standby
	pool      httpx.Pool
}

// newLayer returns the Layer that runs acting, or under Policy.Observe observing.
func newLayer(name string, g *policy.Guard, rules *Rules, acting, observing []stage.Stage, fallbacks ...FallbackFunc) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		guard := circuit.Of(g)
		if guard == nil {
			return broken{call.ErrNoGuard}
		}
		l := &layer{names: []string{name}, guard: guard, rules: rules, acting: acting, observing: observing, fallbacks: fallbacks}
		return l.on(next)
	}
}

// on puts l on top of next.
func (l *layer) on(next http.RoundTripper) *layer {
	l.Next = httpx.NewNext(next)
	if inner, ok := next.(*layer); ok && agree(l.guard, inner.guard) && agree(l.rules, inner.rules) && !inner.has(l.names[0]) && inner.fallbacks == nil {
		l.Next, l.guard, l.rules = inner.Next, cmp.Or(l.guard, inner.guard), cmp.Or(l.rules, inner.rules)
		l.names = slices.Concat(l.names, inner.names)
		l.acting, l.observing = slices.Concat(l.acting, inner.acting), slices.Concat(l.observing, inner.observing)
	}
	l.act, l.observe = stage.Chain(send, l.acting...), stage.Chain(send, l.observing...)
	return l
}

func agree[T any](a, b *T) bool { return a == nil || b == nil || a == b }

func (l *layer) has(name string) bool { return slices.Contains(l.names, name) }

func (l *layer) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	if said := call.OverridesIn(req.Context()); said.Keys != nil || said.Check != nil {
		return l.sendRerunnable(req, said)
	}
	return l.send(req)
}

func (l *layer) send(req *http.Request) (*http.Response, error) {
	above := attemptOf(stage.Sending(req.Context()))
	switch {
	case above != nil && above.leadsTo(l, req):
		return l.goOn(req, above)
	case l.guard != nil:
		return l.begin(req, above)
	case above != nil && above.Call.Settings.Observe:
		return l.Send(req)
	}
	keyed := req
	httpx.BeforeSending(req, func() { keyed = l.rules.withKey(req) })
	return sendAs(l.Next, req, keyed)
}

// begin makes a call of req. above is the attempt of another call that req is being sent for, or nil.
func (l *layer) begin(req *http.Request, above *attempt) (*http.Response, error) {
	if followsForbidden(req) {
		return turnBack(req), nil
	}
	req = keepCredentialsHome(req)
	same := above != nil && above.isSending(req)
	ctx, x := req.Context(), newRoot(l, l.rules.orStandard(), req)
	defer x.upload.release()
	knownSDK := showsItsRetries(req)
	if knownSDK {
		err := x.refuseSDKRetry()
		if err != nil {
			return nil, err
		}
	}
	c := x.record.Begin(ctx, stage.Start{
		Guard: l.guard, Work: &x.exchange, Route: l.guard.RouteOf(req), Before: l.callBefore(req),
		Outer: stage.AttemptIn(ctx), SameRequest: same,
	})
	r := c.Run(ctx, l.run)
	if above != nil && !x.Reads() { // it may be the request of above, in another form
		above.noteEffectBelow(&r)
	}
	resp, err := x.deliver(&r)
	if err == nil && !r.FellBack && !c.Settings.Observe {
		answerOf(&r).mend()
	}
	if err == nil {
		answerOf(&r).markRedirect(x.callRules())
	}
	if r.Redirect {
		l.expectFollowing(resp, c.Record)
	}
	if knownSDK && above == nil && c.MakesRetries() { // below another call, it is that call's retries which come here
		x.expectSDKRetry(c.Repeat, &r, resp, err)
	}
	return resp, err
}

// goOn takes over the call of above, whose request has come through a layer of the user's.
func (l *layer) goOn(req *http.Request, above *attempt) (*http.Response, error) {
	above.PassOn()
	above.trace.PassOn()
	if above.x.rules == &standardRules && l.rules.orStandard() != &standardRules {
		above.x.root.laterRules.Store(l.rules)
	}
	x := &exchange{layer: l, rules: cmp.Or(l.rules, above.x.rules), req: req, upload: new(upload), root: above.x.root, above: above.x}
	x.upload.init(req)
	defer x.upload.release()
	c := above.Call
	c.Work = x
	r := l.run(req.Context(), c)
	resp, err := x.deliver(&r)
	above.takeFromBelow(r, err)
	return resp, err
}

func (l *layer) run(ctx context.Context, c stage.Call) call.Result {
	if l.rules != nil {
		u := exchangeOf(&c).req.URL
		c = c.WithCircuit(ctx, l.rules.circuitKey(u), u)
	}
	if c.Settings.Observe {
		return l.observe(ctx, c)
	}
	return l.act(ctx, c)
}

// leadsTo reports whether a request that reaches l during a is a's own. It is a new call within a's
// if a layer of the user's has given it another path or other overrides, or if it comes to a kind of
// layer that a has already passed.
func (a *attempt) leadsTo(l *layer, req *http.Request) bool {
	if !samePath(a.x.req, req) || call.OverridesIn(req.Context()) != a.Call.Overrides {
		return false
	}
	for x := a.x; x != nil; x = x.above {
		if x.layer.names == nil || slices.ContainsFunc(l.names, x.layer.has) {
			return false
		}
	}
	return l.guard == a.Call.Guard
}

// isSending reports whether req is a's own request, though a layer may have changed its URL.
func (a *attempt) isSending(req *http.Request) bool {
	return sameTarget(a.x.req, req) || httpx.Same(a.sent, req.Body)
}

func sameTarget(a, b *http.Request) bool { return samePath(a, b) && a.URL.Host == b.URL.Host }

// samePath allows for a layer that chooses among a vendor's hosts.
func samePath(a, b *http.Request) bool { return a.Method == b.Method && a.URL.Path == b.URL.Path }

// broken is a layer that could not be made.
type broken struct{ err error }

func (b broken) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	return nil, httpx.Refuse(req, httpx.Reject(b.err))
}
