// Package transport is a set of http.RoundTripper layers that bound, repeat and
// refuse requests under a policy.Policy.
//
// [New] stacks them all, outermost first:
//
//	Fallback → Breaker → Timeout → IdempotencyKey → Retry →
//	Limit → AttemptTimeout → tracing → Sign → base
//
// The breaker is outside the retries, so it counts what callers experience: one
// bad request is one failure, and a blip that retries hide is none.
//
// Each layer also works alone, or beside your own, through [Chain].
package transport
