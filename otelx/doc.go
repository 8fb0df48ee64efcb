// Package otelx reports what holdfast does as OpenTelemetry spans and metrics.
//
//	t, err := transport.New(presets.Twilio(), otelx.Instrument())
//
// [Instrument] also serves policy.NewGuard. Nothing recorded holds userinfo, query values,
// header values, bodies or the text of another package's error. A path shows only its common
// API words, unless Rules.MaskPath says otherwise.
//
// # Spans
//
// Each HTTP attempt is a CLIENT span, a child of the span in the request's context. It ends
// when the response body ends or is closed, or the request's context ends. With no body, or a
// status of 101 or at least 400, it ends before the caller gets the response. Each attempt
// carries its own traceparent. Under Rules.NoTraceHeaders it carries no traceparent, tracestate
// or baggage.
//
// INTERNAL spans are named after the policy: "NAME wait" before an attempt, "NAME refused",
// "NAME stopped" for a failure that got no retry, and "NAME attempt" for policy.Do. A fallback
// has no span of its own.
//
// CLIENT spans follow the HTTP conventions, version 1.43.0. Samplers see the method, the server
// and holdfast.name, but not url.full. These attributes are holdfast's:
//
//	holdfast.name          the policy's name
//	holdfast.circuit       the circuit's key; absent for a guard's only circuit
//	holdfast.wait          seconds waited before a retry or a hedge
//	holdfast.wait.reason   backoff, retry-after, hold or limit
//	holdfast.stop          why the call stopped, in the words of its report
//	holdfast.hedge         the attempt raced a slow one
//	holdfast.cancelled     it was cancelled, or lost a race, before its answer
//	holdfast.resend_count  on INTERNAL spans, how many attempts went before
//	holdfast.observed      the guard is only observing; also on metrics
//
// A span has error.type exactly when its status is Error. A cancellation, a lost race and a
// policy.Expected error are not errors. The values are:
//
//	404, 503, ...    a status of 400 or more, even if the breaker counts a success
//	timeout          of the policy, the caller or the network
//	connect          the name lookup or the dial failed
//	tls              the certificate is not trusted, or the server does not speak TLS
//	connection_lost  the connection or the response body broke
//	invalid_request  the request is malformed, or Rules.Sign refused it
//	panic            the base transport or the function panicked
//	_OTHER           anything else; the status description gives the Go type
//
// A refusal is circuit_open, limit_reached or vendor_down. An error inside a successful
// response is rejected, throttled, account_failure or vendor_failure.
//
// # Metrics
//
// http.client.request.duration times each attempt, sampled or not, in buckets from 5 ms to 600
// s. The others are read from the guard at collection, and cost a call nothing, apart from
// give-ups, which are recorded at once. [policy.Counters] defines what is counted. Each has
// holdfast.name, and these further attributes:
//
//	holdfast.calls                holdfast.outcome: success, failure, ignored, rejected
//	holdfast.circuit.transitions  holdfast.state: closed, half_open, open
//	holdfast.circuit.state        holdfast.circuit, holdfast.state
//	holdfast.circuit.sharing      holdfast.circuit, holdfast.sharing: shared, degraded
//	holdfast.hold.*               holdfast.circuit
//	holdfast.limit.*              holdfast.circuit
//
// holdfast.circuit.sharing needs a store. holdfast.hold.circuits and .waiting need Retry.Hold.
// holdfast.limit.concurrency, .in_flight, .queued and .paused need a Limit.
//
// With no further attribute, there are holdfast.active_calls, .saved, .lost, .timeouts, .slow,
// .retries, .retries_denied, .retries_held, .held, .hedges, .fallbacks, .limit.refusals,
// .rejects_succeeded, .give_ups and .last_give_up (a Unix time). Alert on the last for a job that
// exits: each failed run pushes the same count of 1, so the counter shows no increase.
//
// Guards that share a name and a provider are added up. Metrics do not keep a guard alive, so
// one that is garbage collected loses what it counted since the last collection.
//
// Metrics name the first 64 servers of each transport. They name the first 64 circuits of each
// policy, and 64 more that are in trouble when first seen. The rest are added up under _OTHER.
// Spans always name the real host and circuit.
package otelx
