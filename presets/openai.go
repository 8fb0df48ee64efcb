package presets

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/holdfast/holdfast/transport"
)

// OpenAI allows 10 min for a call, and waits out an outage for 30 s. A stream has 5 min for
// its first real event, and an hour in all. An abandoned completion may be billed, so a POST
// is repeated only if it was throttled, or OpenAI itself turned it away as overloaded.
// A spent quota counts against its key. An open circuit is probed after a second.
//
// "X-Should-Retry: false" is obeyed, but "true" does not make a repeat safe. An error under
// status 200 is judged by its code, and not repeated. response.created and response.in_progress
// are not real events, except for a background job.
func OpenAI() transport.Config {
	cfg := Default("OpenAI")
	cfg.Timeout.Total, cfg.Timeout.FirstEvent, cfg.Timeout.Stream = 10*time.Minute, 5*time.Minute, time.Hour
	cfg.Breaker.FirstReset = time.Second
	cfg.Rules = transport.Rules{
		NoTraceHeaders: true,
		NoRedirects:    true,
		Repeatable:     func(req *http.Request) bool { return req.Method == http.MethodGet },
		Judge:          judgeOpenAI,
		Inspect: func(resp *http.Response) transport.JudgeFunc {
			// A job that is polled may have failed long ago, and a session's stream may be quiet.
			path := strings.TrimSuffix(resp.Request.URL.Path, "/")
			if resp.Request.Method == http.MethodPost && (strings.HasSuffix(path, "/completions") || strings.HasSuffix(path, "/responses")) {
				return judgeOpenAIOutput
			}
			return nil
		},
	}
	return cfg
}

type openAIError struct{ Type, Code string }

func (e *openAIError) verdict(otherwise transport.Verdict) transport.Verdict {
	switch cmp.Or(e.Code, e.Type) {
	case "insufficient_quota", "credit_balance_exhausted", "organization_spend_limit_exceeded",
		"project_spend_limit_exceeded", "organization_usage_limit_exceeded":
		return transport.Verdict{Outcome: transport.AccountFailure}
	case "rate_limit_exceeded", "slow_down":
		otherwise.Outcome = transport.Throttled
	case "server_is_overloaded", "server_overloaded":
		otherwise.Outcome = transport.Unavailable
	}
	if e.Type == "insufficient_quota" {
		return transport.Verdict{Outcome: transport.AccountFailure}
	}
	return otherwise
}

func judgeOpenAI(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	var reply struct{ Error openAIError }
	_ = json.Unmarshal(body, &reply) // a gateway's page has no code
	switch v = reply.Error.verdict(v); {
	case resp.StatusCode == http.StatusUnauthorized:
		return transport.Verdict{Outcome: transport.AccountFailure}
	case resp.Header.Get("X-Should-Retry") == "false":
		v.Retry = transport.NoRetry
	case resp.StatusCode == http.StatusServiceUnavailable && (v.Outcome == transport.Unavailable || v.Outcome == transport.Throttled):
		v.Retry = transport.RetryHarmless
	}
	return v
}

// judgeOpenAIOutput judges a reply or an event under status 200. Work has begun by then, so
// no error shows a repeat to be free.
func judgeOpenAIOutput(_ *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	mayAnnounce := bytes.Contains(body, []byte(`.created"`)) || bytes.Contains(body, []byte(`.in_progress"`))
	if !mayAnnounce && !mentions(body, "error") && !mentions(body, "keepalive") {
		return v
	}
	var event struct {
		Type, Code string
		Error      *openAIError
		Response   struct {
			Error      *openAIError
			Background bool
		}
	}
	_ = json.Unmarshal(body, &event) // a member of another type is left out
	problem := cmp.Or(event.Error, event.Response.Error)
	switch announces := event.Type == "response.created" || event.Type == "response.in_progress"; {
	case event.Type == "keepalive", announces && !event.Response.Background: // of a background job, the caller needs the id
		return transport.Verdict{Outcome: transport.Neither}
	case problem == nil && event.Type != "error":
		return v
	case problem == nil:
		problem = &openAIError{Code: event.Code}
	}
	if kind := cmp.Or(problem.Type, problem.Code); kind == "" || kind == "server_error" {
		return problem.verdict(transport.Verdict{Outcome: transport.Failure, Retry: transport.RetryIfRepeatable})
	}
	if v = problem.verdict(transport.Verdict{Outcome: transport.Rejected}); v.Outcome == transport.Unavailable || v.Outcome == transport.Throttled {
		v.Retry = transport.RetryIfRepeatable
	}
	return v
}

// CheckOpenAIEnv checks OPENAI_API_KEY as [CheckEnv] does. With OPENAI_BASE_URL set, the key
// may be of any kind.
func CheckOpenAIEnv() error {
	if os.Getenv("OPENAI_BASE_URL") != "" {
		return CheckEnv("OPENAI_API_KEY")
	}
	return CheckEnv("OPENAI_API_KEY", "sk-")
}
