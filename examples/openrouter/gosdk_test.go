package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"testing"

	openrouter "github.com/OpenRouterTeam/go-sdk"
	"github.com/OpenRouterTeam/go-sdk/models/components"
	"github.com/OpenRouterTeam/go-sdk/models/sdkerrors"
	"github.com/OpenRouterTeam/go-sdk/retry"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// newGoSDKClient is the recipe for OpenRouter's own SDK.
func newGoSDKClient(t *transport.Transport) *openrouter.OpenRouter {
	return openrouter.New(
		openrouter.WithSecurity(os.Getenv("OPENROUTER_API_KEY")),
		openrouter.WithClient(t.Client()),
		openrouter.WithRetryConfig(retry.Config{Strategy: "none"}),
	)
}

var goSDK = chatWith(newGoSDKClient)

func chatWith(client func(*transport.Transport) *openrouter.OpenRouter) sdktest.Subject {
	return sdktest.Subject{Vendor: fake.OpenRouter, Preset: presets.OpenRouter, Call: func(ctx context.Context, t *transport.Transport) error {
		message := components.CreateChatMessagesUser(components.ChatUserMessage{
			Content: components.CreateChatUserMessageContentStr("hi"),
		})
		_, err := client(t).Chat.Send(ctx, components.ChatRequest{Messages: []components.ChatMessages{message}}, nil)
		return err
	}}
}

func TestGoSDKsOwnRetriesBillNothing(t *testing.T) {
	chatWith(func(t *transport.Transport) *openrouter.OpenRouter {
		return openrouter.New(openrouter.WithSecurity("sk-or-123"), openrouter.WithClient(t.ClientFor(context.Background())))
	}).SentOnceDespiteTheSDK(t)
}

func TestKitErrorsSurviveGoSDK(t *testing.T)  { goSDK.ErrorsSurvive(t) }
func TestGoSDKBillsNothingTwice(t *testing.T) { goSDK.SentOnce(t, billed) }

func TestGoSDKRidesOutAnOutage(t *testing.T) {
	goSDK.RidesOutAnOutage(t, fake.Fail(http.StatusServiceUnavailable))
}

func TestGoSDKErrorIsIntact(t *testing.T) {
	r := goSDK.Start(t)
	r.Always(fake.Fail(http.StatusBadGateway))
	err := r.Call()
	if _, ok := errors.AsType[*sdkerrors.BadGatewayResponseError](err); !ok {
		t.Errorf("got %v, want the SDK's error for a 502", err)
	}
	r.Want(4, 0)
}

func TestErrorUnder200CountsThoughGoSDKMissesIt(t *testing.T) {
	r := goSDK.Start(t)
	r.MustCall(fake.Reply(http.StatusOK, errorChunk))
	r.WantFailures(1)
}
