package otelx_test

import (
	"net/http"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/conformance"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestConformance(t *testing.T) {
	// Spans are sampled but not kept, since the suite watches the heap.
	opts := []otelx.Option{
		otelx.WithTracerProvider(sdktrace.NewTracerProvider()),
		otelx.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))),
		otelx.WithPropagator(w3c),
	}
	adds := []string{"Traceparent"}
	t.Run("alone", func(t *testing.T) {
		conformance.Run(t, conformance.Subject{New: otelx.Layer(nil, opts...), Adds: adds})
	})
	t.Run("stack", func(t *testing.T) {
		cfg := rig.NoHold(presets.Default("api"))
		cfg.Retry.Base = time.Millisecond
		conformance.Run(t, conformance.Subject{Adds: adds, Retries: true, TimesOut: true, New: func(base http.RoundTripper) http.RoundTripper {
			tr, err := transport.New(cfg, transport.WithBase(base), otelx.Instrument(opts...), policy.WithLogger(testkit.Quiet))
			if err != nil {
				t.Error(err)
			}
			return tr
		}})
	})
}
