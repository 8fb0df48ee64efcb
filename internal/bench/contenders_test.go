package bench

import (
	"net/http"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// telemetry is the providers that a traced contender reports to.
type telemetry struct {
	traces  trace.TracerProvider
	metrics metric.MeterProvider
}

// A contender wraps base in timeout, retries and a breaker, traced unless tel is nil.
type contender struct {
	name string
	wrap func(tb testing.TB, base http.RoundTripper, tel *telemetry) http.RoundTripper
}

var (
	bare     = contender{"bare", func(_ testing.TB, base http.RoundTripper, _ *telemetry) http.RoundTripper { return base }}
	holdfast = contender{"holdfast", func(tb testing.TB, base http.RoundTripper, tel *telemetry) http.RoundTripper {
		return newHoldfast(tb, presets.Default("api"), base, tel)
	}}
	rivals = []contender{holdfast, peer("retryablehttp", newRetryablehttp), peer("failsafe", newFailsafe)}
)

func newHoldfast(tb testing.TB, cfg transport.Config, base http.RoundTripper, tel *telemetry, opts ...transport.Option) *transport.Transport {
	opts = append(opts, transport.WithBase(base), policy.WithLogger(testkit.Quiet))
	if tel != nil {
		opts = append(opts, otelx.Instrument(
			otelx.WithTracerProvider(tel.traces), otelx.WithMeterProvider(tel.metrics), otelx.WithPropagator(propagation.TraceContext{})))
	}
	t, err := transport.New(cfg, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	return t
}

func peer(name string, wrap func(http.RoundTripper) http.RoundTripper) contender {
	return contender{name, func(_ testing.TB, base http.RoundTripper, tel *telemetry) http.RoundTripper {
		if tel != nil {
			base = otelhttp.NewTransport(base,
				otelhttp.WithTracerProvider(tel.traces), otelhttp.WithMeterProvider(tel.metrics), otelhttp.WithPropagators(propagation.TraceContext{}))
		}
		return wrap(base)
	}}
}
