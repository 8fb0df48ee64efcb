package presets

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/transport"
)

// Resend has the timeout, retries and breaker of [Default]. Sending mail gets an idempotency
// key, and up to 64 MiB of it is kept for a retry. Other writes take no key, so they are not
// repeated. When the rate limit is reached, all callers pause until it resets. A dead key, or
// a spent daily or monthly quota, counts against the circuit.
//
// A 409 is retried only for concurrent_idempotent_requests. A 401 restricted_api_key, for a
// send-only key that tried to read, is no failure.
func Resend() transport.Config {
	cfg := vendor("Resend", judgeResend)
	cfg.Rules.ReplayBytes = 64 << 20
	cfg.Limit.Pause = true
	cfg.Rules.Quota = func(h http.Header) transport.Quota {
		if remaining, err := strconv.Atoi(h.Get("Ratelimit-Remaining")); err != nil || remaining != 0 {
			return transport.Quota{Remaining: remaining}
		}
		return transport.Quota{Pause: resendReset(h)}
	}
	useKeys(&cfg.Rules, resendKeyLifetime)
	return cfg
}

func resendKeyLifetime(req *http.Request) time.Duration {
	if path := strings.TrimSuffix(req.URL.Path, "/"); req.Method == http.MethodPost && (path == "/emails" || path == "/emails/batch") {
		return 24 * time.Hour
	}
	return 0
}

func resendReset(h http.Header) time.Duration { return transport.HeaderWait(h, "Ratelimit-Reset") }

func judgeResend(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	var problem struct{ Name string }
	_ = json.Unmarshal(body, &problem) // without a name, the standard verdict stands
	switch status, name := resp.StatusCode, problem.Name; {
	case status == http.StatusTooManyRequests && (name == "daily_quota_exceeded" || name == "monthly_quota_exceeded"),
		status == http.StatusForbidden && name == "invalid_api_key":
		return accountFailure
	case status == http.StatusUnauthorized && name == "restricted_api_key": // a good key that may only send
		return rejected
	case status == http.StatusTooManyRequests && v.After == 0:
		v.After = resendReset(resp.Header)
	case status == http.StatusConflict && name == "concurrent_idempotent_requests":
		v.Retry = transport.RetryIfRepeatable
	}
	return v
}

// CheckResendEnv checks RESEND_API_KEY as [CheckEnv] does.
func CheckResendEnv() error {
	return CheckEnv("RESEND_API_KEY", "re_")
}
