package presets

import (
	"net/http"
	"os"
	"regexp"

	"github.com/holdfast/holdfast/transport"
)

// The paths of POSTs, at OpenAI and on Azure.
var (
	openAIGenerates  = regexp.MustCompile(`/(completions|responses)/?$`)
	openAIReads      = regexp.MustCompile(`/(responses/input_tokens|vector_stores/[^/]+/search)$`)
	openAIHonoursKey = regexp.MustCompile(`/agents/(environments|sessions/[^/]+/events)$`)
)

var openAIErrors = errorTable{
	// It is over a whole minute's allowance, so no wait will help.
	{says: regexp.MustCompile(`^Request too large`), means: transport.Rejected},
	// The key is good for other routes. The code is often null.
	{names: []string{"missing_scope"}, means: transport.Rejected},
	{says: regexp.MustCompile(`Missing scopes:`), means: transport.Rejected},

	{status: 401, means: transport.AccountFailure},
	{names: []string{"invalid_api_key", "billing_not_active", "insufficient_quota", "credit_balance_exhausted"}, means: transport.AccountFailure},
	{names: []string{"project_spend_limit_exceeded", "organization_spend_limit_exceeded", "organization_usage_limit_exceeded"}, means: transport.AccountFailure},

	{names: []string{"rate_limit_exceeded", "slow_down"}, means: transport.Throttled, unbilledAt: 503},
	{names: []string{"server_is_overloaded", "server_overloaded"}, means: transport.Unavailable, unbilledAt: 503},
	{status: 200, names: []string{"too_many_requests"}, means: transport.Throttled}, // Azure's
	{status: 200, names: []string{"server_error", "vector_store_timeout", unnamed}, means: transport.Failure},
}

// OpenAI allows 10 min for a call, and waits out an outage for 30 s. A stream has 5 min for
// its first content, and an hour in all, as has a download. An abandoned completion may be billed,
// so one is repeated only if it was throttled, or OpenAI itself turned it away as overloaded.
// An agent's events and environments are repeated if they have an idempotency key. An open circuit
// is probed after a second.
//
// A spent quota counts against its key, for the organisation and project that the request names.
// A missing scope, or a request too large for the rate limit, counts against nothing.
// "X-Should-Retry: false" is obeyed, but "true" does not make a repeat safe. An error under
// status 200 is judged by its code, and not repeated.
func OpenAI() transport.Config {
	cfg := modelVendor("OpenAI", openAIGenerates, openAIErrors)
	cfg.Rules.Account = func(req *http.Request) string {
		return req.Header.Get("Openai-Organization") + req.Header.Get("Openai-Project")
	}
	cfg.Rules.Repeatable = func(req *http.Request) bool {
		return req.Method == http.MethodGet || isPostTo(req, openAIReads) || (hasKey(req) && isPostTo(req, openAIHonoursKey))
	}
	return cfg
}

// CheckOpenAIEnv checks OPENAI_API_KEY as [CheckEnv] does. With OPENAI_BASE_URL set, the key
// may be of any kind.
func CheckOpenAIEnv() error {
	if os.Getenv("OPENAI_BASE_URL") != "" {
		return CheckEnv("OPENAI_API_KEY")
	}
	return CheckEnv("OPENAI_API_KEY", "sk-")
}
