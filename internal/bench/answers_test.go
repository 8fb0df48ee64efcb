package bench

import (
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// BenchmarkAnswer is a POST whose answer a preset searches for errors, in the vendor's own
// format. The peers pass it on unread.
func BenchmarkAnswer(b *testing.B) {
	const (
		events = 10_000
		// Prose gives a search more false starts than random bytes would.
		prose = `The \"err\" of a request, or its response, is reported here. `
	)
	text := func(bytes int) string { return strings.Repeat(prose, bytes/len(prose)) }
	list := func(item string) string { return strings.Repeat(item+",", 1<<20/len(item)) + item }
	response := func(text string) string {
		return `{"id":"resp_1","object":"response","status":"completed","background":false,"error":null,"output":[{"type":"message","content":[{"type":"output_text","text":"` + text + `"}]}]}`
	}
	message := func(text string) string {
		return `{"id":"msg_1","type":"message","role":"assistant","content":[{"type":"text","text":"` + text + `"}],"stop_reason":"end_turn"}`
	}
	const chunk = `data: {"id":"gen-1","object":"chat.completion.chunk","created":1767225600,"model":"model","choices":[{"index":0,"delta":{"content":"word"},"finish_reason":null}]}` + "\n\n"
	for _, row := range []struct {
		name   string
		cfg    transport.Config
		path   string
		answer string
		stream bool // of such answers
	}{
		{"OpenAI-1KiB", presets.OpenAI(), "/v1/responses", response(text(1 << 10)), false},
		{"OpenAI-1MiB", presets.OpenAI(), "/v1/responses", response(text(1 << 20)), false},
		{"OpenAI-stream", presets.OpenAI(), "/v1/responses", "event: response.output_text.delta\n" +
			`data: {"type":"response.output_text.delta","sequence_number":7,"item_id":"msg_1","output_index":0,"content_index":0,"delta":"word"}` + "\n\n", true},
		{"Anthropic-1KiB", presets.Anthropic(), "/v1/messages", message(text(1 << 10)), false},
		{"Anthropic-1MiB", presets.Anthropic(), "/v1/messages", message(text(1 << 20)), false},
		{"Anthropic-stream", presets.Anthropic(), "/v1/messages", "event: content_block_delta\n" +
			`data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"word"}}` + "\n\n", true},
		{"OpenRouter-stream", presets.OpenRouter(), "/api/v1/chat/completions", chunk, true},
		{"Slack-1KiB", presets.Slack(), "/api/chat.postMessage", `{"ok":true,"channel":"C1","ts":"1.2","message":{"text":"` + text(1<<10) + `"}}`, false},
		{"Slack-1MiB", presets.Slack(), "/api/conversations.history", `{"ok":true,"messages":[` + list(`{"type":"message","user":"U1","text":"`+prose+`","ts":"1.2"}`) + `]}`, false},
		{"GitHub-1MiB", presets.GitHub(), "/graphql", `{"data":{"search":{"nodes":[` + list(`{"number":1,"title":"`+prose+`","state":"OPEN"}`) + `]}}}`, false},
	} {
		eachContender(b, row.name, func(b *testing.B, c contender) {
			base := newStub()
			if base.answer = []byte(row.answer); row.stream {
				base.header.Set("Content-Type", "text/event-stream")
				base.answer, base.chunk = []byte(strings.Repeat(row.answer, events)+"data: [DONE]\n\n"), len(row.answer)
			}
			rt := c.wrap(b, base, nil)
			if c.name == holdfast.name {
				rt = newHoldfast(b, row.cfg, base, nil)
			}
			caller := newCaller(b.Context(), b, http.MethodPost, "https://api.vendor.test"+row.path, make([]byte, 1<<10))
			loop(b, func() error { return caller.call(rt) })
		})
	}
}
