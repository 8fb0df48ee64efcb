package transport

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
)

// Rules are what one vendor does differently from plain HTTP. The zero value,
// like a nil *Rules, is the standard. Each function may be nil, must be safe for
// concurrent use, and must not change its arguments unless its comment says so.
type Rules struct {
	// OneCircuit puts all hosts on one circuit. Otherwise each host has its own.
	OneCircuit bool
	// Account names the account that a request is for, where one credential serves
	// several. One account's failures then do not shut out the others. It may return "".
	Account func(*http.Request) string

	// Subject names what a request is about, where its URL does not: a model, a channel, a GraphQL
	// operation. Failures that are confined to one subject then neither hold nor refuse the others.
	// Without a store, it is called only while some of a circuit's calls are failing. body is nil
	// unless it is in memory; req.Body must not be read. Only a hash of the result is kept.
	Subject func(req *http.Request, body []byte) string

	// MayBeSlow picks the requests whose time depends on what they ask, such as a model's
	// completion. Their silence is no sign of an outage, and brings no second attempt.
	MayBeSlow func(*http.Request) bool

	// NeedsKey picks the requests that get a random Idempotency-Key if they have
	// none. If Repeatable is set, it must accept them for the key to bring retries.
	NeedsKey func(*http.Request) bool
	// KeyLifetime returns how long the vendor remembers a request's idempotency key, or zero if
	// that is unknown. Reports pass it on, for code that sends a request again much later.
	KeyLifetime func(*http.Request) time.Duration
	// Repeatable reports whether a request may take effect twice without harm.
	// Nil means that its method is idempotent, or it has an idempotency key.
	Repeatable func(*http.Request) bool
	// ReplayBytes is how much of a body without GetBody is kept for a retry. A
	// longer one is sent once. Zero means 1 MiB; negative, none.
	ReplayBytes int64

	// Judge corrects the standard verdict on a response with a status of 400 or
	// more. It gets as much of the body as came within 256 KiB and one second. If the caller
	// set Accept-Encoding, judges get a body with gzip undone, but no other encoding.
	Judge JudgeFunc
	// Inspect returns the judge of a response with a lower status, or nil to take it
	// for a success. The body, up to 16 MiB, is then read as part of the attempt, and one
	// that breaks off is retried if the request is repeatable.
	//
	// For server-sent events, NDJSON and JSON-seq, the judge gets the data of each event,
	// up to 1 MiB, until it finds a fault. The attempt waits for the first event that
	// is not judged Neither, for up to half of the time left, so that an error there can
	// be retried. A later error is counted, and never retried. For other streams the
	// judge is called once, with no body. The standard verdict is Neither for an event named
	// ping, keepalive or heartbeat, and goes by the status of a gRPC or Connect call.
	//
	// If Timeout.FirstEvent is set, it bounds that wait instead. It does not apply to a
	// stream for which Inspect returns nil.
	Inspect func(*http.Response) JudgeFunc
	// FinalEvent returns the test for the event that completes a stream which Inspect judges, or nil
	// if it may end anywhere. A stream that ends with neither that event nor an error is a failure,
	// and its last read returns an error that matches io.ErrUnexpectedEOF.
	FinalEvent func(*http.Response) func(event []byte) bool
	// Mend returns JSON to give the caller in place of the body of an error status, or
	// nil to leave it. It is for SDKs that resend a request when they cannot parse its error.
	Mend func(resp *http.Response, body []byte) []byte
	// Stream names more responses that are streams, and so may outlast Timeout.Total.
	// Server-sent events always are. So are NDJSON, JSON-seq, gRPC, Connect, AWS event
	// streams and Kubernetes watches, unless they state their length.
	Stream func(*http.Response) bool
	// Quota reads what any response's headers say of the vendor's limits.
	Quota func(http.Header) Quota

	// CheckRetry and Backoff take functions written for go-retryablehttp.
	// CheckRetry decides whether a retry is wanted, never whether it is safe, and
	// its error is ignored. It sees as much of a body as Judge does. Backoff cannot
	// undercut Retry-After.
	CheckRetry func(ctx context.Context, resp *http.Response, err error) (bool, error)
	Backoff    func(base, limit time.Duration, retries int, resp *http.Response) time.Duration

	// Sign adds credentials to each attempt, as the [Sign] layer describes. See also [Bearer].
	Sign func(*http.Request) error
	// MaskPath hides the identifiers in an escaped path before a trace records it.
	// Nil hides every segment that is not a common API word, such as "v1" or "users".
	MaskPath func(path string) string
	// NoTraceHeaders keeps trace context and baggage from the vendor.
	NoTraceHeaders bool
	// NoRedirects has a redirect returned to the caller, not followed. A client other than the
	// transport's own gets it without its Location and body.
	NoRedirects bool
	// StillFollow picks the requests that NoRedirects does not apply to, such as downloads. Their
	// credentials do not follow a redirect to another host, even a subdomain.
	StillFollow func(*http.Request) bool
}

var standardRules Rules

func (r *Rules) orStandard() *Rules {
	if r == nil {
		return &standardRules
	}
	return r
}

// circuitKey returns the circuit of a request for u, the same however its host is spelt.
func (r *Rules) circuitKey(u *url.URL) string {
	if r.OneCircuit {
		return ""
	}
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}

// mayRepeat reports whether req may take effect twice, given what its caller said.
func (r *Rules) mayRepeat(req *http.Request, said call.Repeat) bool {
	switch {
	case said != call.RepeatByRules:
		return said == call.RepeatSafe
	case r.Repeatable != nil:
		return r.Repeatable(req)
	default:
		return httpx.IsRead(req.Method) || req.Method == http.MethodPut || req.Method == http.MethodDelete || hasKey(req)
	}
}

func (r *Rules) replayBytes() int64 { return max(cmp.Or(r.ReplayBytes, 1<<20), 0) }

// A Quota is what a vendor states about its limits. A zero field means that it did not say.
type Quota struct {
	// Concurrency is how many requests it takes at once, for Limit.Adaptive.
	Concurrency int
	// Remaining is how many more it will take for now, so that no more go as a pause ends.
	Remaining int
	// Pause is how long it will take none, for Limit.Pause.
	Pause time.Duration
}

// ContextWithRepeat tells the transport whether the requests made under the returned context
// are safe to repeat, whatever their method, their key and the [Rules] say. An unsafe request
// is sent again only if it never left: not even after a 429.
func ContextWithRepeat(ctx context.Context, safe bool) context.Context {
	return call.Override(ctx, func(o *call.Overrides) {
		o.Repeat = new(call.RepeatUnsafe)
		if safe {
			o.Repeat = new(call.RepeatSafe)
		}
	})
}

// ContextWithStream tells the transport whether the responses to requests made under the
// returned context are streams, whatever their content type and Rules.Stream say. A stream is
// bounded by Timeout.Idle and Timeout.Stream, and anything else by Timeout.Total.
func ContextWithStream(ctx context.Context, stream bool) context.Context {
	return call.Override(ctx, func(o *call.Overrides) { o.Stream = &stream })
}
