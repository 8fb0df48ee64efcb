package presets

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/transport"
)

// Resend has the numbers of [Default]. Sending mail gets an idempotency key, and
// up to 64 MiB of it is kept for a retry. Other writes take no key, so they are
// not repeated. A spent daily or monthly quota counts against the circuit.
func Resend() transport.Config {
	cfg := vendor("Resend", judgeResend)
	cfg.Rules.ReplayBytes = 64 << 20
	cfg.Rules.NeedsKey = resendHonoursKey
	cfg.Rules.Repeatable = func(req *http.Request) bool {
		if resendHonoursKey(req) {
			return httpx.HeaderValue(req.Header, "Idempotency-Key") != ""
		}
		return isRead(req) || req.Method == http.MethodDelete
	}
	return cfg
}

func resendHonoursKey(req *http.Request) bool {
	path := strings.TrimSuffix(req.URL.Path, "/")
	return req.Method == http.MethodPost && (path == "/emails" || path == "/emails/batch")
}

func judgeResend(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	var problem struct{ Name string }
	_ = json.Unmarshal(body, &problem) // without a name, the standard verdict stands
	switch status := resp.StatusCode; {
	case status == http.StatusTooManyRequests && (problem.Name == "daily_quota_exceeded" || problem.Name == "monthly_quota_exceeded"):
		return accountFailure
	case status == http.StatusTooManyRequests && v.After == 0:
		v.After = httpx.Seconds(resp.Header.Get("Ratelimit-Reset"))
	case status == http.StatusConflict && problem.Name == "concurrent_idempotent_requests":
		v.Retry = transport.RetryIfRepeatable
	}
	return v
}

// CheckResendEnv checks RESEND_API_KEY as [CheckStripeEnv] does its key.
func CheckResendEnv() error {
	return checkEnv(credential{name: "RESEND_API_KEY", prefixes: []string{"re_"}})
}
