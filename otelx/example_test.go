package otelx_test

// The tests need OpenTelemetry's SDK, so they are in internal/integration/otelx.

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/otelx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func ExampleInstrument() {
	t, err := transport.New(presets.Twilio(), otelx.Instrument())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Stats().State)
	// Output: CLOSED
}

// Each attempt of the function is a span named "OFSISync attempt".
func ExampleInstrument_guard() {
	g, err := policy.NewGuard(presets.OFSISync(), otelx.Instrument())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(policy.Do(context.Background(), g, func(context.Context) (int, error) { return 42, nil }))
	// Output: 42 <nil>
}

// The span's URL ends in /v2/PhoneNumbers/REDACTED?Fields=REDACTED.
func ExampleLayer() {
	rules := presets.Twilio().Rules
	client := &http.Client{Transport: transport.Chain(holdfasttest.Healthy, otelx.Layer(&rules))}

	resp, err := client.Get("https://lookups.twilio.com/v2/PhoneNumbers/+15550001111?Fields=caller_name")
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.StatusCode)
	// Output: 200
}
