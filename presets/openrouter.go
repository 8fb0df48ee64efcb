package presets

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/errscan"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/transport"
)

// OpenRouter allows 60 s for a call, or 10 min for a stream that is never silent
// for 60 s. The circuit stays open for 2 min. An abandoned completion is billed,
// so one is repeated only after an explicit 429, 502 or 503, or a 402 that asks it
// to wait for calls in flight, and only with 30 s left. An error under status 200
// counts as a failure, and reaches the caller unchanged.
//
// A 502 or 503 concerns one model. If you use several, give each a circuit with
// policy.ContextWithCircuit.
func OpenRouter() transport.Config {
	cfg := vendor("OpenRouter", judgeOpenRouter)
	allow(&cfg, time.Minute)
	cfg.Timeout.Stream = 10 * time.Minute // keep-alive comments defeat the idle timeout
	cfg.Retry.MinTime = 30 * time.Second
	cfg.Breaker.Reset = 2 * time.Minute
	cfg.Rules.Repeatable = isRead
	cfg.Rules.Scan = func(resp *http.Response) transport.Scanner {
		if httpx.IsStream(resp) {
			return new(errscan.Events)
		}
		return new(errscan.JSON)
	}
	return cfg
}

func judgeOpenRouter(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	switch resp.StatusCode {
	case http.StatusPaymentRequired:
		if v.After == 0 || !creditIsOnlyHeld(body) {
			return accountFailure
		}
		v.Outcome, v.Retry = transport.Neither, transport.RetryHarmless
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		v.Retry = transport.RetryHarmless // no output was produced
	}
	return v
}

// creditIsOnlyHeld reports whether a 402 means that calls in flight have reserved
// the credit, which comes back as they end.
func creditIsOnlyHeld(body []byte) bool {
	var problem struct {
		Error struct {
			Metadata struct {
				LimitSource string `json:"limit_source"`
			}
		}
	}
	_ = json.Unmarshal(body, &problem) // without a source, the credit is gone
	return problem.Error.Metadata.LimitSource == "openrouter_in_flight_budget"
}

// CheckOpenRouterEnv checks OPENROUTER_API_KEY as [CheckStripeEnv] does its key.
func CheckOpenRouterEnv() error {
	return checkEnv(credential{name: "OPENROUTER_API_KEY", prefixes: []string{"sk-or-"}})
}
