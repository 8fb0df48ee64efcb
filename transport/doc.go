// Package transport bounds, repeats and refuses HTTP requests under a [policy.Policy].
//
//	t, err := transport.New(presets.Default("orders"))
//	client := t.Client() // give this to the SDK, and turn its own retries off
//
// A [Config] is the policy plus the [Rules] of a vendor: which requests are safe to repeat, and
// what its answers mean. [New] stacks these layers, outermost first:
//
//	Fallback → Breaker → Timeout → IdempotencyKey → Retry →
//	Limit → AttemptTimeout → tracing → Sign → base
//
// The breaker is outside the retries, so it counts what callers experience: one bad request is
// one failure, and a blip that retries hide is none. Add a layer of your own with
// [WithCallLayer] or [WithAttemptLayer], or build a stack with [Chain].
//
// The rest of this overview is for reference.
//
// # Retries
//
// A request is repeated only if it is repeatable (see [Rules]), provably never left, or was
// throttled. A Connect or gRPC resource_exhausted does not count as that kind of throttle,
// because the handler may have run. The probe of an open circuit is not retried. If a retry
// cannot be made, the call ends with the failure that it already had.
//
// If the reply to a write is lost, its retry may collide with it. A 409 for a keyed write that
// may still be running is retried. A 412 for a conditional write is returned as an error, for
// which [policy.NotSent] is false. A DELETE's 404 is returned as it is, since the resource is
// gone either way.
//
// A redirect and the requests that follow it are one call, under one Timeout.Total. Once a
// redirect has been followed, NotSent is false: a POST that got a 303 has been carried out.
//
// # When a call is counted
//
// A status of 400 or more, or an error that Rules.Inspect finds within the attempt, counts at
// once. Any other response counts when its body ends, is closed or times out. One that times
// out unread is Ignored in the stats, but is a success for the breaker. A slow request body, a
// slow reader, and a wait under the base's MaxConnsPerHost are not held against the vendor.
//
// # Timeouts and streams
//
// The timeouts hold even if the request body blocks, though a goroutine stays in its Read until
// that returns. A 101 upgrade is released from them all. CONNECT tunnels and full-duplex
// requests are not: give them more time with [policy.ContextWithTimeout].
//
// For a stream (see Rules.Stream), Timeout.Total ends at the headers. Timeout.Idle then ends
// one that goes silent, so raise it for a watch that may be quiet for longer than Total. Only
// Timeout.Stream or the context ends a stream that keeps sending or is never closed. Reaching
// Timeout.Stream is a failure.
//
// # Connections
//
//   - net/http sometimes resends a request by itself. One that is not safe to repeat goes again
//     only if the server provably did not act on it. For a safe one over HTTP/2, the resend
//     becomes a retry, and a call with no retries gets one resend. A base that wraps the
//     [http.Transport] must pass on the request's context.
//   - Stopping those resends shows on the wire in two ways. An idempotency key that the
//     vendor does not honour is spelt in lower case, and over HTTP/2 an unsafe GET ends with
//     an empty DATA frame.
//   - A dial or handshake with no answer after 3 s, or a third of the call's time, is tried
//     again and given twice as long.
//   - After two attempts in a row fail on one connection, it is closed after its next
//     request.
//   - A proxy's 403 or 407 to CONNECT is neither retried nor held. With a base of your own,
//     this needs the standard reason phrase.
//   - The default base pings an HTTP/2 connection after 10 s of silence, and drops it if no
//     answer comes in 5 s.
//
// # Downloads
//
// A GET whose body breaks is resumed if it is safe to repeat, asked for no range, and its
// response has a strong ETag and "Accept-Ranges: bytes". The rest is requested until five
// requests in a row bring nothing, within Timeout.Total, even if retries are off. Unless the
// answer is exactly the rest of the same version, the caller gets the error of the break.
//
// # Bodies
//
// As with net/http, a caller whose context has ended can still read what had already arrived.
//
// Request bodies that are already in memory are never copied. Attempts with such a body can
// overlap, so GetBody must return a new reader each time, as net/http requires. For other
// bodies, see Rules.ReplayBytes.
//
// The body of an error status is read ahead, for up to 256 KiB or one second, which frees its
// connection. The caller can still read all of it. Past the 16 MiB that Rules.Inspect
// reads, a body streams, and a break in it is not retried.
package transport
