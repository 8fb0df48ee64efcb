package presets

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/holdfast/holdfast/transport"
)

// Anthropic has the timeouts, retries and breaker of [OpenAI]. A message may be billed though
// its answer is lost, so a POST is repeated only after a 429 or Anthropic's own 529. A spend
// limit counts against its key. Neither a ping nor message_start is a stream's first real
// event.
//
// An error event is judged by its type, and not repeated. Counting tokens is safe to repeat.
// "X-Should-Retry: false" is obeyed.
func Anthropic() transport.Config {
	cfg := Default("Anthropic")
	cfg.Timeout.Total, cfg.Timeout.FirstEvent, cfg.Timeout.Stream = 10*time.Minute, 5*time.Minute, time.Hour
	cfg.Breaker.FirstReset = time.Second
	cfg.Rules.NoTraceHeaders, cfg.Rules.NoRedirects = true, true
	cfg.Rules.Repeatable = func(req *http.Request) bool {
		return req.Method == http.MethodGet || strings.HasSuffix(req.URL.Path, "/messages/count_tokens")
	}
	cfg.Rules.Judge = judgeAnthropic
	cfg.Rules.Inspect = func(resp *http.Response) transport.JudgeFunc {
		// Other streams, such as a session's, may be quiet until the caller has sent something.
		if resp.Request.Method == http.MethodPost && strings.HasSuffix(resp.Request.URL.Path, "/v1/messages") {
			return judgeAnthropic
		}
		return nil
	}
	return cfg
}

// isAnthropicContent reports whether a reply or an event is sure to be output, without parsing it.
func isAnthropicContent(body []byte) bool {
	return bytes.HasPrefix(body, []byte(`{"type":"content_block_`)) ||
		(!mentions(body, "error") && !mentions(body, "ping") && !mentions(body, "message_start"))
}

func judgeAnthropic(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	const overloaded = 529
	if resp.StatusCode < http.StatusBadRequest && isAnthropicContent(body) {
		return v
	}
	var reply struct {
		Type  string
		Error struct {
			Type, Message string
			Details       struct {
				Code string `json:"error_code"`
			}
		}
	}
	_ = json.Unmarshal(body, &reply) // a gateway's page has no type
	switch status, problem := resp.StatusCode, reply.Error; {
	case reply.Type == "ping", reply.Type == "message_start":
		return transport.Verdict{Outcome: transport.Neither}
	case status == http.StatusUnauthorized, status == http.StatusPaymentRequired,
		problem.Type == "authentication_error", problem.Type == "billing_error",
		strings.HasSuffix(problem.Details.Code, "spend_limit_reached"),
		// Only their words tell these two from a bad request.
		strings.HasPrefix(problem.Message, "You have reached your specified"), strings.HasPrefix(problem.Message, "Your credit balance is too low"):
		return transport.Verdict{Outcome: transport.AccountFailure}
	case problem.Type == "overloaded_error" && status == overloaded:
		v.Retry = transport.RetryHarmless
	case status >= http.StatusBadRequest, problem.Type == "":
	case problem.Type == "overloaded_error":
		v = transport.Verdict{Outcome: transport.Unavailable, Retry: transport.RetryIfRepeatable}
	case problem.Type == "rate_limit_error":
		v = transport.Verdict{Outcome: transport.Throttled, Retry: transport.RetryIfRepeatable}
	case problem.Type == "api_error", problem.Type == "timeout_error":
		v = transport.Verdict{Outcome: transport.Failure, Retry: transport.RetryIfRepeatable}
	default:
		v = transport.Verdict{Outcome: transport.Rejected}
	}
	if resp.Header.Get("X-Should-Retry") == "false" {
		v.Retry = transport.NoRetry
	}
	return v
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
