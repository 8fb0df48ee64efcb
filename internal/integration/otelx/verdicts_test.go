package otelx_test

import (
	"net/http"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestAnErrorUnderStatus200MarksItsSpan(t *testing.T) {
	for reply, errorType := range map[string]string{
		`{}`: "", `{"error":{"code":400}}`: "rejected", `{"error":{"code":402}}`: "account_failure",
		`{"error":{"code":429}}`: "throttled", `{"error":{"code":502}}`: "vendor_failure",
	} {
		for body, contentType := range map[string]string{
			reply: "application/json", "data: " + reply + "\n\n": "text/event-stream", "data: {}\n\ndata: " + reply + "\n\n": "text/event-stream",
		} {
			inBubble(t, body, func(r *recorder) {
				cfg := presets.OpenRouter()
				cfg.Retry = policy.Retry{}
				client := r.transport(cfg, holdfasttest.Answer(200, body, "Content-Type", contentType)).Client()
				_, _, _ = testkit.Fetch(r.Context(), client, http.MethodPost, vendorURL, "prompt")
				r.check(r.spans(1)[0], attrs{"error.type": errorType, "http.response.status_code": "200"})
			})
		}
	}
}
