package presets

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/transport"
)

var (
	completionPath = regexp.MustCompile(`/(completions|responses|messages|embeddings)/?$`)
	budgetSpent    = regexp.MustCompile(`(?i)budget of .* exceeded`)
)

// OpenRouter allows 60 s for a call, or 10 min for a stream that is never silent
// for 60 s. The circuit stays open for 2 min. An abandoned completion is billed,
// so one is repeated only after OpenRouter's own 429, 502 or 503, or a 402 that asks it
// to wait for calls in flight, and only with 30 s left. An error under status 200
// is judged by its code, and reaches the caller unchanged.
//
// A 502 or 503 concerns one model. If you use several, give each a circuit with
// policy.ContextWithCircuit.
//
// Other writes, and a gateway's errors, are not repeated once the request has left. A repeated
// completion can be billed again for search or OCR. In a stream, an error is repeated only as
// the first event. A 401, a 402 and a 403 for a spent budget count against the key, but not a
// 402 that names max_tokens. The error of a job that is polled or cancelled is not held against
// OpenRouter. If you shorten Timeout.Total, the 30 s shrink to half of it.
func OpenRouter() transport.Config {
	cfg := vendor("OpenRouter", judgeOpenRouter)
	allow(&cfg, time.Minute)
	reserve(&cfg, 30*time.Second)
	cfg.Timeout.Stream = 10 * time.Minute // keep-alive comments defeat the idle timeout
	cfg.Breaker.Reset = 2 * time.Minute
	cfg.Rules.Repeatable = isRead
	cfg.Rules.Inspect = func(resp *http.Response) transport.JudgeFunc {
		// The error in a job that is polled or cancelled says nothing of OpenRouter.
		starts := resp.Request.Method == http.MethodPost && !strings.HasSuffix(resp.Request.URL.Path, "/cancel")
		if starts && (isEventStream(resp) || httpx.HasMediaType(resp.Header, "application/json")) {
			return judgeOpenRouter
		}
		return nil
	}
	return cfg
}

func isEventStream(resp *http.Response) bool {
	return httpx.HasMediaType(resp.Header, "text/event-stream")
}

type openRouterError struct {
	Code     int // a status; zero if it is a word
	Message  string
	Metadata struct {
		LimitSource string `json:"limit_source"`
	}
}

// findOpenRouterError returns the error in a reply or an event, or nil. bare says that the
// error came in place of any output.
func findOpenRouterError(resp *http.Response, body []byte) (problem *openRouterError, bare bool) {
	if !mentions(body, "error") {
		return nil, false
	}
	var reply struct {
		Type     string
		Error    json.RawMessage
		Response struct{ Error json.RawMessage }
		Choices  []struct {
			Error        json.RawMessage
			FinishReason string `json:"finish_reason"`
		}
	}
	_ = json.Unmarshal(body, &reply) // a member of another type is left out
	failed, places := reply.Type == "error", []json.RawMessage{reply.Error, reply.Response.Error}
	for _, choice := range reply.Choices {
		failed, places = failed || choice.FinishReason == "error", append(places, choice.Error)
	}
	problem = new(openRouterError)
	for i, raw := range places {
		if len(raw) > 0 && string(raw) != "null" && string(raw) != "false" {
			_ = json.Unmarshal(raw, problem) // an error of another shape has no code
			// An error event has an empty choice, for the sake of SDKs.
			return problem, i == 0 && (len(reply.Choices) == 0 || isEventStream(resp))
		}
	}
	if failed {
		return problem, false
	}
	return nil, false
}

func judgeOpenRouter(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	status := resp.StatusCode
	problem, bare := findOpenRouterError(resp, body)
	switch {
	case problem == nil && status < http.StatusBadRequest:
		return v
	case problem == nil:
		problem = new(openRouterError)
	case status < http.StatusBadRequest:
		status = problem.Code
		v = verdictOnCode(status)
	}
	// A gateway's error, or one on another route, does not show that nothing was done.
	retry := transport.RetryIfRepeatable
	if bare && problem.Code == status && completionPath.MatchString(resp.Request.URL.Path) {
		retry = transport.RetryHarmless
	}
	switch status {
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
	case code == http.StatusUnauthorized:
		return accountFailure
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
