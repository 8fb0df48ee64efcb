package presets

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/transport"
)

// gitHubAllowances lists the requests that do not draw on the core allowance, under the names
// that X-RateLimit-Resource gives. The first row that matches applies.
var gitHubAllowances = []struct {
	name, method string // no method is any
	path         *regexp.Regexp
}{
	{"graphql", "", gitHubGraphQL},
	{"code_search", "", regexp.MustCompile(`^/search/code$`)},
	{"search", "", regexp.MustCompile(`^/search/`)},
	{"scim", "", regexp.MustCompile(`^/scim/`)},
	{"audit_log", "", regexp.MustCompile(`^/(orgs|enterprises)/[^/]+/audit-log$`)},
	{"integration_manifest", "POST", regexp.MustCompile(`^/app-manifests/[^/]+/conversions$`)},
	{"source_import", "PUT", regexp.MustCompile(`^/repos/[^/]+/[^/]+/import$`)},
	{"code_scanning_upload", "POST", regexp.MustCompile(`^/repos/[^/]+/[^/]+/code-scanning/sarifs$`)},
	{"dependency_snapshots", "POST", regexp.MustCompile(`^/repos/[^/]+/[^/]+/dependency-graph/snapshots$`)},
	{"dependency_sbom", "", regexp.MustCompile(`^/repos/[^/]+/[^/]+/dependency-graph/sbom(/generate-report)?$`)},
	{"rate_limit", "", regexp.MustCompile(`^/rate_limit$`)}, // it is free, so its success says nothing of the others
}

var (
	gitHubGraphQL = regexp.MustCompile(`^(/api)?/graphql$`)
	graphQLName   = regexp.MustCompile(`^(?:\s|\\[nrt])*(?:query|mutation) +(\w+)`)
)

// The types of GraphQL errors.
var (
	gitHubFaults   = []string{"INTERNAL", "SERVICE_UNAVAILABLE"}
	gitHubRefusals = []string{"NOT_FOUND", "FORBIDDEN", "INSUFFICIENT_SCOPES", "UNPROCESSABLE", "MAX_NODE_LIMIT_EXCEEDED"}
)

// GitHub has the timeout, retries and breaker of [Default], and probes an open circuit after
// a second. A rate limit is a throttle, whether it comes as 429, 403 or a GraphQL error, and
// concerns one token's allowance for one resource. Only GET and HEAD are safe to repeat: a
// second merge or commit fails though the first took effect. A download may go on for an hour
// while it flows.
//
// The wait after a rate limit is Retry-After, or else the reset, or else a minute. A GraphQL
// answer with errors and no data is no success: it is a failure if GitHub says that the fault is
// its own, and is then retried if the caller has marked the query as safe to repeat.
func GitHub() transport.Config {
	cfg := Default("GitHub")
	cfg.Timeout.Stream = time.Hour
	cfg.Breaker.FirstReset = time.Second
	cfg.Rules = transport.Rules{
		NoTraceHeaders: true,
		Account:        gitHubResource,
		Subject:        gitHubOperation,
		MayBeSlow:      func(req *http.Request) bool { return isPostTo(req, gitHubGraphQL) },
		Repeatable:     func(req *http.Request) bool { return req.Method == http.MethodGet || req.Method == http.MethodHead },
		Stream: func(resp *http.Response) bool {
			kind := resp.Header.Get("Content-Type")
			return resp.Request.Method == http.MethodGet && (!strings.Contains(kind, "json") || strings.Contains(kind, ".raw"))
		},
		Judge: judgeGitHub,
		Inspect: func(resp *http.Response) transport.JudgeFunc {
			if gitHubGraphQL.MatchString(resp.Request.URL.Path) {
				return judgeGitHubGraphQL
			}
			return nil
		},
	}
	return cfg
}

// gitHubResource names the allowance that req draws on. That of most requests has no name.
func gitHubResource(req *http.Request) string {
	path := strings.TrimPrefix(req.URL.Path, "/api/v3") // as on an Enterprise Server
	for _, allowance := range gitHubAllowances {
		if (allowance.method == "" || allowance.method == req.Method) && allowance.path.MatchString(path) {
			return allowance.name
		}
	}
	return ""
}

// gitHubOperation returns the name of a GraphQL operation, or the text of one that has none.
func gitHubOperation(req *http.Request, body []byte) string {
	if !isPostTo(req, gitHubGraphQL) {
		return ""
	}
	query := member(body, "query")
	if named := graphQLName.FindSubmatch(query); named != nil {
		query = named[1]
	}
	return cmp.Or(string(member(body, "operationName")), string(query))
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
		return gitHubThrottle(resp, transport.RetryHarmless)
	default:
		return v
	}
}

func judgeGitHubGraphQL(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	if !mentions(body, "errors") {
		return v
	}
	var reply struct {
		Data   json.RawMessage
		Errors []struct {
			Type, Message string
			Path          []any
		}
	}
	_ = json.Unmarshal(body, &reply) // any other body has no errors
	fault, refused := false, true
	for _, problem := range reply.Errors {
		mayQuote := slices.Contains(gitHubRefusals, problem.Type) // what the query asked for
		if strings.HasPrefix(problem.Type, "RATE_LIMIT") || (!mayQuote && strings.Contains(problem.Message, "secondary rate limit")) {
			return gitHubThrottle(resp, transport.RetryIfRepeatable) // part of a mutation may be done
		}
		fault = fault || slices.Contains(gitHubFaults, problem.Type) || strings.HasPrefix(problem.Message, "Something went wrong")
		// An error further down the path can come after a mutation has been carried out.
		refused = refused && slices.Contains(gitHubRefusals, problem.Type) && len(problem.Path) <= 1
	}
	switch {
	case len(reply.Errors) == 0, hasGraphQLData(reply.Data):
		return v
	case fault:
		return transport.Verdict{Outcome: transport.Failure, Retry: transport.RetryIfRepeatable}
	case refused, reply.Data == nil: // GraphQL leaves data out if it ran nothing
		return transport.Verdict{Outcome: transport.Rejected}
	default:
		return transport.Verdict{Outcome: transport.Neither} // Rejected would say that nothing was done
	}
}

func hasGraphQLData(data json.RawMessage) bool {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(data, &fields) // null has no fields
	for _, value := range fields {
		if string(value) != "null" {
			return true
		}
	}
	return false
}

// gitHubThrottle waits as GitHub asks: for Retry-After, else for the reset, else a minute.
func gitHubThrottle(resp *http.Response, retry transport.Retrying) transport.Verdict {
	h, wait := resp.Header, time.Minute
	if h.Get("X-Ratelimit-Remaining") == "0" && h.Get("X-Ratelimit-Reset") != "" {
		wait = max(transport.HeaderWait(h, "X-Ratelimit-Reset"), time.Second)
	}
	wait = cmp.Or(transport.HeaderWait(h, "Retry-After"), wait)
	// An allowance that the table lacks must not stop the calls that draw on the core one.
	named := h.Get("X-Ratelimit-Resource")
	known := named == "" || named == cmp.Or(gitHubResource(resp.Request), "core")
	return transport.Verdict{Outcome: transport.Throttled, Retry: retry, After: wait, AllRoutes: known}
}

// CheckGitHubEnv checks GITHUB_TOKEN as [CheckEnv] does. Older tokens have no prefix, so it
// asks for none.
func CheckGitHubEnv() error { return CheckEnv("GITHUB_TOKEN") }
