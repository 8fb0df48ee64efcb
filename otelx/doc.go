// Package otelx reports what holdfast does as OpenTelemetry spans and metrics.
//
// Pass [Instrument] to transport.New or policy.NewGuard. Each HTTP attempt gets a
// CLIENT span and a measurement of http.client.request.duration. Each refusal, and
// each attempt of policy.Do, gets an INTERNAL span. The holdfast.* metrics show
// the guard's circuits, limits and counters.
//
// Nothing recorded holds userinfo, query values, header values, bodies or the
// text of another package's error. docs/telemetry.md lists what is recorded.
package otelx
