package presets

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast/holdfast/transport"
)

// GitHub has the timeout, retries and breaker of [Default], and probes an open circuit after
// a second. A rate limit is a throttle, whether it comes as 429, 403 or a GraphQL error, and
// concerns one token's allowance for one resource. Only GET and HEAD are safe to repeat: a
// second merge or commit fails though the first took effect. A download may go on for an hour
// while it flows.
//
// The wait after a rate limit is Retry-After, or else the reset, or else a minute.
func GitHub() transport.Config {
	cfg := Default("GitHub")
	cfg.Timeout.Stream = time.Hour
	cfg.Breaker.FirstReset = time.Second
	cfg.Rules = transport.Rules{
		NoTraceHeaders: true,
		Account:        gitHubResource,
		Repeatable:     func(req *http.Request) bool { return req.Method == http.MethodGet || req.Method == http.MethodHead },
		Stream: func(resp *http.Response) bool {
			return resp.Request.Method == http.MethodGet && !strings.Contains(resp.Header.Get("Content-Type"), "json")
		},
		Judge: judgeGitHub,
		Inspect: func(resp *http.Response) transport.JudgeFunc {
			if gitHubResource(resp.Request) == "graphql" {
				return judgeGitHubGraphQL
			}
			return nil
		},
	}
	return cfg
}

// gitHubResource names the allowance that req draws on. That of most requests has no name.
func gitHubResource(req *http.Request) string {
	switch path := strings.TrimPrefix(req.URL.Path, "/api/v3"); { // as on an Enterprise Server
	case path == "/graphql", path == "/api/graphql":
		return "graphql"
	case path == "/search/code":
		return "code_search"
	case strings.HasPrefix(path, "/search/"):
		return "search"
	case path == "/rate_limit": // it is free, so its success says nothing of the others
		return "rate_limit"
	case strings.HasPrefix(path, "/scim/"):
		return "scim"
	case strings.HasSuffix(path, "/audit-log"):
		return "audit_log"
	default:
		return ""
	}
}

func judgeGitHub(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	var problem struct {
		Message string
		Docs    string `json:"documentation_url"`
	}
	_ = json.Unmarshal(body, &problem) // the headers may still tell
	limited := v.Outcome == transport.Throttled || resp.Header.Get("X-Ratelimit-Remaining") == "0" ||
		strings.HasSuffix(problem.Docs, "secondary-rate-limits") || strings.HasSuffix(problem.Docs, "#abuse-rate-limits") ||
		strings.Contains(problem.Message, "secondary rate limit")
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized:
		return transport.Verdict{Outcome: transport.AccountFailure}
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && limited:
		return gitHubThrottle(resp.Header, transport.RetryHarmless)
	default:
		return v
	}
}

func judgeGitHubGraphQL(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	if !mentions(body, "errors") {
		return v
	}
	var reply struct {
		Errors []struct{ Type, Message string }
	}
	_ = json.Unmarshal(body, &reply) // any other body has no errors
	for _, problem := range reply.Errors {
		if strings.HasPrefix(problem.Type, "RATE_LIMIT") || strings.Contains(problem.Message, "secondary rate limit") {
			return gitHubThrottle(resp.Header, transport.RetryIfRepeatable) // part of a mutation may be done
		}
	}
	return v
}

// gitHubThrottle waits as GitHub asks: for Retry-After, else for the reset, else a minute.
func gitHubThrottle(h http.Header, retry transport.Retrying) transport.Verdict {
	wait := time.Minute
	if h.Get("X-Ratelimit-Remaining") == "0" && h.Get("X-Ratelimit-Reset") != "" {
		wait = max(transport.HeaderWait(h, "X-Ratelimit-Reset"), time.Second)
	}
	wait = cmp.Or(transport.HeaderWait(h, "Retry-After"), wait)
	return transport.Verdict{Outcome: transport.Throttled, Retry: retry, After: wait, AllRoutes: true}
}

// CheckGitHubEnv checks GITHUB_TOKEN as [CheckEnv] does. Older tokens have no prefix, so it
// asks for none.
func CheckGitHubEnv() error { return CheckEnv("GITHUB_TOKEN") }
