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
