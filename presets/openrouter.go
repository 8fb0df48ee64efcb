package presets

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/transport"
)

var (
	openRouterGenerates  = regexp.MustCompile(`/(completions|responses|messages|embeddings)/?$`)
	openRouterHonoursKey = regexp.MustCompile(`/interns$`)
	budgetSpent          = regexp.MustCompile(`(?i)budget of .* exceeded`)
)

// openRouterStatuses has the status for which each name of an error stands. Names that say
// nothing of the cause (unmapped, server_error, api_error) are left out.
var openRouterStatuses = map[string]int{
	// The values of error_type.
	"context_length_exceeded": 400, "max_tokens_exceeded": 400, "token_limit_exceeded": 400, "string_too_long": 400,
	"invalid_request": 400, "invalid_prompt": 400, "content_policy_violation": 400, "refusal": 400,
	"invalid_image": 400, "image_too_large": 400, "image_too_small": 400, "unsupported_image_format": 400, "image_download_failed": 400,
	"authentication": 401, "payment_required": 402, "permission_denied": 403,
	"not_found": 404, "image_not_found": 404, "precondition_failed": 412, "payload_too_large": 413, "unprocessable": 422,
	"rate_limit_exceeded": 429, "server": 500, "provider_unavailable": 502, "provider_overloaded": 503, "timeout": 504,

	// The other codes of /responses.
	"image_content_policy_violation": 400, "bio_policy": 400, "cyber_policy": 400, "misalignment_policy_violation": 400,
	"invalid_image_format": 400, "invalid_base64_image": 400, "invalid_image_url": 400, "invalid_image_mode": 400,
	"image_parse_error": 400, "image_file_too_large": 400, "unsupported_image_media_type": 400, "empty_image_file": 400,
	"failed_to_download_image": 400, "image_file_not_found": 400, "data_residency_mismatch": 400, "invalid_api_key": 401,

	// The types of /messages.
	"invalid_request_error": 400, "authentication_error": 401, "billing_error": 402, "permission_error": 403,
	"not_found_error": 404, "rate_limit_error": 429, "overloaded_error": 503,
}

// OpenRouter allows 60 s for a call, or 10 min for a stream that is never silent
// for 60 s. The circuit stays open for 2 min. An abandoned completion is billed,
// so one is repeated only after OpenRouter's own 429, 502 or 503, or a 402 that asks it
// to wait for calls in flight, and only with 30 s left. An error under status 200
// is judged as if it were a status, and reaches the caller unchanged. Errors are read alike
// on /chat/completions, /responses and /messages, by their error_type or else their code.
//
// Other writes, and a gateway's errors, are not repeated once the request has left. A repeated
// completion can be billed again for search or OCR. In a stream, an error is repeated only
// before any content. A 401, a 402 and a 403 for a spent budget count against the key, unless they
// come from one provider or name max_tokens. The error of a job that is polled or cancelled is not
// held against OpenRouter. If you shorten Timeout.Total, the 30 s shrink to half of it.
func OpenRouter() transport.Config {
	cfg := Default("OpenRouter")
	allow(&cfg, time.Minute)
	reserve(&cfg, 30*time.Second)
	cfg.Timeout.Stream = 10 * time.Minute // keep-alive comments defeat the idle timeout
	cfg.Breaker.Reset = 2 * time.Minute
	cfg.Rules = modelRules(openRouterStarts, judgeOpenRouter)
	cfg.Rules.OneCircuit, cfg.Rules.MaskPath = true, redact.Path
	cfg.Rules.Repeatable = func(req *http.Request) bool {
		return isRead(req) || (hasKey(req) && isPostTo(req, openRouterHonoursKey))
	}
	return cfg
}

// openRouterStarts leaves out a job that is polled or cancelled, whose error says nothing of OpenRouter.
func openRouterStarts(resp *http.Response) bool {
	starts := resp.Request.Method == http.MethodPost && !strings.HasSuffix(resp.Request.URL.Path, "/cancel")
	return starts && (isEventStream(resp) || httpx.HasMediaType(resp.Header, "application/json"))
}

// openRouterStatus returns the status for which an error stands, or zero.
func openRouterStatus(problem *modelError) int {
	number, _ := problem.Code.(float64)
	name, _ := problem.Code.(string)
	return cmp.Or(openRouterStatuses[problem.ErrorType], int(number), openRouterStatuses[name], openRouterStatuses[problem.Type])
}

func judgeOpenRouter(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	status := resp.StatusCode
	problem := findModelError(resp, body)
	switch {
	case problem == nil && status < http.StatusBadRequest:
		return v
	case problem == nil:
		problem = new(modelError)
	case status < http.StatusBadRequest, openRouterStatuses[problem.ErrorType] != 0: // it is more exact than the status
		status = openRouterStatus(problem)
		after := v.After
		v = verdictOnCode(status)
		v.After = after
	}
	// A gateway's error, or one on another route, does not show that nothing was done.
	retry := transport.RetryIfRepeatable
	if !problem.withOutput && openRouterStatus(problem) == status && openRouterGenerates.MatchString(resp.Request.URL.Path) {
		retry = transport.RetryHarmless
	}
	if problem.Metadata.Provider != "" && (status == http.StatusUnauthorized || status == http.StatusPaymentRequired) {
		return rejected // the key or the credit at fault is for that provider alone
	}
	switch status {
	case http.StatusUnauthorized:
		return accountFailure
	case http.StatusPaymentRequired:
		switch {
		case v.After > 0 && problem.Metadata.LimitSource == "openrouter_in_flight_budget":
			v.Outcome, v.Retry = transport.Throttled, retry // the credit comes back as other calls end
		case strings.Contains(problem.Message, "max_tokens"):
			return rejected // a smaller request can still be paid for
		default:
			return accountFailure
		}
	case http.StatusForbidden:
		if budgetSpent.MatchString(problem.Message) {
			return accountFailure
		}
		v.Retry = min(v.Retry, retry)
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		v.Retry = retry
	}
	return v
}

// verdictOnCode judges the code of an error under status 200 as if it were the status.
func verdictOnCode(code int) transport.Verdict {
	switch {
	case code == http.StatusTooManyRequests:
		return transport.Verdict{Outcome: transport.Throttled}
	case code/100 == 4 && code != http.StatusRequestTimeout:
		return rejected
	case code > http.StatusNotImplemented:
		return transport.Verdict{Outcome: transport.Unavailable, Retry: transport.RetryIfRepeatable}
	default:
		return transport.Verdict{Outcome: transport.Failure, Retry: transport.RetryIfRepeatable}
	}
}

// CheckOpenRouterEnv checks OPENROUTER_API_KEY as [CheckEnv] does.
func CheckOpenRouterEnv() error { return CheckEnv("OPENROUTER_API_KEY", "sk-or-") }
