package presets

import (
	"net/http"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// Stripe allows 80 s for a call and has no breaker, so that no payment is
// refused for the failures of others. Each write keeps or gets an idempotency
// key, the same on every attempt. Retries follow Stripe-Should-Retry, and cover
// a JSON body that breaks off.
//
// An answer that Stripe replays from its store is final, and no sign of an outage. Each connected
// account is throttled by itself.
//
// A 409 is retried too. A POST under /oauth/ is repeated only after a 429, or if it never left,
// because using an authorisation code twice revokes the connection.
func Stripe() transport.Config {
	cfg := vendor("Stripe", judgeStripe)
	allow(&cfg, 80*time.Second)
	cfg.Retry.Attempts = 24 // enough for a payment that is alone to try until its time is up
	cfg.Breaker = policy.Breaker{}
	cfg.Rules.Account = func(req *http.Request) string {
		return req.Header.Get("Stripe-Account") + req.Header.Get("Stripe-Context")
	}
	useKeys(&cfg.Rules, stripeKeyLifetime)
	cfg.Rules.Inspect = readWholeJSON
	return cfg
}

func stripeKeyLifetime(req *http.Request) time.Duration {
	const day = 24 * time.Hour
	post := req.Method == http.MethodPost
	switch path := req.URL.Path; {
	case strings.HasPrefix(path, "/oauth/"):
		return 0 // to use an authorisation code twice revokes the connection
	case strings.HasPrefix(path, "/v2/") && (post || req.Method == http.MethodDelete):
		return 30 * day
	case post:
		return day
	default:
		return 0
	}
}

func judgeStripe(resp *http.Response, _ []byte, v transport.Verdict) transport.Verdict {
	replayed := strings.EqualFold(resp.Header.Get("Idempotent-Replayed"), "true")
	switch advice := resp.Header.Get("Stripe-Should-Retry"); {
	case replayed && resp.StatusCode >= http.StatusInternalServerError:
		return transport.Verdict{Outcome: transport.Neither} // not Rejected: the payment may have been made
	case replayed, strings.EqualFold(advice, "false"):
		v.Retry = transport.NoRetry
	case strings.EqualFold(advice, "true"), resp.StatusCode == http.StatusConflict:
		v.Retry = max(v.Retry, transport.RetryIfRepeatable)
	}
	return v
}

// CheckStripeEnv checks STRIPE_SECRET_KEY at start-up, with no network call. Its
// error names a variable that is missing, blank, padded with whitespace or of the
// wrong kind, and never shows the value.
func CheckStripeEnv() error {
	return checkEnv(credential{
		name:     "STRIPE_SECRET_KEY",
		prefixes: []string{"sk_", "rk_"},
		marks:    []string{"_test_", "_live_"}, // Stripe adds kinds of key, such as a sandbox's rkcs_test_
		mistakes: []mistake{{prefix: "pk_", kind: "a publishable key"}, {prefix: "whsec_", kind: "a webhook signing secret"}},
	})
}

// readWholeJSON has a JSON body read within its attempt, so that one which breaks off is retried.
func readWholeJSON(resp *http.Response) transport.JudgeFunc {
	if !httpx.HasMediaType(resp.Header, "application/json") {
		return nil
	}
	return func(_ *http.Response, _ []byte, v transport.Verdict) transport.Verdict { return v }
}
