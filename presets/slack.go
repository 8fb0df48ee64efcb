package presets

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/holdfast/holdfast/transport"
)

var slackMethod = regexp.MustCompile(`^/api/[a-z][A-Za-z]*(\.[a-z][A-Za-z0-9]*)+$`)

// Slack allows 90 s for a call, which is time to wait out a rate limit of 30 s or a minute.
// It has the attempts and breaker of [Default], and probes an open circuit after a second.
// It judges the errors that come under status 200. Methods that only read are
// repeated; a post only if it was throttled. A revoked token or a dead webhook shuts out no
// other, and a rate limit holds only the method or the channel that meets it. Traces show a
// method's name, and nothing of a webhook's path.
//
// internal_error, fatal_error and service_unavailable are failures. Errors about one request,
// such as channel_not_found, are not. A download may go on for an hour while it flows, and
// follows redirects.
func Slack() transport.Config {
	cfg := Default("Slack")
	cfg.Timeout.Total, cfg.Retry.Hold, cfg.Timeout.Stream = 90*time.Second, 90*time.Second, time.Hour
	cfg.Breaker.FirstReset = time.Second
	cfg.Rules = transport.Rules{
		NoTraceHeaders: true,
		NoRedirects:    true, // a 307 would take the token in the body elsewhere
		StillFollow:    isSlackDownload,
		Account:        slackAccount,
		Subject:        parameter("channel"),
		Repeatable:     func(req *http.Request) bool { return isSlackRead(req) || isSlackDownload(req) },
		Stream:         func(resp *http.Response) bool { return isSlackDownload(resp.Request) },
		Judge:          judgeSlack,
		Inspect: func(resp *http.Response) transport.JudgeFunc {
			if isSlackAPI(resp.Request) && strings.Contains(resp.Header.Get("Content-Type"), "json") {
				return judgeSlack
			}
			return nil
		},
		MaskPath: func(escaped string) string {
			if slackMethod.MatchString(escaped) {
				return escaped
			}
			return "/REDACTED"
		},
	}
	return cfg
}

func isSlackAPI(req *http.Request) bool { return strings.HasPrefix(req.URL.Path, "/api/") }

// isSlackRead goes by the name of the method, since reads are POSTs too.
func isSlackRead(req *http.Request) bool {
	dir, method := path.Split(req.URL.Path)
	if !strings.HasSuffix(dir, "/api/") {
		return false
	}
	switch verb := path.Ext(method); verb {
	case ".history", ".replies", ".members", ".conversations", ".info", ".identity", ".test", ".search":
		return true
	default:
		return (verb != "" && strings.TrimSuffix(method, verb) == "search") ||
			strings.HasPrefix(verb, ".get") || strings.HasPrefix(verb, ".list") || strings.HasPrefix(verb, ".lookup")
	}
}

func isSlackDownload(req *http.Request) bool { return req.Method == http.MethodGet && !isSlackAPI(req) }

// slackAccount returns the credential that is not in a header: the path of a webhook, or the
// token in a form. The transport keeps only a hash of it.
func slackAccount(req *http.Request) string {
	if !isSlackAPI(req) && req.Method == http.MethodPost {
		return req.URL.Path
	}
	if req.GetBody == nil || !strings.HasPrefix(req.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		return ""
	}
	body, err := req.GetBody()
	if err != nil {
		return ""
	}
	defer body.Close()
	form, _ := io.ReadAll(io.LimitReader(body, 4<<20)) // a form that is cut short may still hold the token
	return formValue(form, "token")
}

func judgeSlack(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	// To parse every good answer would take far longer than to search it.
	if resp.StatusCode < http.StatusBadRequest && (bytes.HasPrefix(body, []byte(`{"ok":true`)) || !bytes.Contains(body, []byte(`"error"`))) {
		return v
	}
	var reply struct {
		OK    bool
		Error string
	}
	_ = json.Unmarshal(body, &reply) // a webhook answers in plain text
	switch reply.Error {
	case "invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired":
		return transport.Verdict{Outcome: transport.AccountFailure}
	case "ratelimited", "rate_limited":
		return transport.Verdict{Outcome: transport.Throttled, Retry: transport.RetryHarmless}
	case "internal_error", "fatal_error": // part of the work may have been done
		return transport.Verdict{Outcome: transport.Failure, Retry: transport.RetryIfRepeatable}
	case "service_unavailable":
		return transport.Verdict{Outcome: transport.Unavailable, Retry: transport.RetryIfRepeatable}
	}
	switch string(bytes.TrimSpace(body)) {
	case "channel_not_found", "channel_is_archived", "posting_to_general_channel_denied":
		return transport.Verdict{Outcome: transport.Rejected} // an older webhook can post to other channels
	}
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized,
		strings.HasPrefix(resp.Request.URL.Path, "/services/") && (status == http.StatusForbidden || status == http.StatusNotFound || status == http.StatusGone):
		return transport.Verdict{Outcome: transport.AccountFailure}
	case status < http.StatusBadRequest && !reply.OK && reply.Error != "":
		return transport.Verdict{Outcome: transport.Rejected}
	default:
		return v
	}
}

// CheckSlackEnv checks SLACK_BOT_TOKEN as [CheckEnv] does. A user's token, or one that
// rotates, is accepted too.
func CheckSlackEnv() error { return CheckEnv("SLACK_BOT_TOKEN", "xoxb-", "xoxp-", "xoxe.") }
