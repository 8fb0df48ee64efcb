package presets_test

import (
	"io"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/presets"
)

func TestOpenRouterErrorsUnderStatus200(t *testing.T) {
	for object, outcome := range map[string][3]int64{
		`{"error":{"code":502,"message":"down"}}`:                      failure,
		`{"choices":[{"finish_reason":"error","error":{"code":502}}]}`: failure,
		`{"type":"response.failed","response":{"error":{"code":"x"}}}`: failure,
		`{"error":null,"choices":[{"text":"{\"error\":1}"}]}`:          success,
	} {
		for contentType, body := range map[string]string{
			"application/json":                 "\n \n" + object,
			"text/event-stream; charset=utf-8": ": OPENROUTER PROCESSING\n\ndata: {}\n\ndata: " + object + "\n\ndata: [DONE]\n\n",
		} {
			script := []testkit.Base{testkit.Says(200, body, "Content-Type", contentType)}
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
	script := []testkit.Base{drips("text/event-stream", "data: {}\n\n", 30*time.Second, 18, io.EOF)}
	withScript(t, "", presets.OpenRouter(), script, func(t *testing.T, r *scripted) {
		if got := r.call("POST /chat/completions"); got.Err != nil || got.Took != 9*time.Minute {
			t.Errorf("got %v after %v, want a clean end after 9m", got.Err, got.Took)
		}
		r.want(1, success)
	})
}
