package failover

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

func init() { sdktest.OnlyEnv("OPENAI_API_KEY", "sk-first") }

func events(data ...string) holdfasttest.Behavior {
	return holdfasttest.Answer(http.StatusOK, "data: "+strings.Join(data, "\n\ndata: ")+"\n\n", "Content-Type", "text/event-stream")
}

func chunk(text string) string { return `{"choices":[{"delta":{"content":"` + text + `"}}]}` }

func TestTheSecondProviderAnswers(t *testing.T) {
	const problem = `{"error":{"type":"server_error"}}`
	for name, c := range map[string]struct {
		first holdfasttest.Behavior
		want  string
		fails bool
	}{
		"healthy":             {events(chunk("first"), "[DONE]"), "first", false},
		"no event":            {holdfasttest.Answer(http.StatusOK, "", "Content-Type", "text/event-stream"), "second", false},
		"only a role":         {events(`{"choices":[{"delta":{"role":"assistant"}}]}`), "second", false},
		"no end":              {events(chunk("first")), "first", true},
		"503":                 {holdfasttest.Status(503), "second", false},
		"529":                 {holdfasttest.Status(529), "second", false},
		"hang":                {holdfasttest.Hang, "second", false},
		"error first":         {events(problem), "second", false},
		"error after a role":  {events(`{"choices":[{"delta":{"role":"assistant","content":""}}]}`, problem), "second", false},
		"error after content": {events(chunk("first"), problem), "first", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				second := holdfasttest.NewVendor(events(chunk("second"), "[DONE]").After(5 * time.Second))
				tr, err := New("sk-or-second", "other/model", policy.WithLogger(testkit.Quiet), transport.WithBase(testkit.Func(func(req *http.Request) (*http.Response, error) {
					if req.URL.Host == "openrouter.ai" {
						return second.RoundTrip(req)
					}
					return c.first.RoundTrip(req)
				})))
				testkit.Must(t, err)
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()
				client := openai.NewClient(option.WithHTTPClient(tr.Client()), option.WithMaxRetries(0))
				chunks := client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{Model: "model"})
				defer chunks.Close()
				var text string
				for chunks.Next() {
					text += chunks.Current().Choices[0].Delta.Content
				}
				if text != c.want || (chunks.Err() != nil) != c.fails || second.Requests() != strings.Count(c.want, "second") {
					t.Errorf("got %q and %v, after %d requests to the second", text, chunks.Err(), second.Requests())
				}
				for _, seen := range second.Seen() {
					testkit.Equal(t, "request", seen.Header.Get("Authorization")+seen.Payload, `Bearer sk-or-second{"model":"other/model","stream":true}`)
				}
			})
		})
	}
}
