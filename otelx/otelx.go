package otelx

import (
	"net/http"
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

const scopeName = "github.com/holdfast/holdfast/otelx"

// An Option configures [Instrument] or [Layer].
type Option func(*config)

type config struct {
	traces     trace.TracerProvider
	metrics    metric.MeterProvider
	propagator propagation.TextMapPropagator
	methods    knownMethods
}

// WithTracerProvider sends spans to p. Nil means the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.traces = p } }

// WithMeterProvider sends metrics to p. Nil means the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.metrics = p } }

// WithPropagator has p write the trace headers. Nil means the global propagator.
func WithPropagator(p propagation.TextMapPropagator) Option {
	return func(c *config) { c.propagator = p }
}

// Instrument returns the option that traces and measures a transport, or a guard
// of plain functions. The global providers may be set before or after it is used.
// One value may serve many constructors; if one is given several, the last applies.
func Instrument(opts ...Option) policy.Option { return newTelemetry(opts) }

// Layer returns the layer that traces and times each attempt, for a stack made
// with transport.Chain. It belongs below the retries and above transport.Sign. It
// heeds MaskPath and NoTraceHeaders in rules, which may be nil.
//
// For refusals and the holdfast.* metrics, also give [Instrument] to the guard.
func Layer(rules *transport.Rules, opts ...Option) transport.Layer {
	if rules == nil {
		rules = new(transport.Rules)
	}
	t, maskPath, sendHeaders := newTelemetry(opts), rules.MaskPath, !rules.NoTraceHeaders
	return func(next http.RoundTripper) http.RoundTripper {
		return &layer{Next: httpx.NewNext(next), telemetry: t, maskPath: maskPath, sendHeaders: sendHeaders}
	}
}

// telemetry is where spans, metrics and trace headers go.
type telemetry struct {
	tracer     trace.Tracer
	meters     *meters
	propagator propagation.TextMapPropagator
	methods    knownMethods
}

func newTelemetry(opts []Option) *telemetry {
	c := config{methods: methodsFromEnv()}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	return &telemetry{
		tracer:     orGlobal(c.traces, otel.GetTracerProvider).Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL)),
		meters:     metersOf(orGlobal(c.metrics, otel.GetMeterProvider)),
		propagator: orGlobal(c.propagator, otel.GetTextMapPropagator),
		methods:    c.methods,
	}
}

// orGlobal takes a nil pointer for nil too: the SDK's providers are pointers.
func orGlobal[T any](given T, global func() T) T {
	if v := reflect.ValueOf(given); !v.IsValid() || (v.Kind() == reflect.Pointer && v.IsNil()) {
		return global()
	}
	return given
}

// ApplyToGuard implements policy.Option.
func (t *telemetry) ApplyToGuard(s *option.GuardSet) {
	tracer := &guardTracer{telemetry: t}
	s.Observer = tracer
	s.Built = append(s.Built, tracer.attach)
	s.Listeners = append(s.Listeners, tracer.hear)
}

// ApplyToTransport implements transport.Option.
func (t *telemetry) ApplyToTransport(s *option.TransportSet) {
	s.Tracing = func(next http.RoundTripper, maskPath func(string) string, sendHeaders bool) http.RoundTripper {
		l := &layer{Next: httpx.NewNext(next), telemetry: t, maskPath: maskPath, sendHeaders: sendHeaders}
		s.TraceHeaders = func(req *http.Request) { req.Header = l.headersFor(req.Context(), req, new(headers)) }
		return l
	}
}
