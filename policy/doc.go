// Package policy says what to do when a dependency is slow or failing.
//
// A [Policy] is plain data. A [Guard] applies one and holds the live state. Package transport
// makes a guard for HTTP requests, and [Do] runs any function under one:
//
//	g, err := policy.NewGuard(policy.Policy{
//		Name:    "inventory",
//		Timeout: policy.Timeout{Total: 5 * time.Second},
//		Retry:   policy.Retry{Attempts: 3},
//		Breaker: policy.Breaker{FailureRate: 0.5},
//	})
//	stock, err := policy.Do(ctx, g, lookUp)
//
// # Words
//
// A call is one request or one use of Do, and an attempt is one try at it. A circuit is the
// health record of a group of calls, such as those to one host. When too many of them fail it
// opens, and refuses calls until a probe (a trial call) succeeds. Before that, Retry.Hold can
// make calls wait for a dependency that looks down. Retries are paid from a budget that
// successes refill. A hedge is a second attempt that races a slow one. A fleet is the processes
// that share a [Store].
//
// # When a call fails
//
// [ErrOpen], [ErrHeld] and [ErrLimit] mean that the guard refused the call, and [ErrTimeout]
// that it ran out of time. [NotSent] says whether a write is safe to send again.
// [ContextWithReport] tells why a call was slow or not retried. Pass an error through [Redact]
// before you log it.
//
// # Errors of a function
//
// Do cannot know whether a function is safe to repeat, so the function marks its error:
//
//	Mark         Repeated             Counts as
//	none         only with AllErrors  a failure
//	Retryable    yes                  a failure
//	Permanent    no                   a failure
//	Expected     no                   a success
//	Throttled    yes, after its wait  neither
//
// # The log
//
// Each [Event] is logged with the policy's name, and its circuit and part if it has them.
// Healthy traffic logs nothing. A guard logs at most 60 events a minute, apart from [GaveUp]
// and [Updated]. Past that it warns once, and counts the rest by kind when the minute ends.
// Listeners still get every event. A panic in the logger or a listener loses only that event.
// At DEBUG, each call that waited, was retried or failed logs "call ended".
package policy
