package presets

import (
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/holdfast/holdfast/transport"
)

// The paths of POSTs: Anthropic's own, which Foundry shares, then Vertex AI's and Bedrock's.
var (
	anthropicGenerates = regexp.MustCompile(`(/v1/messages|:rawPredict|:streamRawPredict|/invoke)$`)
	anthropicReads     = regexp.MustCompile(`(/messages/count_tokens|/count-tokens:rawPredict|/count-tokens)$`)
)

var anthropicErrors = errorTable{
	// It comes as a 429, but shorter requests go through and no wait will help.
	{says: regexp.MustCompile(`^Extra usage is required for long context`), means: transport.Rejected},

	{status: 401, means: transport.AccountFailure},
	{status: 402, means: transport.AccountFailure},
	{names: []string{"authentication_error", "billing_error", "organization_on_hold"}, means: transport.AccountFailure},
	{names: []string{"enforced_spend_limit_reached", "contract_spend_limit_reached"}, means: transport.AccountFailure},
	// Only their words tell these two from a bad request.
	{says: regexp.MustCompile(`^(You have reached your specified|Your credit balance is too low)`), means: transport.AccountFailure},

	{names: []string{"overloaded_error"}, means: transport.Unavailable, unbilledAt: 529},
	{status: 200, names: []string{"rate_limit_error"}, means: transport.Throttled},
	{status: 200, names: []string{"api_error", "timeout_error", unnamed}, means: transport.Failure},
}

// Anthropic has the timeouts, retries and breaker of [OpenAI]. A message may be billed though
// its answer is lost, so a POST is repeated only after a 429 or Anthropic's own 529. A spend
// limit counts against its key, for the workspace, user profile or Vertex AI project that the
// request names. A batch's results may be read for an hour.
//
// An error event is judged by its type, and not repeated. Counting tokens is safe to repeat.
// "X-Should-Retry: false" is obeyed.
func Anthropic() transport.Config {
	cfg := modelVendor("Anthropic", anthropicGenerates, anthropicErrors)
	cfg.Rules.Account = anthropicAccount
	cfg.Rules.Repeatable = func(req *http.Request) bool { return req.Method == http.MethodGet || isPostTo(req, anthropicReads) }
	return cfg
}

func anthropicAccount(req *http.Request) string {
	_, rest, _ := strings.Cut(req.URL.Path, "/v1/projects/")
	project, _, _ := strings.Cut(rest, "/")
	return project + req.Header.Get("Anthropic-Workspace-Id") + req.Header.Get("Anthropic-User-Profile-Id")
}

// CheckAnthropicEnv checks, as [CheckEnv] does, the variable that the SDK will use:
// ANTHROPIC_API_KEY, or else ANTHROPIC_AUTH_TOKEN. Neither is needed if the environment names
// a profile or a federation rule. With ANTHROPIC_BASE_URL set, the key may be of any kind.
func CheckAnthropicEnv() error {
	switch noKey := os.Getenv("ANTHROPIC_API_KEY") == ""; {
	case noKey && os.Getenv("ANTHROPIC_AUTH_TOKEN") != "":
		return CheckEnv("ANTHROPIC_AUTH_TOKEN")
	case noKey && os.Getenv("ANTHROPIC_PROFILE")+os.Getenv("ANTHROPIC_FEDERATION_RULE_ID") != "":
		return nil
	case os.Getenv("ANTHROPIC_BASE_URL") != "":
		return CheckEnv("ANTHROPIC_API_KEY")
	default:
		return CheckEnv("ANTHROPIC_API_KEY", "sk-ant-")
	}
}
