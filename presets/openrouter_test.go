package presets_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestOpenRouterErrorsUnderStatus200(t *testing.T) {
	for object, outcome := range map[string][3]int64{
		`{"error":{"code":500,"message":"down"}}`:                      failure,
		`{"choices":[{"finish_reason":"error","error":{"code":502}}]}`: failure,
		`{"type":"response.failed","response":{"error":{"code":"x"}}}`: failure,
		`{"error":null,"choices":[{"text":"{\"error\":1}"}]}`:          success,
	} {
		for contentType, body := range map[string]string{
			"application/json":                 "\n \n" + object,
			"text/event-stream; charset=utf-8": ": OPENROUTER PROCESSING\n\ndata: {}\n\ndata: " + object + "\n\ndata: [DONE]\n\n",
		} {
			script := []holdfasttest.Behavior{holdfasttest.Answer(200, body, "Content-Type", contentType)}
			withScript(t, contentType, presets.OpenRouter(), script, func(t *testing.T, r *scripted) {
				if got := r.call("POST /chat/completions"); got.Err != nil || got.Body != body {
					t.Errorf("got %q, %v; want %q", got.Body, got.Err, body)
				}
				r.want(1, outcome)
			})
		}
	}
}

func TestOpenRouterStreamsOutliveTheTotalTimeout(t *testing.T) {
	script := []holdfasttest.Behavior{drips("text/event-stream", "data: [DONE]\n\n", 30*time.Second, 18, io.EOF)}
	withScript(t, "", presets.OpenRouter(), script, func(t *testing.T, r *scripted) {
		if got := r.call("POST /chat/completions"); got.Err != nil || got.Took != 9*time.Minute {
			t.Errorf("got %v after %v, want a clean end after 9m", got.Err, got.Took)
		}
		r.want(1, success)
	})
}

// ownError answers with an error in OpenRouter's own form.
func ownError(status, code int, message string) holdfasttest.Behavior {
	return holdfasttest.Answer(status, fmt.Sprintf(`{"error":{"code":%d,"message":%q}}`, code, message), "Content-Type", "application/json")
}

func TestOpenRouterRepeatsAStreamOnlyBeforeItsContent(t *testing.T) {
	const done = "data: [DONE]\n\n"
	const comment, content, problem = ": OPENROUTER PROCESSING\n\n", "data: {}\n\n", `data: {"error":{"code":502},"choices":[{}]}` + "\n\n"
	stream := func(body string) holdfasttest.Behavior {
		return holdfasttest.Answer(200, body, "Content-Type", "text/event-stream")
	}
	withScript(t, "first", presets.OpenRouter(), []holdfasttest.Behavior{stream(comment + problem), stream(content + done)}, func(t *testing.T, r *scripted) {
		if got := r.call("POST /chat/completions"); got.Body != content+done {
			t.Errorf("got %q", got.Body)
		}
		r.want(2, success)
	})
	withScript(t, "later", presets.OpenRouter(), []holdfasttest.Behavior{stream(content + problem)}, func(_ *testing.T, r *scripted) {
		r.call("POST /chat/completions")
		r.want(1, failure)
	})
}

func TestOpenRouterPaddingIsNoProgress(t *testing.T) {
	for piece, outcome := range map[string][3]int64{"\n   \n": failure, "words": neither} {
		for _, line := range []string{"POST /chat/completions", "GET /models"} {
			script := []holdfasttest.Behavior{drips("application/json", piece, 700*time.Millisecond, 1000, io.EOF)}
			withScript(t, line, presets.OpenRouter(), script, func(t *testing.T, r *scripted) {
				if got := r.call(line); !errors.Is(got.Err, policy.ErrTimeout) {
					t.Errorf("got %v", got.Err)
				}
				r.want(1, outcome)
			})
		}
	}
}

func TestOpenRouterStreamsMayBeSlowToBegin(t *testing.T) {
	script := []holdfasttest.Behavior{drips("text/event-stream", ": PROCESSING\n\n", 7*time.Second, 30, io.EOF)}
	withScript(t, "", presets.OpenRouter(), script, func(t *testing.T, r *scripted) {
		if got := r.call("POST /chat/completions"); !errors.Is(got.Err, io.ErrUnexpectedEOF) || len(got.Body) != 30*len(": PROCESSING\n\n") {
			t.Errorf("got %q, %v", got.Body, got.Err)
		}
	})
}

func TestOpenRouterJudgesItsThreeFormatsAlike(t *testing.T) {
	const role, created, started = `{"choices":[{"delta":{"role":"assistant","content":""}}]}`, `{"type":"response.created"}`, `{"type":"message_start"}`
	for errorType, c := range map[string]struct {
		status, requests int
		outcome          [3]int64
	}{
		"rate_limit_exceeded": {429, 2, success}, "provider_unavailable": {502, 2, success}, "provider_overloaded": {503, 2, success},
		"content_policy_violation": {400, 1, success}, "permission_denied": {403, 1, success},
		"authentication": {401, 1, failure}, "payment_required": {402, 1, failure},
		"timeout": {504, 1, failure}, "server": {500, 1, failure}, "unmapped": {500, 1, failure},
	} {
		chat := `{"error":{"metadata":{"error_type":"` + errorType + `"}}}`
		response := `{"status":"failed","output":[],"error":{"code":"server_error"},"error_type":"` + errorType + `"}`
		message := `{"type":"error","error":{"type":"api_error","error_type":"` + errorType + `"}}`
		for line, answers := range map[string][3]holdfasttest.Behavior{
			"POST /api/v1/chat/completions": {jsonReply(c.status, chat), jsonReply(200, chat), eventReply(role, chat)},
			"POST /api/v1/responses":        {jsonReply(c.status, response), jsonReply(200, response), eventReply(created, `{"type":"response.failed","response":`+response+`}`)},
			"POST /api/v1/messages":         {jsonReply(c.status, message), jsonReply(200, message), eventReply(started, message)},
		} {
			for i, where := range []string{"as a status", "under 200", "as an event"} {
				checkAnswers(t, presets.OpenRouter(), []answerCase{{errorType + " " + where + " " + line, line, answers[i], c.requests, c.outcome}})
			}
		}
	}
}

func TestOpenRouterAnswers(t *testing.T) {
	const chat, respond, message = "POST /api/v1/chat/completions", "POST /api/v1/responses", "POST /api/v1/messages"
	checkAnswers(t, presets.OpenRouter(), []answerCase{
		{"a code alone", respond, eventReply(`{"type":"response.error","error":{"code":"rate_limit_exceeded"}}`), 2, success},
		{"an event that is the error", respond, eventReply(`{"type":"error","code":"invalid_prompt"}`), 1, success},
		{"a type alone", message, jsonReply(429, `{"type":"error","error":{"type":"rate_limit_error"}}`), 2, success},
		{"some output was billed", respond, jsonReply(200, `{"output":[{}],"error":{"code":"server_error"},"error_type":"provider_unavailable"}`), 1, failure},
		{"a filter behind a 502", chat, jsonReply(502, `{"error":{"code":502,"metadata":{"error_type":"refusal"}}}`), 1, success},
		{"one provider's key", chat, jsonReply(401, `{"error":{"code":401,"metadata":{"provider_name":"Anthropic"}}}`), 1, success},
		{"a keyed intern", "POST /api/v1/interns key", jsonReply(500, `{}`), 2, success},
	})
}
