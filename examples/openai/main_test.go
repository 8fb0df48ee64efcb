package main

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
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
