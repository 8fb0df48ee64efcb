// Package holdfast puts timeouts, retries, a circuit breaker and tracing in front of vendor
// SDKs, so that an outage causes no hung request, no flood of calls or logs, no duplicate side
// effect and no leaked secret.
//
//	t, err := transport.New(presets.Stripe())
//	client := t.Client() // give this to the SDK, and turn its own retries off
//
// This package holds only the overview. Most programs need the first three of these:
//
//   - [github.com/holdfast/holdfast/presets]: a configuration for each vendor
//   - [github.com/holdfast/holdfast/transport]: the HTTP client, and a vendor's rules
//   - [github.com/holdfast/holdfast/policy]: the settings, errors and reports, and Do for plain
//     functions
//   - [github.com/holdfast/holdfast/holdfasttest]: a scripted vendor for your tests
//   - [github.com/holdfast/holdfast/otelx]: OpenTelemetry spans and metrics
//   - [github.com/holdfast/holdfast/transport/fallback]: answers for calls that fail
//   - [github.com/holdfast/holdfast/transport/dashboard]: a live page
//   - [github.com/holdfast/holdfast/policy/reload]: settings from a YAML file
//   - [github.com/holdfast/holdfast/policy/redisstore]: one breaker for many processes
//   - [github.com/holdfast/holdfast/outbox]: writes that outlast an outage or a crash
//
// The manual begins at the README.
package holdfast
