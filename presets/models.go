package presets

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/transport"
)

// Model vendors answer in three formats: OpenAI's chat completions, its responses, and
// Anthropic's messages. OpenRouter speaks all three. This file reads them, and each vendor's own
// file says what its errors mean.

// modelInPath finds the model where a cloud has it in the path: Azure, Vertex AI, then Bedrock.
var modelInPath = regexp.MustCompile(`/deployments/([^/]+)/|/models/([^/]+):\w+$|/model/(.+)/[\w-]+$`)

// modelRules is what all model vendors share. generates picks the responses that hold a model's output.
func modelRules(generates func(*http.Response) bool, judge transport.JudgeFunc) transport.Rules {
	return transport.Rules{
		NoTraceHeaders: true,
		NoRedirects:    true,
		Subject:        modelOf,
		MayBeSlow:      func(req *http.Request) bool { return req.Method == http.MethodPost },
		Stream:         isModelDownload,
		Judge:          judge,
		FinalEvent:     finalEvent,
		Inspect: func(resp *http.Response) transport.JudgeFunc {
			// A job that is polled may have failed long ago, and a session's stream may be quiet.
			if generates(resp) {
				return skipPreamble(resp, judge)
			}
			return nil
		},
	}
}

// modelVendor is what OpenAI and Anthropic share. generates matches the paths of the POSTs
// that run a model.
func modelVendor(name string, generates *regexp.Regexp, errors errorTable) transport.Config {
	cfg := Default(name)
	cfg.Timeout.Total, cfg.Timeout.FirstEvent, cfg.Timeout.Stream = 10*time.Minute, 5*time.Minute, time.Hour
	cfg.Breaker.FirstReset = time.Second
	cfg.Rules = modelRules(func(resp *http.Response) bool { return isPostTo(resp.Request, generates) }, errors.judge)
	return cfg
}

func modelOf(req *http.Request, body []byte) string {
	if found := modelInPath.FindStringSubmatch(req.URL.Path); found != nil {
		return strings.Join(found[1:], "")
	}
	return parameter("model")(req, body)
}

func isPostTo(req *http.Request, paths *regexp.Regexp) bool {
	return req.Method == http.MethodPost && paths.MatchString(req.URL.Path)
}

func hasKey(req *http.Request) bool {
	return strings.TrimSpace(req.Header.Get("Idempotency-Key")) != ""
}

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// isModelDownload picks files, a batch's results and speech. Callers work through these as they
// read, so they last while they flow, even if they state their length.
func isModelDownload(resp *http.Response) bool {
	path := resp.Request.URL.Path
	if resp.Request.Method == http.MethodGet {
		return strings.HasSuffix(path, "/content") || strings.HasSuffix(path, "/results")
	}
	return strings.HasSuffix(path, "/audio/speech")
}

// An errorTable says what a vendor's errors mean. The first row that matches applies. With none,
// an error status means what it does anywhere, and an error under status 200 is Rejected.
type errorTable []errorRow

// An errorRow matches an error that meets all of its conditions.
type errorRow struct {
	status int            // zero is any
	names  []string       // its code or its type is one of these; nil is any
	says   *regexp.Regexp // matches its message; nil is any

	means transport.Outcome
	// unbilledAt is the status, if any, with which this error shows that no work was begun.
	unbilledAt int
}

func (r errorRow) matches(status int, problem *modelError) bool {
	return (r.status == 0 || r.status == status) &&
		(r.names == nil || slices.ContainsFunc(r.names, problem.isNamed)) &&
		(r.says == nil || r.says.MatchString(problem.Message))
}

// judge serves for error statuses, and for replies and events under status 200.
func (t errorTable) judge(resp *http.Response, body []byte, v transport.Verdict) transport.Verdict {
	status := resp.StatusCode
	claimsSuccess := status < http.StatusBadRequest
	problem := findModelError(resp, body)
	if problem == nil && claimsSuccess {
		return v
	}
	if problem == nil {
		problem = new(modelError) // a gateway's page, say
	}
	if claimsSuccess {
		status = http.StatusOK
		v = transport.Verdict{Outcome: transport.Rejected, Retry: transport.RetryIfRepeatable}
	}
	if i := slices.IndexFunc(t, func(r errorRow) bool { return r.matches(status, problem) }); i >= 0 {
		v.Outcome = t[i].means
		if status == t[i].unbilledAt {
			v.Retry = transport.RetryHarmless
		}
	}
	if v.Outcome == transport.Rejected || v.Outcome == transport.AccountFailure {
		return transport.Verdict{Outcome: v.Outcome}
	}
	if resp.Header.Get("X-Should-Retry") == "false" {
		v.Retry = transport.NoRetry
	}
	return v
}

// unnamed stands in a row for an error that has neither a code nor a type.
const unnamed = ""

// A modelError is an error in any of the formats.
type modelError struct {
	Code    any // a name, or at OpenRouter a status
	Type    string
	Message string
	Details struct { // Anthropic's
		Code string `json:"error_code"`
	}
	ErrorType string   `json:"error_type"` // OpenRouter's, from wherever the format puts it
	Metadata  struct { // OpenRouter's
		ErrorType   string `json:"error_type"`
		LimitSource string `json:"limit_source"`
		Provider    string `json:"provider_name"`
	}

	withOutput bool // it did not come in place of all output
}

func (e *modelError) isNamed(name string) bool {
	code, _ := e.Code.(string)
	if name == unnamed {
		return code == "" && e.Type == ""
	}
	return name == code || name == e.Type || name == e.Details.Code
}

// A modelReply is a whole reply or one event, as far as it can hold an error.
type modelReply struct {
	Type      string
	Error     json.RawMessage
	ErrorType string `json:"error_type"`
	Output    []struct{}
	Response  *modelReply // in the events of a response
	Choices   []struct {
		Error        json.RawMessage
		FinishReason string `json:"finish_reason"`
	}
}

// findModelError returns the error in a reply or an event, or nil.
func findModelError(resp *http.Response, body []byte) *modelError {
	if !mentions(body, "error") {
		return nil
	}
	var reply modelReply
	_ = json.Unmarshal(body, &reply) // a member of another type is left out
	if reply.Response != nil && !isSet(reply.Error) {
		reply = *reply.Response
	}
	problem := new(modelError)
	switch {
	case isSet(reply.Error):
		_ = json.Unmarshal(reply.Error, problem) // an error of another shape has no name
		// In a stream an error has an empty choice, for the sake of SDKs.
		problem.withOutput = len(reply.Output) > 0 || (len(reply.Choices) > 0 && !isEventStream(resp))
	case reply.Type == "error":
		_ = json.Unmarshal(body, problem) // the event is itself the error
		problem.Type = ""
	default:
		for _, choice := range reply.Choices {
			if isSet(choice.Error) || choice.FinishReason == "error" {
				_ = json.Unmarshal(choice.Error, problem) // it may be missing
				problem.withOutput = true
			}
		}
		if !problem.withOutput {
			return nil
		}
	}
	problem.ErrorType = cmp.Or(problem.ErrorType, problem.Metadata.ErrorType, reply.ErrorType)
	return problem
}

// isSet reports whether a member holds anything.
func isSet(value json.RawMessage) bool {
	switch string(value) {
	case "", "null", "false", `""`, "[]":
		return false
	default:
		return true
	}
}

// skipPreamble returns judge, made to say Neither of the events that come before a stream's
// content. Only those and the first content are parsed for it.
func skipPreamble(resp *http.Response, judge transport.JudgeFunc) transport.JudgeFunc {
	if !isEventStream(resp) {
		return judge
	}
	begun := false
	return func(resp *http.Response, event []byte, v transport.Verdict) transport.Verdict {
		v = judge(resp, event, v)
		if begun || v.Outcome != transport.Success {
			return v
		}
		if isPreamble(event) {
			return transport.Verdict{Outcome: transport.Neither}
		}
		begun = true
		return v
	}
}

// finishReason does not match the empty one that some servers give while a choice goes on.
var finishReason = regexp.MustCompile(`"finish_reason"\s*:\s*"[^"]`)

// finalEvent is a Rules.FinalEvent for the streams whose format is known.
func finalEvent(resp *http.Response) func([]byte) bool {
	if !isEventStream(resp) {
		return nil
	}
	switch route := path.Base(resp.Request.URL.Path); {
	case route == "completions":
		// Some servers that speak this format leave [DONE] out. The output is whole without it.
		return func(data []byte) bool {
			return string(data) == "[DONE]" || (mentions(data, "finish_reason") && finishReason.Match(data))
		}
	case route == "responses":
		return ofType("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")
	case route == "messages", strings.HasSuffix(route, ":streamRawPredict"):
		return ofType("message_stop")
	default:
		return nil
	}
}

// ofType returns the test for an event of one of those types. A stream may end inside one.
func ofType(types ...string) func([]byte) bool {
	return func(data []byte) bool {
		found := member(data, "type")
		return string(data) == "[DONE]" || (slices.ContainsFunc(types, func(t string) bool { return t == string(found) }) && json.Valid(data))
	}
}

// isPreamble reports whether an event only says that output is to come. The start of thinking
// or of a tool's call is more than that: a long silence may follow it, and a tool may act.
func isPreamble(data []byte) bool {
	type part struct {
		Type, Text string
		Content    []struct{}
	}
	var event struct {
		Type       string
		Response   struct{ Background bool }
		Item, Part part
		Block      part `json:"content_block"`
		Choices    []struct {
			Delta        map[string]json.RawMessage
			Text         string
			FinishReason string `json:"finish_reason"`
		}
	}
	if json.Unmarshal(data, &event) != nil {
		return false
	}
	switch event.Type {
	case "ping", "keepalive", "message_start":
		return true
	case "response.created", "response.in_progress":
		return !event.Response.Background // of a background job, the caller needs the id
	case "response.output_item.added":
		return event.Item.Type == "message" && len(event.Item.Content) == 0
	case "response.content_part.added":
		return event.Part.Type == "output_text" && event.Part.Text == ""
	case "content_block_start":
		return event.Block.Type == "text" && event.Block.Text == ""
	}
	for _, choice := range event.Choices {
		if choice.Text != "" || choice.FinishReason != "" {
			return false
		}
		for name, value := range choice.Delta {
			if name != "role" && isSet(value) {
				return false
			}
		}
	}
	return event.Choices != nil // Azure begins with an empty list
}
