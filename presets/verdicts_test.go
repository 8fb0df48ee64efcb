package presets_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A verdict is what follows when a vendor meets every attempt with the same reply.
type verdict struct {
	request  string
	reply    holdfasttest.Behavior
	requests int
	outcome  [3]int64
}

func checkVerdicts(t *testing.T, cfg transport.Config, verdicts []verdict) {
	for i, v := range verdicts {
		withScript(t, fmt.Sprint("row ", i+1, " ", v.request), rig.NoHold(cfg), []holdfasttest.Behavior{v.reply}, func(t *testing.T, r *scripted) {
			r.call(v.request)
			r.want(v.requests, v.outcome)
			for _, seen := range r.Seen() {
				if seen.Payload != r.Seen()[0].Payload {
					t.Errorf("a retry sent %q, the first attempt %q", seen.Payload, r.Seen()[0].Payload)
				}
			}
		})
	}
}

func TestDefaultVerdicts(t *testing.T) {
	checkVerdicts(t, plain(), []verdict{
		{"GET /a", holdfasttest.Status(200), 1, success},
		{"GET /a", holdfasttest.Status(401), 1, success},
		{"GET /a", holdfasttest.Status(501), 1, success},
		{"GET /a", holdfasttest.Status(408), 4, failure},
		{"GET /a", resets, 4, failure},
		{"PUT /a", holdfasttest.Status(500), 4, failure},
		{"DELETE /a", holdfasttest.Status(503), 4, failure},
		{"POST /a", holdfasttest.Status(503), 1, failure},
		{"POST /a", resets, 1, failure},
		{"POST /a key", holdfasttest.Status(503), 4, failure},
		{"POST /a", holdfasttest.Status(429), 4, neither},
		{"POST /a", unreachable, 4, failure},
	})
}

func TestVerdictsOfEveryVendor(t *testing.T) {
	for _, preset := range apiVendors {
		checkVerdicts(t, preset(), []verdict{
			{"GET /a", holdfasttest.Status(401), 1, failure},
			{"GET /a", holdfasttest.Status(404), 1, success},
			{"GET /a", holdfasttest.Status(501), 1, success},
			{"GET /a", holdfasttest.Status(503), 4, failure},
			{"POST /a", holdfasttest.Status(400), 1, success},
			{"GET /completions", holdfasttest.Answer(429, `{"error":{"code":429}}`), 4, neither},
			{"POST /completions", holdfasttest.Answer(429, `{"error":{"code":429}}`), 4, neither},
			{"POST /a", unreachable, 4, failure},
		})
	}
}

func TestTwilioVerdicts(t *testing.T) {
	for _, cfg := range []transport.Config{presets.Twilio(), presets.TwilioAlerts()} {
		checkVerdicts(t, cfg, []verdict{
			{"POST /Messages.json", holdfasttest.Status(500), 1, failure},
			{"POST /Messages.json", resets, 1, failure},
			{"POST /Messages.json key", holdfasttest.Status(503), 1, failure},
			{"POST /Messages.json key", resets, 1, failure},
			{"GET /Messages.json", resets, 4, failure},
			{"POST /Messages.json", holdfasttest.Answer(429, `{"code":20429}`), 4, neither},
			{"POST /v2/Services/VA1/Verifications", holdfasttest.Answer(429, `{"code":60203}`), 1, success},
			{"POST /v2/Services/VA1/VerificationCheck", holdfasttest.Answer(429, `{"code":60202}`), 1, success},
			{"GET /Calls.json", holdfasttest.Answer(401, `{"code":70051}`), 1, success},
			{"DELETE /Messages/SM1.json", holdfasttest.Status(500), 4, failure},
		})
	}
}

func TestStripeVerdicts(t *testing.T) {
	const advice = "Stripe-Should-Retry"
	checkVerdicts(t, presets.Stripe(), []verdict{
		{"POST /v1/charges", holdfasttest.Status(500), 4, failure},
		{"POST /v1/charges", resets, 4, failure},
		{"POST /v1/charges", holdfasttest.Status(409), 4, success},
		{"POST /v1/charges", holdfasttest.Status(402), 1, success},
		{"POST /v1/charges", holdfasttest.Status(400, advice, "true"), 4, success},
		{"POST /v1/charges", holdfasttest.Status(409, advice, "false"), 1, success},
		{"POST /v1/charges", holdfasttest.Status(429, advice, "false"), 1, neither},
		{"POST /v1/charges", holdfasttest.Status(500, advice, "false"), 1, failure},
		{"POST /v1/charges", holdfasttest.Status(500, "Idempotent-Replayed", "true"), 1, neither},
		{"POST /v1/charges", holdfasttest.Status(409, "Idempotent-Replayed", "true"), 1, success},
		{"POST /v1/charges", cutJSON, 4, failure},
		{"DELETE /v1/customers/1", holdfasttest.Status(500), 4, failure},
		{"POST /oauth/token key", holdfasttest.Status(500, advice, "true"), 1, failure},
		{"POST /oauth/token", resets, 1, failure},
		{"POST /oauth/token", cutJSON, 1, failure},
	})
}

func TestResendVerdicts(t *testing.T) {
	named := func(code int, name string) holdfasttest.Behavior {
		return holdfasttest.Answer(code, `{"name":"`+name+`"}`)
	}
	checkVerdicts(t, presets.Resend(), []verdict{
		{"POST /emails", holdfasttest.Status(500), 4, failure},
		{"POST /emails/batch", resets, 4, failure},
		{"POST /emails/1/cancel key", holdfasttest.Status(500), 1, failure},
		{"POST /broadcasts/1/send key", resets, 1, failure},
		{"PATCH /emails key", holdfasttest.Status(500), 1, failure},
		{"POST /emails", named(429, "rate_limit_exceeded"), 4, neither},
		{"POST /emails", named(429, "daily_quota_exceeded"), 1, failure},
		{"POST /emails", named(429, "monthly_quota_exceeded"), 1, failure},
		{"POST /emails", named(409, "concurrent_idempotent_requests"), 4, success},
		{"GET /domains", named(401, "restricted_api_key"), 1, success},
		{"POST /emails", named(403, "invalid_api_key"), 1, failure},
		{"POST /emails", named(403, "validation_error"), 1, success},
		{"POST /emails", named(409, "invalid_idempotent_request"), 1, success},
	})
}

func TestOpenRouterVerdicts(t *testing.T) {
	const chat = "POST /api/v1/chat/completions"
	limited := func(source string, header ...string) holdfasttest.Behavior {
		return holdfasttest.Answer(402, `{"error":{"code":402,"metadata":{"limit_source":"openrouter_`+source+`"}}}`, header...)
	}
	checkVerdicts(t, presets.OpenRouter(), []verdict{
		{chat, ownError(502, 502, ""), 4, failure},
		{chat, ownError(503, 503, ""), 4, failure},
		{chat, holdfasttest.Answer(502, "<html>Bad gateway</html>"), 1, failure},
		{chat, holdfasttest.Answer(429, "<html>Slow down</html>"), 1, neither},
		{"POST /api/v1/keys", ownError(502, 502, ""), 1, failure},
		{"POST /api/v1/keys", ownError(429, 429, ""), 1, neither},
		{chat, ownError(402, 402, "needs more credits, or fewer max_tokens"), 1, success},
		{chat, ownError(403, 403, "Workspace monthly budget of $5 exceeded"), 1, failure},
		{chat, ownError(403, 403, "flagged"), 1, success},
		{chat, ownError(200, 400, "filtered"), 1, success},
		{chat, ownError(200, 402, ""), 1, failure},
		{chat, ownError(200, 429, ""), 4, neither},
		{chat, ownError(200, 502, ""), 4, failure},
		{chat, ownError(200, 504, ""), 1, failure},
		{"GET /api/v1/videos/1", ownError(200, 502, ""), 1, success},
		{"POST /api/v1/responses/1/cancel", ownError(200, 502, ""), 1, success},
		{chat, holdfasttest.Status(402), 1, failure},
		{chat, limited("credits", "Retry-After", "1"), 1, failure},
		{chat, limited("in_flight_budget"), 1, failure},
		{chat, limited("in_flight_budget", "Retry-After", "1"), 4, neither},
		{chat, holdfasttest.Status(408), 1, failure},
		{chat, holdfasttest.Status(500), 1, failure},
		{chat, holdfasttest.Status(504), 1, failure},
		{chat, holdfasttest.Status(524), 1, failure},
		{chat, holdfasttest.Status(529), 1, failure},
		{chat + " key", resets, 1, failure},
		{chat, cutJSON, 1, failure},
		// A paid attempt starts only with 30 s left.
		{chat, ownError(502, 502, "").After(29 * time.Second), 2, failure},
		{chat, ownError(502, 502, "").After(30 * time.Second), 1, failure},
	})
}

func TestZenRowsVerdicts(t *testing.T) {
	checkVerdicts(t, presets.ZenRows(), []verdict{
		{"GET /v1/", holdfasttest.Status(500), 4, failure},
		{"GET /v1/", resets, 1, failure},
		{"GET /v1/", cutJSON, 1, failure},
		{"GET /v1/", holdfasttest.Status(408), 1, failure},
		{"GET /v1/", holdfasttest.Answer(504, "<html>"), 1, failure},
		{"GET /v1/", holdfasttest.Answer(504, `{"code":"CTX0002"}`), 4, failure},
		{"GET /v1/", holdfasttest.Status(422), 1, success},
		{"GET /v1/", holdfasttest.Status(402), 1, failure},
		{"GET /v1/", holdfasttest.Status(429), 4, neither},
		{"GET /v1/", holdfasttest.Answer(402, `{"code":"AUTH010"}`), 1, success},
		{"GET /v1/?original_status=true", holdfasttest.Answer(401, "log in"), 1, success},
		{"GET /v1/?original_status=true", holdfasttest.Answer(503, "down"), 1, success},
		{"GET /v1/?original_status=true", holdfasttest.Answer(429, "slow down"), 1, success},
		{"GET /v1/?original_status=true", holdfasttest.Answer(429, `{"code":"AUTH006"}`), 4, neither},
		{"GET /v1/?original_status=true", holdfasttest.Answer(401, `{"code":"AUTH003"}`), 1, failure},
		{"GET /v1/?allowed_status_codes=404,503", holdfasttest.Status(503), 1, success},
		{"GET /v1/?allowed_status_codes=404,503", holdfasttest.Status(500), 4, failure},
		{"POST /v1/ key", holdfasttest.Status(503), 1, failure},
		{"PUT /v1/", holdfasttest.Status(503), 1, failure},
		// A paid attempt starts only with 150 s left.
		{"GET /v1/", holdfasttest.Status(500).After(29 * time.Second), 2, failure},
		{"GET /v1/", holdfasttest.Status(500).After(30 * time.Second), 1, failure},
	})
}

func TestOFSIVerdicts(t *testing.T) {
	checkVerdicts(t, presets.OFSI(), []verdict{
		{"GET /list.xml", holdfasttest.Status(304), 1, success},
		{"GET /list.xml", holdfasttest.Status(429), 1, neither},
		{"GET /list.xml", holdfasttest.Status(503), 1, failure},
		{"GET /list.xml", unreachable, 1, failure},
		{"GET /list.xml", cutJSON, 1, failure},
	})
}

func TestAbandonedPaidCallsAreNotRepeated(t *testing.T) {
	for line, cfg := range map[string]transport.Config{
		"POST /Messages.json": presets.Twilio(), "POST /chat/completions": presets.OpenRouter(), "GET /v1/": presets.ZenRows(),
	} {
		cfg.Timeout.Attempt = 5 * time.Second // so that time is left for a retry
		withScript(t, line, cfg, []holdfasttest.Behavior{holdfasttest.Hang}, func(t *testing.T, r *scripted) {
			if err := r.call(line).Err; !errors.Is(err, policy.ErrTimeout) || policy.NotSent(err) {
				t.Errorf("got %v, want a timeout of a call that may have been sent", err)
			}
			r.want(1, failure)
		})
	}
}

func TestCallersGetTheLastErrorWhole(t *testing.T) {
	script := []holdfasttest.Behavior{ownError(429, 429, "first"), holdfasttest.Answer(402, "last", "Request-Id", "2")}
	for _, preset := range apiVendors {
		withScript(t, "", preset(), script, func(t *testing.T, r *scripted) {
			got := r.call("POST /completions")
			if got.Err != nil || got.Resp.StatusCode != http.StatusPaymentRequired || got.Body != "last" ||
				got.Resp.Header.Get("Request-Id") != "2" || got.Resp.Request == nil {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestTwilioShutsOutOneAccount(t *testing.T) {
	withScript(t, "", presets.Twilio(), []holdfasttest.Behavior{holdfasttest.Answer(401, `{"code":20003}`)}, func(t *testing.T, r *scripted) {
		for range 5 {
			r.call("POST /2010-04-01/Accounts/AC1/Messages.json")
		}
		r.play(holdfasttest.Status(201))
		if err := r.call("GET /2010-04-01/Accounts/AC1.json").Err; !errors.Is(err, policy.ErrOpen) {
			t.Errorf("the refused account got %v", err)
		}
		if err := r.call("POST /2010-04-01/Accounts/AC2/Messages.json").Err; err != nil {
			t.Errorf("another account got %v", err)
		}
	})
}

func TestVerifyLockoutsHoldNoCall(t *testing.T) {
	withScript(t, "", presets.Twilio(), []holdfasttest.Behavior{holdfasttest.Answer(429, `{"code":60203}`)}, func(t *testing.T, r *scripted) {
		for range 20 {
			if got := r.call("POST /v2/Services/VA1/Verifications"); got.Err != nil || got.Took != 0 {
				t.Fatalf("got %v after %v", got.Err, got.Took)
			}
		}
		r.WantRequests(20)
	})
}

func TestKeyLifetimes(t *testing.T) {
	const day = 24 * time.Hour
	stripe, resend := presets.Stripe().Rules, presets.Resend().Rules
	for line, want := range map[string][2]time.Duration{
		"POST /emails": {day, day}, "POST /v1/charges": {day, 0}, "DELETE /v2/things/1": {30 * day, 0},
		"POST /oauth/token": {}, "GET /emails": {},
	} {
		if got := [2]time.Duration{stripe.KeyLifetime(request(t, line)), resend.KeyLifetime(request(t, line))}; got != want {
			t.Errorf("%s: got %v, want %v", line, got, want)
		}
	}
}

func TestMinTimeShrinksWithTotal(t *testing.T) {
	for _, total := range []time.Duration{5 * time.Second, 30 * time.Second, 31 * time.Second, 151 * time.Second} {
		for line, cfg := range map[string]transport.Config{"POST /chat/completions": presets.OpenRouter(), "GET /v1/": presets.ZenRows()} {
			cfg.Timeout.Total = total
			script := []holdfasttest.Behavior{ownError(502, 502, "").After(total / 10), holdfasttest.Status(200)}
			withScript(t, total.String(), cfg, script, func(_ *testing.T, r *scripted) {
				r.call(line)
				r.want(2, success)
			})
		}
	}
}

func TestStripeThrottlesEachConnectedAccountByItself(t *testing.T) {
	limited := holdfasttest.Status(429, "Retry-After", "3600")
	withScript(t, "", presets.Stripe(), []holdfasttest.Behavior{limited}, func(t *testing.T, r *scripted) {
		charge := func(account string) error {
			req := request(t, "POST /v1/charges")
			req.Header.Set("Stripe-Account", account)
			return testkit.Do(r.Client(), req).Err
		}
		for range 10 {
			_ = charge("acct_busy") // a 429 or a refusal
		}
		r.play(up)
		testkit.Must(t, charge("acct_other"))
	})
}
