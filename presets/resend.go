package presets

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/transport"
)

// Resend has the numbers of [Default]. Sending mail gets an idempotency key, and
// up to 64 MiB of it is kept for a retry. Other writes take no key, so they are
// not repeated. When the rate limit is reached, all callers pause until it resets.
// A spent daily or monthly quota counts against the circuit.
func Resend() transport.Config {
	cfg := vendor("Resend", judgeResend)
	cfg.Rules.ReplayBytes = 64 << 20
	cfg.Limit.Pause = true
	cfg.Rules.Quota = func(h http.Header) transport.Quota {
		if h.Get("Ratelimit-Remaining") != "0" {
			return transport.Quota{}
		}
		return transport.Quota{Pause: resendReset(h)}
	}
	useKeys(&cfg.Rules, resendHonoursKey)
	return cfg
}

func resendHonoursKey(req *http.Request) bool {
	path := strings.TrimSuffix(req.URL.Path, "/")
	return req.Method == http.MethodPost && (path == "/emails" || path == "/emails/batch")
}

func resendReset(h http.Header) time.Duration { return httpx.Seconds(h.Get("Ratelimit-Reset")) }

func judgeResend(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	var problem struct{ Name string }
	_ = json.Unmarshal(body, &problem) // without a name, the standard verdict stands
	switch status := resp.StatusCode; {
	case status == http.StatusTooManyRequests && (problem.Name == "daily_quota_exceeded" || problem.Name == "monthly_quota_exceeded"):
		return accountFailure
	case status == http.StatusTooManyRequests && v.After == 0:
		v.After = resendReset(resp.Header)
	case status == http.StatusConflict && problem.Name == "concurrent_idempotent_requests":
		v.Retry = transport.RetryIfRepeatable
	}
	return v
}

// CheckResendEnv checks RESEND_API_KEY as [CheckStripeEnv] does its key.
func CheckResendEnv() error {
	return checkEnv(credential{name: "RESEND_API_KEY", prefixes: []string{"re_"}})
}
