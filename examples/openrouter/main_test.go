package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

const (
	chunk      = `{"choices":[{"index":0,"delta":{"content":"la"}}]}`
	errorChunk = `{"error":{"code":500,"message":"provider went away"}}`
)

var (
	completion = sdktest.Subject{
		Vendor: fake.OpenRouter,
		Preset: presets.OpenRouter,
		Call: func(ctx context.Context, t *transport.Transport) error {
			return complete(ctx, newClient(t), question("a/model", "hi"), io.Discard)
		},
	}
	// After any of these the completion may have been billed.
	billed = sdktest.Faults{
		"reset":    fake.Reset,
		"cut body": fake.CutBody,
		"504":      fake.Fail(http.StatusGatewayTimeout),
		"307":      fake.RedirectToSelf,
	}
)

func TestProgram(t *testing.T) {
	t.Setenv("OPENROUTER_API_KEY", "sk-or-123")
	t.Setenv("OPENAI_API_KEY", "for-another-vendor")
	got := completion.Runs(t, run, "OPENROUTER_API_KEY", "Hello\n", "a/model", "hi")
	if got.URL.Path != "/api/v1/chat/completions" || got.Header.Get("Authorization") != "Bearer sk-or-123" {
		t.Errorf("sent the headers %v to %s", got.Header, got.URL.Path)
	}
}

func TestProgramStreams(t *testing.T) {
	t.Setenv("OPENROUTER_API_KEY", "sk-or-123")
	r := completion.Start(t)
	r.Script(fake.Events(0, nil, chunk, chunk, "[DONE]"))
	var out strings.Builder
	err := run(t.Context(), []string{"-stream", "a/model", "hi"}, &out, transport.WithBase(r.Base()))
	if err != nil || out.String() != "lala\n" {
		t.Errorf("printed %q and returned %v", out.String(), err)
	}
}

func TestKitErrorsSurviveTheSDK(t *testing.T) { completion.ErrorsSurvive(t) }
func TestNothingIsBilledTwice(t *testing.T)   { completion.SentOnce(t, billed) }
func TestErrorUnder200Opens(t *testing.T) {
	completion.OpensOn(t, fake.Reply(http.StatusOK, errorChunk))
}

func TestCompletionsRideOutAnOutage(t *testing.T) {
	completion.RidesOutAnOutage(t, fake.Fail(http.StatusServiceUnavailable))
}

func TestAnswersWithoutOutputAreRepeated(t *testing.T) {
	r := completion.Start(t)
	r.MustCall(fake.Fail(http.StatusTooManyRequests), fake.Fail(http.StatusBadGateway), fake.Fail(http.StatusServiceUnavailable))
	r.Want(4, 1)
}

func TestHalfAnAnswerIsAnError(t *testing.T) {
	for _, body := range []string{
		`{"error":{"code":502},"choices":[{"message":{"content":"Hel"}}]}`,
		`{"choices":[{"finish_reason":"error","error":{"code":502},"message":{"content":"Hel"}}]}`,
	} {
		r := completion.Start(t)
		if err := r.Call(fake.Reply(http.StatusOK, body)); err == nil {
			t.Errorf("%s passed for a completion", body)
		}
		r.WantFailures(1)
	}
}

func TestNoCredit(t *testing.T) {
	err := completion.Start(t).Call(fake.Fail(http.StatusPaymentRequired))
	if api, ok := errors.AsType[*openai.Error](err); !ok || api.StatusCode != http.StatusPaymentRequired || api.Message != "fake error" {
		t.Errorf("got %v, want the SDK's error with OpenRouter's message", err)
	}
	completion.OpensOn(t, fake.Fail(http.StatusPaymentRequired))
}

func TestOneModelsOutageShutsOutNoOther(t *testing.T) {
	sdktest.Topics{Preset: presets.OpenRouter, Good: `{"choices":[{"message":{"content":"Hi"}}]}`, Call: func(ctx context.Context, t *transport.Transport, model string) error {
		return complete(ctx, newClient(t), question(model, "hi"), io.Discard)
	}}.StayApart(t, holdfasttest.Answer(http.StatusBadGateway, `{"error":{"code":502}}`))
}

func TestStreams(t *testing.T) {
	const total = time.Second
	isStreamError := func(err error) bool {
		_, ok := errors.AsType[*ssestream.StreamError](err)
		return ok
	}
	is := func(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }
	for name, c := range map[string]struct {
		step     fake.Step
		text     string
		wantErr  func(error) bool
		failures int64
	}{
		"outlives the total": {fake.Events(total/5, nil, append(slices.Repeat([]string{chunk}, 6), "[DONE]")...), "lalalalalala", is(nil), 0},
		"stalls":             {fake.Events(0, fake.Hang, chunk), "la", is(policy.ErrTimeout), 1},
		"breaks":             {fake.Events(0, fake.Reset, chunk), "la", is(io.ErrUnexpectedEOF), 1},
		"ends too soon":      {fake.Events(0, nil, chunk), "la", is(io.ErrUnexpectedEOF), 1},
		"carries an error":   {fake.Events(0, nil, chunk, errorChunk), "la", isStreamError, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := completion.Start(t, func(cfg *transport.Config) { cfg.Timeout.Total, cfg.Retry.MinTime = total, 0 })
			r.Always(fake.Processed(c.step))
			var out strings.Builder
			err := stream(t.Context(), newClient(r.Transport), question("a/model", "hi"), &out)
			if !c.wantErr(err) || out.String() != c.text {
				t.Errorf("got %q and %v", out.String(), err)
			}
			r.Want(1, 1)
			r.WantFailures(c.failures)
		})
	}
}

func TestErrorTypesInEachFormat(t *testing.T) {
	for name, c := range map[string]struct {
		call    func(context.Context, *transport.Transport) error
		problem string // its verb takes the error_type
	}{
		"completions": {completion.Call, `{"error":{"message":"no","metadata":{"error_type":%q}}}`},
		"responses": {func(ctx context.Context, t *transport.Transport) error {
			client := newClient(t)
			_, err := client.Responses.New(ctx, responses.ResponseNewParams{Model: "a/model"})
			return err
		}, `{"status":"failed","error":{"code":"server_error","message":"no"},"error_type":%q}`},
		"messages": {func(ctx context.Context, t *transport.Transport) error {
			client := anthropic.NewClient(anthropicoption.WithBaseURL("https://openrouter.ai/api"), anthropicoption.WithAPIKey("sk-or-123"),
				anthropicoption.WithHTTPClient(t.Client()), anthropicoption.WithMaxRetries(0))
			_, err := client.Messages.New(ctx, anthropic.MessageNewParams{Model: "a/model", MaxTokens: 1})
			return err
		}, `{"type":"error","error":{"type":"api_error","message":"no","error_type":%q}}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := sdktest.Subject{Vendor: fake.OpenRouter, Preset: presets.OpenRouter, Call: c.call}.Start(t)
			for range 10 {
				_ = r.Call(fake.Reply(http.StatusOK, fmt.Sprintf(c.problem, "content_policy_violation"))) // the SDKs miss it
			}
			r.MustCall(fake.Reply(http.StatusTooManyRequests, fmt.Sprintf(c.problem, "rate_limit_exceeded")))
			r.Want(12, 1)
			r.WantFailures(0)
		})
	}
}
