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
	script := []holdfasttest.Behavior{drips("text/event-stream", "data: {}\n\n", 30*time.Second, 18, io.EOF)}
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
	const comment, content, problem = ": OPENROUTER PROCESSING\n\n", "data: {}\n\n", `data: {"error":{"code":502},"choices":[{}]}` + "\n\n"
	stream := func(body string) holdfasttest.Behavior {
		return holdfasttest.Answer(200, body, "Content-Type", "text/event-stream")
	}
	withScript(t, "first", presets.OpenRouter(), []holdfasttest.Behavior{stream(comment + problem), stream(content)}, func(t *testing.T, r *scripted) {
		if got := r.call("POST /chat/completions"); got.Body != content {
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
		if got := r.call("POST /chat/completions"); got.Err != nil || len(got.Body) != 30*len(": PROCESSING\n\n") {
			t.Errorf("got %q, %v", got.Body, got.Err)
		}
	})
}
