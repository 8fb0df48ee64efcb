package transport

import (
	"context"
	"net/http"
	"slices"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/policy"
)

// A Config is a policy and a vendor's HTTP rules. Package presets has ready ones.
type Config struct {
	policy.Policy
	Rules Rules `json:"-"`
}

// An Option configures [New]. Every policy.Option is one.
type Option interface{ transportOption }

type transportOption = option.Transport

// WithBase sets the RoundTripper that sends the requests. The default is like
// http.DefaultTransport, with a larger pool and HTTP/2 health checks. It is
// never a wrapper or a mock that was put in that variable: give those here.
func WithBase(base http.RoundTripper) Option {
	return option.TransportFunc(func(s *option.TransportSet) { s.Base = base })
}

// WithCallLayer adds a layer of your own that sees each call once, as its caller does:
// outside the fallbacks, the breaker and the timeouts. The first one given is outermost.
func WithCallLayer(layer Layer) Option {
	return option.TransportFunc(func(s *option.TransportSet) { s.CallLayers = append(s.CallLayers, layer) })
}

// WithAttemptLayer adds a layer of your own that sees each attempt, hedges included:
// after tracing, and before Rules.Sign. The first one given is outermost.
func WithAttemptLayer(layer Layer) Option {
	return option.TransportFunc(func(s *option.TransportSet) { s.AttemptLayers = append(s.AttemptLayers, layer) })
}

// layersOf returns one layer that stacks the given ones, outermost first.
func layersOf(layers []option.Layer) Layer {
	return func(next http.RoundTripper) http.RoundTripper {
		for _, layer := range slices.Backward(layers) {
			next = Chain(httpx.Direct(next), layer)
		}
		return next
	}
}

// A Transport is the whole stack of layers. It is safe for concurrent use and
// needs no closing. Make one for each vendor, and share it.
type Transport struct {
	guard       *policy.Guard
	top         http.RoundTripper
	base        httpx.Next
	noRedirects bool
}

// New returns a Transport for a copy of cfg. Its error names every wrong field.
func New(cfg Config, opts ...Option) (*Transport, error) {
	set := option.TransportSet{Sign: cfg.Rules.Sign, Repeatable: cfg.Rules.Repeatable, Inspects: cfg.Rules.Inspect != nil}
	var guardOpts []policy.Option
	for _, opt := range opts {
		if opt != nil {
			opt.ApplyToTransport(&set)
		}
		if guardOpt, ok := opt.(policy.Option); ok {
			guardOpts = append(guardOpts, guardOpt)
		}
	}
	guard, err := policy.NewGuard(cfg.Policy, guardOpts...)
	if err != nil {
		return nil, err
	}
	rules := &cfg.Rules
	var tracing Layer
	if set.Tracing != nil {
		tracing = func(next http.RoundTripper) http.RoundTripper {
			return set.Tracing(next, rules.MaskPath, !rules.NoTraceHeaders)
		}
	}
	// What a user's layer does to a request must not be hidden from the fallbacks that remember it.
	base, taps := Chain(set.Base), layersOf(set.Taps)
	var highTaps, lowTaps Layer
	set.TapsOnTop = len(set.AttemptLayers) > 0
	if set.TapsOnTop {
		highTaps = taps
	} else {
		lowTaps = taps
	}
	top := Chain(base,
		layersOf(set.CallLayers),
		set.WithStandbys(Fallback(guard, rules, set.Fallbacks...)),
		highTaps,
		Breaker(guard, rules),
		Timeout(guard),
		IdempotencyKey(rules),
		Retry(guard, rules),
		Limit(guard, rules),
		AttemptTimeout(guard),
		tracing,
		layersOf(set.AttemptLayers),
		Sign(rules.Sign),
		lowTaps,
	)
	if len(set.CallLayers) > 0 {
		top = roundTripperFunc(httpx.NewNext(top).Send) // a user's layer may be careless with its results
	}
	return &Transport{guard: guard, top: top, base: httpx.NewNext(base), noRedirects: rules.NoRedirects}, nil
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.Guard() == nil {
		return broken{call.ErrNoGuard}.RoundTrip(req)
	}
	return t.top.RoundTrip(req)
}

// CloseIdleConnections closes the idle connections of the base.
func (t *Transport) CloseIdleConnections() {
	if t != nil {
		t.base.CloseIdleConnections()
	}
}

// Client returns a client to hand to an SDK. Leave its Timeout at zero: the
// policy has the timeouts, and the client's own would hide their errors.
func (t *Transport) Client() *http.Client { return t.client(t) }

// ClientFor is like [Transport.Client], but each request also runs under ctx and
// sees its values. It is cheap enough to call for each use of an SDK that takes
// no context.
//
// Where both contexts set the same thing, the request's wins. Reports of both get the call.
func (t *Transport) ClientFor(ctx context.Context) *http.Client {
	if ctx == nil {
		return t.Client()
	}
	return t.client(&bound{Next: httpx.NewNext(t), ctx: ctx})
}

func (t *Transport) client(rt http.RoundTripper) *http.Client {
	client := &http.Client{Transport: rt}
	if t != nil && t.noRedirects {
		client.CheckRedirect = checkRedirect
	}
	return client
}

// Guard returns the transport's live state, for manual control, the dashboard
// and policy.Do.
func (t *Transport) Guard() *policy.Guard {
	if t == nil {
		return nil
	}
	return t.guard
}

// Shutdown ends the waits of the transport's calls, as [policy.Guard.Shutdown] describes.
func (t *Transport) Shutdown() { t.Guard().Shutdown() }

// Stats returns the state and counters of the transport's guard.
func (t *Transport) Stats() policy.Stats { return t.Guard().Stats() }
