package presets_test

import (
	"errors"
	"net/http"
	"net/url"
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

func slackError(code string) holdfasttest.Behavior {
	return jsonReply(200, `{"ok":false,"error":"`+code+`"}`)
}

func TestSlackAnswers(t *testing.T) {
	const post = "POST /api/chat.postMessage"
	checkAnswers(t, presets.Slack(), []answerCase{
		{"429", post, jsonReply(429, ``, "Retry-After", "1"), 2, success},
		{"ratelimited", post, slackError("ratelimited"), 2, success},
		{"wrong channel", post, slackError("channel_not_found"), 1, success},
		{"revoked", post, slackError("token_revoked"), 1, failure},
		{"error in a post", post, slackError("internal_error"), 1, failure},
		{"error in a read", "POST /api/conversations.history", slackError("internal_error"), 2, success},
		{"error in a write by GET", "GET /api/conversations.create", slackError("fatal_error"), 1, failure},
		{"503 to a webhook", "POST /services/T/B/x", jsonReply(503, ``), 1, failure},
		{"dead webhook", "POST /services/T/B/x", jsonReply(404, `no_service`), 1, failure},
		{"a webhook's wrong channel", "POST /services/T/B/x", jsonReply(404, `channel_not_found`), 1, success},
	})
}

func TestSlackShutsOutOnlyWhatFails(t *testing.T) {
	type call struct{ path, token string }
	post := call{"/api/chat.postMessage", "xoxb-hidden"}
	for name, c := range map[string]struct {
		bad, good call
		answer    holdfasttest.Behavior
	}{
		"revoked token": {post, call{post.path, "xoxb-other"}, slackError("token_revoked")},
		"limit":         {post, call{"/api/users.list", post.token}, jsonReply(429, ``, "Retry-After", "60")},
		"short limit":   {post, call{post.path, "xoxb-other"}, jsonReply(429, ``, "Retry-After", "5")},
		"dead webhook":  {call{path: "/services/T1/B1/hidden1"}, call{path: "/services/T1/B1/other1"}, jsonReply(404, `no_service`)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, presets.Slack(), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
					if req.URL.Path == c.bad.path && string(body) == "token="+c.bad.token {
						return c.answer(req, body)
					}
					return holdfasttest.Healthy(req, body)
				}))
				send := func(c call) error {
					resp, err := r.Client().PostForm(origin+c.path, url.Values{"token": {c.token}})
					if err != nil {
						return errors.Unwrap(err) // without the URL that http.Client adds
					}
					return resp.Body.Close()
				}
				errs := make(chan error, 30)
				for range cap(errs) {
					go func() { errs <- send(c.bad) }()
					synctest.Wait()
				}
				if n := r.Requests(); n > 5 {
					t.Errorf("%d of 30 failing calls were sent", n)
				}
				began := time.Now()
				if err := send(c.good); err != nil || time.Since(began) > 0 {
					t.Errorf("another call got %v after %v", err, time.Since(began))
				}
				var all error
				for range cap(errs) {
					all = errors.Join(all, <-errs)
				}
				if told := all.Error() + r.Log.String(); !policy.NotSent(all) || strings.Contains(told, "hidden") {
					t.Errorf("want refusals that hold no secret, got %s", told)
				}
			})
		})
	}
}

func TestSlackTracesShowOnlyMethods(t *testing.T) {
	mask := presets.Slack().Rules.MaskPath
	testkit.Equal(t, "a method", mask("/api/chat.postMessage"), "/api/chat.postMessage")
	for _, path := range []string{"/services/T1/B1/secret", "/commands/T1/1/secret", "/api/xoxb-secret.a"} {
		testkit.Equal(t, path, mask(path), "/REDACTED")
	}
}

func TestSlackRepeatsOnlyMethodsThatRead(t *testing.T) {
	repeatable := presets.Slack().Rules.Repeatable
	for path, want := range map[string]bool{
		"/api/conversations.history": true, "/api/users.lookupByEmail": true, "/api/admin.users.list": true,
		"/api/chat.getPermalink": true, "/api/search.messages": true, "/proxy/api/auth.test": true,
		"/api/chat.postMessage": false, "/api/lists.create": false, "/api/search": false, "/api/search.index.delete": false,
		"/api/users.info/delete": false, "/services/T/B/x.info": false, "/api/history": false,
	} {
		if got := repeatable(testkit.Request(t.Context(), t, http.MethodPost, "https://slack.test"+path, nil)); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
