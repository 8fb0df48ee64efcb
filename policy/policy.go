package policy

import (
	"slices"
	"time"
)

// A Policy says how calls to one dependency are bounded, repeated and refused.
// A section left at its zero value is off.
type Policy struct {
	// Name identifies the dependency in errors, logs and metrics. It is required, and has at
	// most 200 bytes.
	Name    string
	Timeout Timeout // how long a caller waits
	Retry   Retry   // how a failed attempt is repeated
	Breaker Breaker // when calls are refused
	Limit   Limit   // how many attempts may go out
	// Observe makes the guard change nothing: every call goes out once, as it would with no
	// guard. Stats, events, logs and metrics show what would have been done, marked as
	// observed. A [Store] is neither read nor written. Only credentials, and a key from
	// transport.ContextWithKey, are still added.
	Observe bool
	// Schedule changes the sections by time of day. The first period that covers the start of a
	// call applies to it. There can be 100.
	Schedule []Period
	// Routes changes the sections for some HTTP requests. There can be 500.
	Routes []Route
}

// Timeout bounds how long a caller waits.
type Timeout struct {
	// Total covers the whole call: attempts, waits and reading the response.
	// For a stream it ends at the headers. Zero is no limit.
	Total time.Duration
	// Attempt covers one attempt, for HTTP up to the response headers. Zero is no limit.
	Attempt time.Duration
	// Idle covers the silence within one read of a response body. Zero is no
	// limit, except for streams, which then use Total.
	Idle time.Duration
	// Stream caps the length of a stream, such as server-sent events or gRPC. Zero is no limit.
	Stream time.Duration
	// FirstEvent covers the time from the headers of a stream of server-sent events or JSON to
	// its first real event. Comments, pings and what Rules.Inspect judges Neither do not count.
	// The caller gets the response only after that event, so Total covers the wait too. Zero is
	// no limit.
	FirstEvent time.Duration
}

// Retry says how often, and how soon, a failed attempt is repeated.
type Retry struct {
	// Attempts is the most attempts of one call, the first included. Zero means
	// one more than there are Waits, so with no Waits nothing is repeated.
	Attempts int
	// Base is the first wait. Each later one is twice as long, and jitter takes
	// up to half off each. After a 429 they start from 1 s. Zero means 100 ms.
	Base time.Duration
	// Max caps those waits, but not one that the vendor asks for. Zero means 10 s.
	Max time.Duration
	// Waits are exact waits that replace the backoff. The last repeats if Attempts needs more.
	// These retries cost no Budget until an outage outlasts Hold.
	Waits []time.Duration
	// MinTime is how much of the call's time must be left for an attempt that has had to wait.
	// Set it where an abandoned attempt is still billed. Zero is no minimum. A value of
	// Timeout.Total or more is taken as half of Total.
	MinTime time.Duration
	// MinTimeShare caps MinTime at this share of Timeout.Total, from 0 to 1, so that a shorter
	// Total still leaves time for retries. Zero is no cap.
	MinTimeShare float64
	// Budget is the size of each circuit's stock of retries. A retry that succeeds puts three
	// back, and any other success a tenth of one. Retries in a hold are free, and so are those
	// after a 429. Zero means 100; negative, no limit.
	Budget int
	// AllErrors makes [Do] repeat every error but those marked [Permanent] or
	// [Expected]. Otherwise it repeats only those marked [Retryable].
	AllErrors bool
	// ReportGiveUp logs an error and raises a [GaveUp] event for each call that
	// fails for good. It suits jobs; on busy traffic it would flood the log.
	ReportGiveUp bool
	// HedgeAfter is how long an HTTP request that is safe to repeat goes unanswered before a
	// second attempt races it. A PUT, PATCH or DELETE needs an idempotency key for that, or the first
	// could land after the caller's next write. The loser is cancelled. For a write, an error status does not
	// win while the other attempt is running. At most a tenth of calls are hedged, and up to
	// 100 unused hedges are saved. Probes are not hedged. Zero is never.
	HedgeAfter time.Duration
	// Hold is the longest that calls wait for a dependency that looks down. They wait unsent,
	// within their own deadlines, while one at a time probes it. If the outage lasts longer,
	// the circuit opens. Under Hold a call makes more than four attempts only where waiting may
	// help, so Attempts can be generous. Hold does not follow Timeout.Total: raise both to wait
	// longer. Zero is off.
	Hold time.Duration
}

// Breaker says when a circuit opens and refuses calls. It counts calls, not
// attempts. FailureRate or Consecutive must be set for it to be on.
type Breaker struct {
	// FailureRate, from 0 to 1, opens the circuit when at least that share of
	// the calls that ended within Window failed. Zero is not checked.
	FailureRate float64
	// MinCalls is the fewest calls that FailureRate judges. Zero means 5.
	MinCalls int
	// Consecutive opens the circuit at that many failures in a row, in the order in which
	// the calls started, however far apart. Zero is not checked.
	Consecutive int
	// Window is how far back FailureRate looks. Zero means ten times
	// Timeout.Total, and at least 5 min.
	Window time.Duration
	// Reset is how long the circuit stays open before it is probed. A change to a
	// shorter one also shortens a period that is running. Zero means 1 min.
	Reset time.Duration
	// FirstReset has an open circuit probed early. It is the first open period, and each probe
	// that fails doubles it, up to 4 s or Reset. A probe that is silent for 4 s gives way to
	// another. Zero keeps the circuit open for Reset each time.
	FirstReset time.Duration
	// Slow makes the breaker count a success as a failure if its answer took longer. That
	// is the time to the response headers, less any spent in our own queues and hooks. The
	// caller still gets the answer. Zero is off.
	Slow time.Duration
	// Probes is how many calls, up to 1,000, test a half-open circuit. It closes when all have
	// succeeded, and opens again if one fails. A probe that is still running a second after
	// Timeout.Total (or Reset, if there is no Total) gives way to another. Zero means 1.
	Probes int
	// Alert selects the rule for alerts: Consecutive failures within Window of
	// the first open the circuit until that Window ends, or until a call still
	// under way gets a 2xx. Nothing probes, and FailureRate must be zero.
	Alert bool
	// Warning is logged at the first refusal of each open period. Empty means a
	// standard message.
	Warning string
}

// Limit keeps the attempts of each circuit within what the dependency accepts. Those that
// cannot start wait in order, with retries before new calls. One is refused with [ErrLimit] if
// the queue is full, or once it no longer has time to finish, going by Retry.MinTime and the
// usual latency. If the circuit opens, those waiting get [ErrOpen].
//
// A function under [Do] takes one place of Concurrency. If it makes calls on the same guard,
// the first uses that place, and others beside it need their own. A call made by a hook, such
// as Rules.Sign, uses the place of the request that it serves.
type Limit struct {
	// Concurrency is the most attempts at once. Zero is no limit, or with
	// Adaptive a ceiling of 1,000.
	Concurrency int
	// Adaptive finds the limit, up to Concurrency. It starts at 5, rises while
	// calls succeed, falls on a 429, a timeout or latency that nears one, and
	// obeys a limit that the vendor states.
	Adaptive bool
	// Queue is the most attempts that may wait for a limit. As many again may wait under
	// Retry.Hold, so that those never crowd out calls that could go. Zero means 10,000; negative, none.
	Queue int
	// Rate is the most attempts a second, or with Per in that time. An attempt counts as 1, or
	// as what [ContextWithCost] says. Zero is no limit.
	Rate float64
	// Burst is how many attempts Rate lets go together. Zero means 1.
	Burst int
	// Per makes Rate a quota, as in "60 a minute": all of it may go at once, and no stretch of
	// time this long has more. What is spent comes back after Per, and under 4% more. Rate must
	// then be a whole number, and Burst zero. Zero spaces attempts evenly instead.
	Per time.Duration
	// Pause holds all attempts back, for up to a minute, when the vendor says
	// how long to wait or that nothing is left. Then it lets them go by degrees.
	Pause bool
	// PerTenant gives each tenant that [ContextWithTenant] names its own limits and pause.
	// Calls that name none share one set, and so do new tenants past 200,000 on a circuit. The
	// dependency's health is still judged from all calls together. A tenant is forgotten after
	// a minute without calls, once its rate is unspent. 100,000 busy ones take under 80 MiB, and
	// with Per up to 1 KiB more each.
	PerTenant bool
	// Shared makes Rate, Burst and Concurrency those of all guards that have this Name and
	// share a [Store], which each attempt then asks. With Adaptive, each guard still finds
	// its own limit, within Concurrency. Without a Store it changes nothing.
	Shared bool
}

// clone returns a copy that shares no memory with p.
func (p Policy) clone() Policy {
	p.Retry.Waits = slices.Clone(p.Retry.Waits)
	p.Schedule = slices.Clone(p.Schedule)
	for i := range p.Schedule {
		p.Schedule[i].Days = slices.Clone(p.Schedule[i].Days)
		p.Schedule[i].sections().unshare()
	}
	p.Routes = slices.Clone(p.Routes)
	for i := range p.Routes {
		p.Routes[i].sections().unshare()
	}
	return p
}
