package otelx_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"

	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A stub answers at once.
type stub struct {
	derives bool // a context from the request's, as net/http does
}

func (s stub) RoundTrip(req *http.Request) (*http.Response, error) {
	if s.derives {
		_, cancel := context.WithCancel(req.Context())
		defer cancel()
	}
	_, _ = io.Copy(io.Discard, req.Body)
	_ = req.Body.Close()
	return &http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, ProtoMinor: 1, Body: io.NopCloser(bytes.NewReader(payload))}, nil
}

var payload = make([]byte, 1<<10)

type setup struct {
	name   string
	option func() transport.Option
	allocs float64 // the most that it may add to a call, the SDK's included
}

var setups = []setup{
	{"off", func() transport.Option { return nil }, 0},
	{"noop", func() transport.Option {
		return otelx.Instrument(otelx.WithTracerProvider(tracenoop.NewTracerProvider()),
			otelx.WithMeterProvider(metricnoop.NewMeterProvider()), otelx.WithPropagator(w3c))
	}, 2},
	{"unsampled", func() transport.Option { return withSDK(sdktrace.NeverSample()) }, 7},
	{"sampled", func() transport.Option { return withSDK(sdktrace.AlwaysSample()) }, 14},
}

func withSDK(sampler sdktrace.Sampler) transport.Option {
	return otelx.Instrument(
		otelx.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithSyncer(tracetest.NewNoopExporter()))),
		otelx.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))),
		otelx.WithPropagator(w3c))
}

// post returns a function that sends 1 KiB through the whole stack.
func (s setup) post(tb testing.TB, base stub) func() {
	tr := rig.Transport(tb, presets.Default("api"), transport.WithBase(base), s.option())
	body := bytes.NewReader(payload)
	req, _ := http.NewRequest(http.MethodPost, vendorURL, body)
	req.Header.Set("Authorization", "Bearer token")
	req.Header.Set("Content-Type", "application/json")
	return func() {
		body.Reset(payload)
		resp, err := tr.RoundTrip(req)
		if err != nil {
			tb.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
}

func BenchmarkPost(b *testing.B) {
	for _, s := range setups {
		b.Run(s.name, func(b *testing.B) {
			post := s.post(b, stub{derives: true})
			b.ReportAllocs()
			for b.Loop() {
				post()
			}
		})
	}
}
