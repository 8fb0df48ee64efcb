package presets_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func TestGitHubAnswers(t *testing.T) {
	const create = "POST /repos/o/r/issues"
	checkAnswers(t, presets.GitHub(), []answerCase{
		{"short limit", create, jsonReply(403, `{}`, "Retry-After", "5"), 2, success},
		{"limit with no time", create, jsonReply(429, `{}`), 1, neither},
		{"forbidden", create, jsonReply(403, `{}`, "X-Ratelimit-Remaining", "10"), 1, success},
		{"dead token", create, jsonReply(401, `{}`), 1, failure},
		{"502 to a merge", "PUT /repos/o/r/pulls/1/merge", jsonReply(502, `{}`), 1, failure},
		{"502 to a read", "GET /user", jsonReply(502, `{}`), 2, success},
		{"last query allowed", "POST /graphql", jsonReply(200, `{"data":{}}`, "X-Ratelimit-Remaining", "0"), 1, success},
		{"limited mutation", "POST /graphql", jsonReply(200, `{"errors":[{"type":"RATE_LIMITED"}]}`, "Retry-After", "1"), 1, neither},
	})
}

func TestGitHubRateLimitsDrawNoFlood(t *testing.T) {
	for name, c := range map[string]struct {
		line, body, remaining string
		status                int
	}{
		"primary":   {"GET /repos/o/%s", `{}`, "0", 403},
		"as 429":    {"GET /repos/o/%s", `{}`, "0", 429},
		"secondary": {"POST /repos/o/%s/issues", `{"documentation_url":"https://docs.github.com/#secondary-rate-limits"}`, "9", 403},
		"GraphQL":   {"POST /graphql?%s", `{"errors":[{"type":"RATE_LIMITED"}]}`, "0", 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reset := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
				limited := holdfasttest.Answer(c.status, c.body, "X-Ratelimit-Remaining", c.remaining, "X-Ratelimit-Reset", reset)
				vendor := holdfasttest.NewVendor(limited.When(func(req *http.Request) bool {
					return req.Header.Get("Authorization") == "" && !strings.HasPrefix(req.URL.Path, "/search/")
				}))
				r := &scripted{Rig: rig.New(t, presets.GitHub(), vendor)}
				for i := range 600 {
					r.call(fmt.Sprintf(c.line, string([]rune{'a' + rune(i/26), 'a' + rune(i%26)}))) // each repository is a route
					time.Sleep(100 * time.Millisecond)
				}
				t.Log(vendor.Requests(), "requests")
				if s := r.Stats(); vendor.Requests() > 25 || s.Successes+s.Failures != 0 || s.State != policy.Closed {
					t.Errorf("%d requests, and %+v", vendor.Requests(), s)
				}
				r.call("GET /search/issues")
				other := request(t, fmt.Sprintf(c.line, "aa"))
				other.Header.Set("Authorization", "Bearer other")
				testkit.Do(r.Client(), other)
				testkit.Equal(t, "successes of another resource and another token", r.Stats().Successes, 2)
			})
		})
	}
}

func TestGitHubAllowancesAreApart(t *testing.T) {
	for resource, line := range map[string]string{
		"dependency_sbom":      "GET /repos/o/r/dependency-graph/sbom",
		"dependency_snapshots": "POST /api/v3/repos/o/r/dependency-graph/snapshots",
		"code_scanning_upload": "POST /repos/o/r/code-scanning/sarifs",
		"source_import":        "PUT /repos/o/r/import",
		"integration_manifest": "POST /app-manifests/c/conversions",
		"one_that_is_new":      "POST /repos/o/r/novelties",
	} {
		for _, c := range [][3]string{{resource, line, "GET /repos/o/import"}, {"core", "GET /repos/o/import", line}} {
			spent, spends, other := c[0], c[1], c[2]
			if spent == "core" && resource == "one_that_is_new" {
				continue // nothing in that request tells it from a core one
			}
			withScript(t, spent+" then "+other, presets.GitHub(), nil, func(t *testing.T, r *scripted) {
				reset := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
				r.play(jsonReply(403, `{}`, "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", reset, "X-Ratelimit-Resource", spent))
				for range 20 {
					r.call(spends)
				}
				r.play(up)
				testkit.Must(t, r.call(other).Err)
			})
		}
	}
}

func TestGitHubGraphQLErrors(t *testing.T) {
	const wrong = `{"message":"Something went wrong while executing your query."}`
	for body, c := range map[string]struct {
		effect   policy.Effect // of a mutation
		outcome  [3]int64
		attempts int // of a query
	}{
		`{"data":null,"errors":[` + wrong + `]}`:                                  {policy.EffectPerhaps, failure, 2},
		`{"errors":[{"type":"SERVICE_UNAVAILABLE"}]}`:                             {policy.EffectPerhaps, failure, 2},
		`{"errors":[{"message":"Field 'x' doesn't exist"}]}`:                      {policy.EffectNo, success, 1},
		`{"data":{"a":null},"errors":[{"type":"NOT_FOUND","path":["a"]}]}`:        {policy.EffectNo, success, 1},
		`{"data":{"a":null},"errors":[{"type":"FORBIDDEN","path":["a","b"]}]}`:    {policy.EffectPerhaps, neither, 1},
		`{"data":{"a":null},"errors":[{"type":"RESOURCE_LIMITS_EXCEEDED"}]}`:      {policy.EffectPerhaps, neither, 1},
		`{"data":{"a":{"id":1},"b":null},"errors":[{"type":"NOT_FOUND"}]}`:        {policy.EffectYes, success, 1},
		`{"errors":[{"type":"NOT_FOUND","message":"No 'secondary rate limit'"}]}`: {policy.EffectNo, success, 1},
		`{"data":{"a":{"errors":[{"type":"INTERNAL"}]}}}`:                         {policy.EffectYes, success, 1},
	} {
		script := []holdfasttest.Behavior{jsonReply(200, body), jsonReply(200, `{"data":{}}`)}
		withScript(t, body, presets.GitHub(), script, func(t *testing.T, r *scripted) {
			ctx, report := policy.ContextWithReport(t.Context())
			testkit.Do(r.Client(), request(t, "POST /graphql").WithContext(ctx))
			r.want(1, c.outcome)
			testkit.Equal(t, "effect", report.Effect(), c.effect)

			r.play(script...)
			testkit.Do(r.Client(), request(t, "POST /graphql").WithContext(transport.ContextWithRepeat(t.Context(), true)))
			testkit.Equal(t, "attempts of a query", len(r.Seen()), c.attempts)
		})
	}
}
