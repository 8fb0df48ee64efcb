package presets_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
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
	const tooLarge = `{"type":"tokens","code":"rate_limit_exceeded","message":"Request too large for m in organization o"}`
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
		{"too large", chat, jsonReply(429, `{"error":`+tooLarge+`}`), 1, success},
		{"too large, as an event", respond, eventReply(created, `{"type":"error","code":"rate_limit_exceeded","message":"Request too large for m"}`), 1, success},
		{"missing scope by code", respond, jsonReply(401, `{"error":{"code":"missing_scope"}}`), 1, success},
		{"Azure's throttle", "POST /openai/v1/responses", eventReply(created, `{"type":"error","error":{"type":"too_many_requests","code":"no_capacity"}}`), 1, neither},
		{"an error with no name", chat, eventReply(`{"error":{"message":"oops"}}`), 1, failure},
		{"keyed event", "POST /v1/agents/sessions/s/events key", jsonReply(502, ``), 2, success},
		{"keyed environment", "POST /v1/agents/environments key", resets, 2, success},
		{"event with no key", "POST /v1/agents/sessions/s/events", jsonReply(502, ``), 1, failure},
		{"session with a key", "POST /v1/agents/sessions key", jsonReply(502, ``), 1, failure},
		{"502 to a count", respond + "/input_tokens", jsonReply(502, ``), 2, success},
		{"text that says error", chat, eventReply(`{"choices":[{"delta":{"content":"error"}}]}`, "[DONE]"), 1, success},
	})
}

func TestAnthropicAnswers(t *testing.T) {
	const message, overloaded = "POST /v1/messages", `{"type":"error","error":{"type":"overloaded_error"}}`
	const vertex = "POST /v1/projects/p/locations/global/publishers/anthropic/models/"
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
		{"contract's cap", message, jsonReply(429, `{"error":{"type":"rate_limit_error","details":{"error_code":"contract_spend_limit_reached"}}}`), 1, failure},
		{"context too long for the plan", message, jsonReply(429, `{"error":{"type":"rate_limit_error","message":"Extra usage is required for long context requests."}}`), 1, success},
		{"an error event on Vertex AI", vertex + "claude:streamRawPredict", eventReply(`{"type":"message_start"}`, overloaded), 1, failure},
		{"500 on Vertex AI", vertex + "claude:rawPredict", jsonReply(500, `{}`), 1, failure},
		{"500 to a count on Vertex AI", vertex + "count-tokens:rawPredict", jsonReply(500, `{}`), 2, success},
		{"500 on Bedrock", "POST /model/claude/invoke", jsonReply(500, `{}`), 1, failure},
		{"500 to a count on Bedrock", "POST /model/claude/count-tokens", jsonReply(500, `{}`), 2, success},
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

func TestWhatComesBeforeContent(t *testing.T) {
	const content = `{"choices":[{"delta":{"content":"Hi"}}]}`
	for event, want := range map[string]transport.Outcome{
		`{"choices":[{"delta":{"role":"assistant"}}]}`:                                                  transport.Neither,
		`{"choices":[{"delta":{"role":"assistant","content":"","refusal":null},"finish_reason":null}]}`: transport.Neither,
		`{"choices":[{"delta":{"role":"assistant","content": "","reasoning_details":[]}}]}`:             transport.Neither,
		`{"choices":[],"prompt_filter_results":[{}]}`:                                                   transport.Neither,
		`{"type":"response.created","response":{"error":null}}`:                                         transport.Neither,
		`{"type":"response.output_item.added","item":{"type":"message","content":[]}}`:                  transport.Neither,
		`{"type":"response.content_part.added","part":{"type":"output_text","text":""}}`:                transport.Neither,
		`{"type":"message_start","message":{"content":[]}}`:                                             transport.Neither,
		`{"type":"content_block_start","content_block":{"type":"text","text":""}}`:                      transport.Neither,

		content: transport.Success,
		`{"choices":[{"delta":{"role":"assistant","content":"","reasoning":"Hm"}}]}`: transport.Success,
		`{"choices":[{"delta":{"role":"assistant","tool_calls":[{"index":0}]}}]}`:    transport.Success,
		`{"choices":[{"delta":{"role":"assistant"}},{"delta":{"content":"Hi"}}]}`:    transport.Success,
		`{"choices":[{"delta":{},"finish_reason":"stop"}]}`:                          transport.Success,
		`{"choices":[{"text":"Hi"}]}`:                                                transport.Success,
		`{"type":"response.output_item.added","item":{"type":"reasoning"}}`:          transport.Success,
		`{"type":"response.output_item.added","item":{"type":"mcp_call"}}`:           transport.Success,
		`{"type":"content_block_start","content_block":{"type":"thinking"}}`:         transport.Success,
		`[DONE]`: transport.Success,
	} {
		for line, cfg := range map[string]transport.Config{
			"POST /v1/chat/completions": presets.OpenAI(), "POST /v1/messages": presets.Anthropic(), "POST /api/v1/responses": presets.OpenRouter(),
		} {
			resp := testkit.Reply(http.StatusOK, "", "Content-Type", "text/event-stream")
			resp.Request = request(t, line)
			if got := cfg.Rules.Inspect(resp)(resp, []byte(event), transport.Verdict{}); got != (transport.Verdict{Outcome: want}) {
				t.Errorf("%s judged %s %+v, want outcome %d", cfg.Name, event, got, want)
			}
		}
	}
}

func TestModelDownloadsLastWhileTheyFlow(t *testing.T) {
	const pieces, piece = 90, "{}\n"
	for line, cfg := range map[string]transport.Config{
		"GET /v1/messages/batches/b/results": presets.Anthropic(), "GET /v1/files/f/content": presets.OpenAI(),
		"GET /api/v1/videos/v/content": presets.OpenRouter(), "POST /api/v1/audio/speech": presets.OpenRouter(),
	} {
		pause := 3 * cfg.Timeout.Total / pieces
		sized := func(req *http.Request, body []byte) (*http.Response, error) {
			resp, err := drips("application/binary", piece, pause, pieces, io.EOF)(req, body)
			resp.ContentLength = int64(pieces * len(piece))
			return resp, err
		}
		withScript(t, line, cfg, []holdfasttest.Behavior{sized}, func(t *testing.T, r *scripted) {
			if got := r.call(line); got.Err != nil || len(got.Body) != pieces*len(piece) {
				t.Errorf("got %d bytes and %v", len(got.Body), got.Err)
			}
		})
	}
	withScript(t, "by its type", plain(), []holdfasttest.Behavior{drips("application/x-jsonl", piece, time.Second, pieces, io.EOF)}, func(t *testing.T, r *scripted) {
		testkit.Must(t, r.call("GET /lines").Err)
	})
}

func TestOneAccountShutsOutNoOther(t *testing.T) {
	inHeader := func(line, name string) func(*testing.T, string) *http.Request {
		return func(t *testing.T, account string) *http.Request {
			req := request(t, line)
			req.Header.Set(name, account)
			return req
		}
	}
	for name, c := range map[string]struct {
		cfg     transport.Config
		request func(*testing.T, string) *http.Request
	}{
		"project":      {presets.OpenAI(), inHeader("POST /v1/responses", "OpenAI-Project")},
		"organisation": {presets.OpenAI(), inHeader("POST /v1/responses", "OpenAI-Organization")},
		"workspace":    {presets.Anthropic(), inHeader("POST /v1/messages", "anthropic-workspace-id")},
		"user profile": {presets.Anthropic(), inHeader("POST /v1/messages", "anthropic-user-profile-id")},
		"Vertex AI": {presets.Anthropic(), func(t *testing.T, project string) *http.Request {
			return request(t, "POST /v1/projects/"+project+"/locations/global/publishers/anthropic/models/claude:rawPredict")
		}},
	} {
		withScript(t, name, c.cfg, []holdfasttest.Behavior{jsonReply(401, `{}`)}, func(t *testing.T, r *scripted) {
			for range 10 {
				testkit.Do(r.Client(), c.request(t, "one"))
			}
			r.play(jsonReply(200, `{}`))
			if refused := testkit.Do(r.Client(), c.request(t, "one")); !errors.Is(refused.Err, policy.ErrOpen) {
				t.Errorf("the failing account got %v", refused.Err)
			}
			testkit.Must(t, testkit.Do(r.Client(), c.request(t, "other")).Err)
		})
	}
}

func TestSubjects(t *testing.T) {
	const vertex = "POST /v1/projects/p/locations/global/publishers/anthropic/models/"
	for _, c := range []struct {
		cfg              transport.Config
		line, body, want string
	}{
		{presets.OpenAI(), "POST /v1/responses", `{"input":"Hi","model":"m"}`, "m"},
		{presets.OpenAI(), "POST /openai/deployments/m/chat/completions", `{"model":"other"}`, "m"},
		{presets.Anthropic(), vertex + "m@1:rawPredict", `{}`, "m@1"},
		{presets.Anthropic(), vertex + "m@1:streamRawPredict", `{}`, "m@1"},
		{presets.Anthropic(), "POST /model/arn:aws:bedrock:profile%2Fm:0/invoke-with-response-stream", `{}`, "arn:aws:bedrock:profile/m:0"},
		{presets.Slack(), "POST /api/chat.postMessage", `{"channel":"C1"}`, "C1"},
		{presets.Slack(), "GET /api/conversations.info?channel=C1", ``, "C1"},
		{presets.GitHub(), "POST /graphql", `{"query":"query A {a} query B {b}","operationName":"B"}`, "B"},
		{presets.GitHub(), "POST /api/graphql", `{"query":"\n\tmutation Add($n: Int) {a}"}`, "Add"},
		{presets.GitHub(), "POST /graphql", `{"variables":{"query":"is:open"},"query":"{a}"}`, "{a}"},
		{presets.GitHub(), "POST /repos/a/b/issues", `{"query":"{a}"}`, ""},
	} {
		testkit.Equal(t, c.line, c.cfg.Rules.Subject(request(t, c.line), []byte(c.body)), c.want)
	}
}

func TestFindingAModelCopiesNoBody(t *testing.T) {
	body := []byte(`{"input":"` + strings.Repeat("x", 8<<20) + `","model":"m"}`)
	unread := testkit.Func(func(req *http.Request) (*http.Response, error) {
		return testkit.Reply(http.StatusInternalServerError, ""), req.Body.Close()
	})
	r := rig.New(t, presets.OpenAI(), unread)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 3 {
		testkit.Do(r.Client(), testkit.Request(t.Context(), t, http.MethodPost, origin+"/v1/responses", bytes.NewReader(body)))
	}
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 4<<20 {
		t.Errorf("three calls allocated %d bytes", used)
	}
}

func TestAStreamMustHaveItsFinalEvent(t *testing.T) {
	const chat, respond, message = "POST /v1/chat/completions", "POST /v1/responses", "POST /v1/messages"
	const role, chunk = `{"choices":[{"delta":{"role":"assistant"}}]}`, `{"choices":[{"delta":{"content":"Hi"},"finish_reason":null}]}`
	const text, delta = `{"type":"response.output_text.delta","delta":"response.completed"}`, `{"type":"content_block_delta"}`
	for name, c := range map[string]struct {
		line   string
		events []string
		whole  bool
	}{
		"done":                   {chat, []string{chunk, "[DONE]"}, true},
		"finished, with no DONE": {chat, []string{chunk, `{"choices":[{"delta":{},"finish_reason":"stop"}]}`}, true},
		"completed":              {respond, []string{text, `{"type":"response.completed"}`}, true},
		"incomplete":             {respond, []string{text, `{"type":"response.incomplete"}`}, true},
		"a huge final event":     {respond, []string{text, `{"response":"` + strings.Repeat("x", 2<<20) + `","type":"response.completed"}`}, true},
		"stopped":                {message, []string{delta, `{"type":"message_stop"}`}, true},
		"another format":         {"POST /v1/images/generations", []string{`{"type":"image_generation.completed"}`}, true},
		"no event":               {chat, nil, false},
		"only a role":            {chat, []string{role}, false},
		"a completion":           {chat, []string{role, chunk}, false},
		"an empty reason":        {chat, []string{`{"choices":[{"delta":{"content":"Hi"},"finish_reason":""}]}`}, false},
		"a response":             {respond, []string{text}, false},
		"inside the final event": {respond, []string{text, `{"type":"response.completed","respo`}, false},
		"after a huge image":     {respond, []string{`{"partial_image_b64":"` + strings.Repeat("x", 2<<20) + `"}`, text}, false},
		"a message":              {message, []string{delta, `{"type":"message_delta"}`}, false},
	} {
		own := presets.OpenAI()
		if c.line == message {
			own = presets.Anthropic()
		}
		observing := own
		observing.Name, observing.Observe = "observing", true
		for _, cfg := range []transport.Config{own, observing, presets.OpenRouter()} {
			withScript(t, name, cfg, []holdfasttest.Behavior{eventReply(c.events...)}, func(t *testing.T, r *scripted) {
				got := r.call(c.line)
				if cut := errors.Is(got.Err, io.ErrUnexpectedEOF); cut != (!c.whole && !cfg.Observe) || strings.Count(got.Body, "data: ") != len(c.events) {
					t.Errorf("got %.200q and %v", got.Body, got.Err)
				}
				r.want(1, map[bool][3]int64{true: success, false: failure}[c.whole])
			})
		}
	}
}

// A proxy passes its client's Accept-Encoding on, and net/http then leaves the body compressed.
func TestACompressedStreamArrivesWhole(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := io.WriteString(w, strings.Repeat(`data: {"choices":[{"delta":{"content":"Hi"}}]}`+"\n\n", 50)+"data: [DONE]\n\n")
	testkit.Must(t, errors.Join(err, w.Close()))
	reply := holdfasttest.Answer(200, zipped.String(), "Content-Type", "text/event-stream", "Content-Encoding", "gzip")
	for _, cfg := range []transport.Config{presets.OpenAI(), presets.OpenRouter()} {
		withScript(t, "gzip", cfg, []holdfasttest.Behavior{reply}, func(t *testing.T, r *scripted) {
			got := r.call("POST /v1/chat/completions")
			if got.Err != nil || got.Body != zipped.String() {
				t.Errorf("got %q and %v", got.Body, got.Err)
			}
			r.want(1, success)
		})
	}
}

func TestAModelThatIsWellProbesAmongManyThatAreOverloaded(t *testing.T) {
	overloaded := func(req *http.Request, body []byte) (*http.Response, error) {
		if bytes.Contains(body, []byte("well")) {
			return jsonReply(200, `{}`)(req, body)
		}
		return jsonReply(529, `{"type":"error","error":{"type":"overloaded_error"}}`)(req, body)
	}
	withScript(t, "", presets.Anthropic(), []holdfasttest.Behavior{overloaded}, func(t *testing.T, r *scripted) {
		ask := func(model string) testkit.Result {
			return testkit.Do(r.Client(), testkit.Request(t.Context(), t, http.MethodPost, origin+"/v1/messages", strings.NewReader(`{"model":"`+model+`"}`)))
		}
		var doomed sync.WaitGroup
		for _, model := range []string{"a", "b", "c", "d", "e"} {
			doomed.Go(func() { ask(model) })
			time.Sleep(time.Second)
		}
		if got := ask("well"); got.Err != nil || got.Took > 2*time.Second {
			t.Errorf("got %v after %v", got.Err, got.Took)
		}
		doomed.Wait()
	})
}
