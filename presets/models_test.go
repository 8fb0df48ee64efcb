package presets_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func jsonReply(status int, body string, header ...string) holdfasttest.Behavior {
	return holdfasttest.Answer(status, body, append(header, "Content-Type", "application/json")...)
}

func eventReply(data ...string) holdfasttest.Behavior {
	var text string
	for _, datum := range data {
		text += "data: " + datum + "\n\n"
	}
	return holdfasttest.Answer(http.StatusOK, text, "Content-Type", "text/event-stream")
}

// An answerCase is one answer from a vendor that is healthy afterwards.
type answerCase struct {
	name, line string
	answer     holdfasttest.Behavior
	requests   int
	outcome    [3]int64
}

func checkAnswers(t *testing.T, cfg transport.Config, cases []answerCase) {
	for _, c := range cases {
		withScript(t, c.name, cfg, []holdfasttest.Behavior{c.answer, jsonReply(200, "{}")}, func(_ *testing.T, r *scripted) {
			r.call(c.line)
			r.want(c.requests, c.outcome)
		})
	}
}

func TestOpenAIAnswers(t *testing.T) {
	const chat, respond, created = "POST /v1/chat/completions", "POST /v1/responses", `{"type":"response.created","response":{"error":null}}`
	const failed = `{"status":"failed","error":{"code":"server_error"}}`
	checkAnswers(t, presets.OpenAI(), []answerCase{
		{"throttled", chat, jsonReply(429, `{"error":{"code":"rate_limit_exceeded"}}`), 2, success},
		{"told not to retry", chat, jsonReply(429, `{}`, "X-Should-Retry", "false"), 1, neither},
		{"quota by type", chat, jsonReply(429, `{"error":{"type":"insufficient_quota","code":"new"}}`), 1, failure},
		{"quota by code", chat, jsonReply(429, `{"error":{"code":"project_spend_limit_exceeded"}}`), 1, failure},
		{"dead key", chat, jsonReply(401, `{}`), 1, failure},
		{"overloaded", chat, jsonReply(503, `{"error":{"code":"server_is_overloaded"}}`), 2, success},
		{"a gateway's 503", chat, jsonReply(503, `<html>`), 1, failure},
		{"500 with a key", chat + " key", jsonReply(500, `{}`, "X-Should-Retry", "true"), 1, failure},
		{"500 to a read", "GET /v1/models", jsonReply(500, `{}`), 2, success},
		{"failed response", respond, jsonReply(200, failed), 1, failure},
		{"polled failure", "GET /v1/responses/resp_1", jsonReply(200, failed), 1, success},
		{"refused prompt", respond, jsonReply(200, `{"error":{"code":"invalid_prompt"}}`), 1, success},
		{"error event", respond, eventReply(created, `{"type":"error","code":"server_is_overloaded"}`), 1, failure},
		{"failed event", respond, eventReply(created, `{"type":"response.failed","response":`+failed+`}`), 1, failure},
		{"text that says error", chat, eventReply(`{"choices":[{"delta":{"content":"error"}}]}`, "[DONE]"), 1, success},
	})
}

func TestAnthropicAnswers(t *testing.T) {
	const message, overloaded = "POST /v1/messages", `{"type":"error","error":{"type":"overloaded_error"}}`
	checkAnswers(t, presets.Anthropic(), []answerCase{
		{"throttled", message, jsonReply(429, `{"error":{"type":"rate_limit_error"}}`, "Retry-After", "3"), 2, success},
		{"monthly cap", message, jsonReply(429, `{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}`), 1, failure},
		{"own limit", message, jsonReply(400, `{"error":{"message":"You have reached your specified API usage limits."}}`), 1, failure},
		{"bad request", message, jsonReply(400, `{"error":{"type":"invalid_request_error"}}`), 1, success},
		{"overloaded", message, jsonReply(529, overloaded), 2, success},
		{"told not to retry", message, jsonReply(529, overloaded, "X-Should-Retry", "false"), 1, failure},
		{"500", message, jsonReply(500, `{"error":{"type":"api_error"}}`), 1, failure},
		{"500 to a count", message + "/count_tokens", jsonReply(500, `{}`), 2, success},
		{"overloaded once begun", message, eventReply(`{"type":"message_start"}`, overloaded), 1, failure},
		{"refusal", message, jsonReply(200, `{"type":"message","stop_reason":"refusal"}`), 1, success},
	})
}

func TestModelStreamsThatOnlyPing(t *testing.T) {
	pings := func(datum string) []holdfasttest.Behavior {
		return []holdfasttest.Behavior{drips("text/event-stream", "data: "+datum+"\n\n", 10*time.Second, 60, errors.New("cut"))}
	}
	for line, c := range map[string]struct {
		cfg   transport.Config
		datum string
		late  bool
	}{
		"POST /v1/messages":                {presets.Anthropic(), `{"type":"ping"}`, true},
		"GET /v1/sessions/1/events/stream": {presets.Anthropic(), `{"type":"ping"}`, false},
		"POST /v1/responses":               {presets.OpenAI(), `{"type":"keepalive"}`, true},
		"POST /v1/responses?background":    {presets.OpenAI(), `{"type":"response.created","response":{"background":true}}`, false},
	} {
		withScript(t, line, c.cfg, pings(c.datum), func(t *testing.T, r *scripted) {
			began := time.Now()
			resp, err := r.Client().Do(request(t, line))
			if !c.late {
				testkit.Must(t, err)
				testkit.Must(t, resp.Body.Close())
				return
			}
			if !errors.Is(err, policy.ErrTimeout) || policy.NotSent(err) || time.Since(began) != 5*time.Minute {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
			r.want(1, failure)
		})
	}
}

func TestAnthropicEnvFollowsTheSDK(t *testing.T) {
	for _, name := range []string{"API_KEY", "AUTH_TOKEN", "PROFILE", "FEDERATION_RULE_ID", "BASE_URL"} {
		t.Setenv("ANTHROPIC_"+name, "")
	}
	for _, step := range []struct {
		name, value string
		ok          bool
	}{{"API_KEY", "", false}, {"PROFILE", "work", true}, {"AUTH_TOKEN", " padded", false}, {"API_KEY", "sk-ant-1", true}, {"API_KEY", "other", false}, {"BASE_URL", origin, true}} {
		t.Setenv("ANTHROPIC_"+step.name, step.value)
		if err := presets.CheckAnthropicEnv(); (err == nil) != step.ok {
			t.Errorf("with %s=%q: %v", step.name, step.value, err)
		}
	}
}
