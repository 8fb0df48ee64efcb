package presets

import (
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// Default suits any HTTP API: 30 s for a call, and a circuit for each host. A call waits
// out an outage for as long as its time allows, and otherwise makes up to 4 attempts. A
// circuit opens for a minute when half of at least 5 recent calls have failed, or an
// outage outlasts those 30 s.
func Default(name string) transport.Config {
	return transport.Config{Policy: policy.Policy{
		Name:    name,
		Timeout: policy.Timeout{Total: 30 * time.Second},
		Retry:   policy.Retry{Attempts: 16, Hold: 30 * time.Second},
		Breaker: policy.Breaker{FailureRate: 0.5, MinCalls: 5, Reset: time.Minute, Probes: 1},
	}}
}

// vendor is what the API vendors share. own may be nil.
func vendor(name string, own transport.JudgeFunc) transport.Config {
	cfg := Default(name)
	cfg.Rules = transport.Rules{
		OneCircuit:     true,
		NoTraceHeaders: true,
		NoRedirects:    true,
		MaskPath:       redact.Path,
		Judge: func(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
			if resp.StatusCode == http.StatusUnauthorized {
				v.Outcome = transport.Failure // a revoked key must not look healthy
			}
			if own == nil {
				return v
			}
			return own(resp, body, v)
		},
	}
	return cfg
}

// allow sets the total timeout, and has calls wait out an outage for that long.
func allow(cfg *transport.Config, total time.Duration) {
	cfg.Timeout.Total, cfg.Retry.Hold = total, total
}

// reserve starts no paid attempt with less than minTime left, or less than the same share of a
// total timeout that has been shortened.
func reserve(cfg *transport.Config, minTime time.Duration) {
	cfg.Retry.MinTime, cfg.Retry.MinTimeShare = minTime, float64(minTime)/float64(cfg.Timeout.Total)
}

// The verdicts that no retry can change.
var (
	accountFailure = transport.Verdict{Outcome: transport.AccountFailure}
	rejected       = transport.Verdict{Outcome: transport.Rejected}
)

// isRead reports whether req only fetches something.
func isRead(req *http.Request) bool { return httpx.IsRead(req.Method) }

func isReadOrDelete(req *http.Request) bool { return isRead(req) || req.Method == http.MethodDelete }

// useKeys sets the rules of a vendor that honours an idempotency key on some requests only:
// those for which lifetime is not zero. On any other write, a key makes no repeat safe.
func useKeys(rules *transport.Rules, lifetime func(*http.Request) time.Duration) {
	honoured := func(req *http.Request) bool { return lifetime(req) > 0 }
	rules.NeedsKey, rules.KeyLifetime = honoured, lifetime
	rules.Repeatable = func(req *http.Request) bool {
		if honoured(req) {
			return httpx.HeaderValue(req.Header, httpx.KeyHeader) != ""
		}
		return isReadOrDelete(req)
	}
}
