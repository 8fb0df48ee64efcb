package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func init() { sdktest.OnlyEnv("OPENAI_API_KEY", "sk-123") }

var completion = sdktest.Subject{Vendor: fake.OpenAI, Preset: presets.OpenAI, Call: func(ctx context.Context, t *transport.Transport) error {
	client := newClient(t)
	_, err := client.Chat.Completions.New(ctx, question("model", "Hi"))
	return err
}}

func TestProgram(t *testing.T) { completion.Runs(t, run, "OPENAI_API_KEY", "Hello", "model", "Hi") }

func TestKitErrorsSurviveTheSDK(t *testing.T) { completion.ErrorsSurvive(t) }

func TestCompletionsWaitOutAnOverload(t *testing.T) {
	completion.RidesOutAnOutage(t, fake.Reply(http.StatusServiceUnavailable, `{"error":{"code":"server_is_overloaded"}}`))
}

func TestNoCompletionIsBilledTwice(t *testing.T) {
	completion.SentOnce(t, sdktest.Faults{
		"reset": fake.Reset, "cut": fake.Reply(http.StatusOK, "{", "Content-Length", "9"), "502": fake.BadGateway,
		"503": fake.Fail(http.StatusServiceUnavailable, "X-Should-Retry", "true"), "307": fake.RedirectToSelf,
	})
}

func TestSpentQuota(t *testing.T) {
	spent := fake.Reply(http.StatusTooManyRequests, `{"error":{"type":"insufficient_quota","code":"credit_balance_exhausted"}}`)
	if problem, ok := errors.AsType[*openai.Error](completion.Start(t).Call(spent)); !ok || problem.Code != "credit_balance_exhausted" {
		t.Errorf("got %v, want the SDK's error", problem)
	}
	completion.OpensOn(t, spent)
}

func TestStreamWithOnlyKeepAlives(t *testing.T) {
	r := completion.Start(t, func(cfg *transport.Config) { cfg.Timeout.FirstEvent = 50 * time.Millisecond })
	r.Script(fake.Processed(fake.Events(0, fake.Hang, `{"type":"keepalive"}`)))
	client := newClient(r.Transport)
	chunks := client.Chat.Completions.NewStreaming(t.Context(), question("model", "Hi"))
	if chunks.Next() || !errors.Is(chunks.Err(), policy.ErrTimeout) {
		t.Errorf("got %v, want a timeout", chunks.Err())
	}
	r.Want(1, 1)
}

func TestAnErrorAboutOneRequestShutsOutNoOther(t *testing.T) {
	for status, body := range map[int]string{
		http.StatusTooManyRequests: `{"error":{"type":"tokens","code":"rate_limit_exceeded","message":"Request too large for model in organization o on tokens per min (TPM)"}}`,
		http.StatusUnauthorized:    `{"error":{"type":"invalid_request_error","code":null,"message":"You have insufficient permissions for this operation. Missing scopes: model.request."}}`,
	} {
		r := completion.Start(t, func(cfg *transport.Config) { *cfg = presets.OpenAI() })
		for range 10 {
			if problem, ok := errors.AsType[*openai.Error](r.Call(fake.Reply(status, body))); !ok || problem.StatusCode != status {
				t.Fatalf("got %v, want the SDK's error for a %d", problem, status)
			}
		}
		r.MustCall()
		r.Want(11, 1)
		r.WantFailures(0)
	}
}

func TestASpentProjectShutsOutNoOther(t *testing.T) {
	in := func(project string) sdktest.Subject {
		s := completion
		s.Call = func(ctx context.Context, t *transport.Transport) error {
			client := newClient(t)
			_, err := client.Chat.Completions.New(ctx, question("model", "Hi"), option.WithProject(project))
			return err
		}
		return s
	}
	r := in("spent").OpensOn(t, fake.Reply(http.StatusTooManyRequests, `{"error":{"code":"project_spend_limit_exceeded"}}`))
	r.Always(fake.OK)
	if err := in("other").Call(t.Context(), r.Transport); err != nil {
		t.Error(err)
	}
}

func TestAgentEventsAreRepeatedOnlyWithAKey(t *testing.T) {
	for requests, params := range map[int]openai.BetaAgentSessionEventNewParams{1: {}, 2: {IdempotencyKey: openai.String("turn-1")}} {
		r := completion.Start(t)
		r.Script(fake.BadGateway)
		client := newClient(r.Transport)
		if err := client.Beta.Agents.Sessions.Events.New(t.Context(), "session", params); (err == nil) != (requests == 2) {
			t.Errorf("with the key %q: %v", params.IdempotencyKey.Value, err)
		}
		r.Want(requests, requests-1)
	}
}

var models = sdktest.Topics{Preset: presets.OpenAI, Good: `{"choices":[]}`, Call: func(ctx context.Context, t *transport.Transport, model string) error {
	client := newClient(t)
	_, err := client.Chat.Completions.New(ctx, question(model, "Hi"))
	return err
}}

func TestOneModelShutsOutNoOther(t *testing.T) {
	models.StayApart(t, holdfasttest.Status(http.StatusInternalServerError))
	models.StayApart(t, holdfasttest.Throttle(20*time.Second))
}

func TestSlowAnswersAndLongWaits(t *testing.T) { models.OutlastsModelTroubles(t) }

func TestTheSDKsOwnRetriesBillNothing(t *testing.T) {
	forgot := completion
	forgot.Call = func(ctx context.Context, t *transport.Transport) error {
		client := openai.NewClient(option.WithHTTPClient(t.Client()))
		_, err := client.Chat.Completions.New(ctx, question("model", "Hi"))
		return err
	}
	forgot.SentOnceDespiteTheSDK(t)
	if _, typed := errors.AsType[*openai.Error](forgot.Start(t).Call(fake.Fail(http.StatusInternalServerError))); !typed {
		t.Error("a 500 did not give the SDK's error")
	}
}

func TestAResponseThatEndsTooSoonIsAnError(t *testing.T) {
	r := completion.Start(t)
	r.Script(fake.Events(0, nil, `{"type":"response.output_text.delta","delta":"Hel"}`))
	client := newClient(r.Transport)
	events := client.Responses.NewStreaming(t.Context(), responses.ResponseNewParams{Model: "model"})
	defer events.Close()
	if !events.Next() || events.Next() || !errors.Is(events.Err(), io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want one event and an error", events.Err())
	}
	r.WantFailures(1)
}
