package otelx_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func Example_guard() {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	g, err := policy.NewGuard(presets.OFSISync(), otelx.Instrument(otelx.WithTracerProvider(provider)))
	if err != nil {
		log.Fatal(err)
	}
	rows, err := policy.Do(context.Background(), g, func(context.Context) (int, error) { return 42, nil })
	fmt.Println(rows, err, spans.Ended()[0].Name())
	// Output: 42 <nil> OFSISync attempt
}

func Example_layer() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	rules := presets.Twilio().Rules
	client := &http.Client{Transport: transport.Chain(nil, otelx.Layer(&rules, otelx.WithTracerProvider(provider)))}

	resp, err := client.Get(server.URL + "/v2/PhoneNumbers/+15550001111?Fields=caller_name")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	for _, attr := range spans.Ended()[0].Attributes() {
		if attr.Key == "url.full" {
			fmt.Println(attr.Value.AsString()[len(server.URL):])
		}
	}
	// Output: /v2/PhoneNumbers/REDACTED?Fields=REDACTED
}
