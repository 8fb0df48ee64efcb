package presets

import (
	"bytes"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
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
	return parameter("token")(req, form)
}

// slackErrors says what Slack's errors mean. Any other under status 200 is about its one request.
var slackErrors = map[string]transport.Verdict{
	"invalid_auth":     {Outcome: transport.AccountFailure},
	"not_authed":       {Outcome: transport.AccountFailure},
	"account_inactive": {Outcome: transport.AccountFailure},
	"token_revoked":    {Outcome: transport.AccountFailure},
	"token_expired":    {Outcome: transport.AccountFailure},

	"ratelimited":  {Outcome: transport.Throttled, Retry: transport.RetryHarmless},
	"rate_limited": {Outcome: transport.Throttled, Retry: transport.RetryHarmless},

	// Part of the work may have been done.
	"internal_error":      {Outcome: transport.Failure, Retry: transport.RetryIfRepeatable},
	"fatal_error":         {Outcome: transport.Failure, Retry: transport.RetryIfRepeatable},
	"service_unavailable": {Outcome: transport.Unavailable, Retry: transport.RetryIfRepeatable},
}

// slackChannelErrors are the answers of an older webhook, which can still post to other channels.
var slackChannelErrors = []string{"channel_not_found", "channel_is_archived", "posting_to_general_channel_denied"}

func judgeSlack(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	status := resp.StatusCode
	if status < http.StatusBadRequest && (bytes.HasPrefix(body, []byte(`{"ok":true`)) || !mentions(body, "error")) {
		return v
	}
	code := string(member(body, "error"))
	if known, ok := slackErrors[code]; ok {
		return known
	}
	switch isHook := strings.HasPrefix(resp.Request.URL.Path, "/services/"); {
	case status < http.StatusBadRequest && code != "", slices.Contains(slackChannelErrors, string(bytes.TrimSpace(body))):
		return transport.Verdict{Outcome: transport.Rejected}
	case status == http.StatusUnauthorized, isHook && (status == http.StatusForbidden || status == http.StatusNotFound || status == http.StatusGone):
		return transport.Verdict{Outcome: transport.AccountFailure}
	default:
		return v
	}
}

// CheckSlackEnv checks SLACK_BOT_TOKEN as [CheckEnv] does. A user's token, or one that
// rotates, is accepted too.
func CheckSlackEnv() error { return CheckEnv("SLACK_BOT_TOKEN", "xoxb-", "xoxp-", "xoxe.") }
