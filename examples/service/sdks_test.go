package main

import (
	"context"
	"crypto/rand"
	"net/http"
	"testing"
	"testing/synctest"

	openrouter "github.com/OpenRouterTeam/go-sdk"
	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/resend/resend-go/v3"
	"github.com/slack-go/slack"
	"github.com/stripe/stripe-go/v85"
	"github.com/twilio/twilio-go"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func errorOf[T any](_ T, err error) error { return err }

// sdks has a call by each SDK as it comes, under the name of the guard that it should meet. By its
// source each turns to http.DefaultTransport, but for AWS's, which is given a client that does.
// No two completions are alike, or the retry of one could be taken for that of another.
var sdks = map[string]func(context.Context) error{
	"Anthropic": func(ctx context.Context) error {
		c := anthropic.NewClient(anthropicoption.WithAPIKey("key"))
		return errorOf(c.Messages.New(ctx, anthropic.MessageNewParams{Model: rand.Text(), MaxTokens: 1}))
	},
	"OpenAI": func(ctx context.Context) error {
		c := openai.NewClient(openaioption.WithAPIKey("key"))
		return errorOf(c.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: rand.Text()}))
	},
	"OpenRouter": func(ctx context.Context) error {
		return errorOf(openrouter.New(openrouter.WithSecurity("key")).Credits.GetCredits(ctx))
	},
	"GitHub": func(ctx context.Context) error {
		c, err := github.NewClient(github.WithAuthToken("token"))
		if err == nil {
			_, _, err = c.Issues.Create(ctx, "owner", "repo", github.CreateIssueRequest{Title: "Bug"})
		}
		return err
	},
	"Resend": func(ctx context.Context) error {
		return errorOf(resend.NewClient("re_key").Emails.SendWithContext(ctx, &resend.SendEmailRequest{}))
	},
	"Slack": func(ctx context.Context) error { return errorOf(slack.New("token").AuthTestContext(ctx)) },
	"Stripe": func(ctx context.Context) error {
		stripe.EnableTelemetry = false // or its one backend would use a channel from an earlier test's bubble
		return errorOf(stripe.NewClient("sk_test_123").V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{}))
	},
	"Twilio": func(context.Context) error {
		c := twilio.NewRestClientWithParams(twilio.ClientParams{Username: "AC1", Password: "token"})
		return errorOf(c.Api.CreateMessage(nil))
	},
	"Default": func(ctx context.Context) error {
		c := s3.New(s3.Options{Region: "eu-west-2", Credentials: aws.AnonymousCredentials{}, HTTPClient: http.DefaultClient})
		return errorOf(c.ListBuckets(ctx, nil))
	},
}

func TestEachSDKFindsTheMuxAndKeepsItsErrors(t *testing.T) {
	defer func(standard http.RoundTripper) { http.DefaultTransport = standard }(http.DefaultTransport)
	for name, call := range sdks {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mux, err := presets.ByHost(transport.WithBase(holdfasttest.Hang), policy.WithLogger(testkit.Quiet))
				testkit.Must(t, err)
				http.DefaultTransport = mux

				ctx, cancel := context.WithTimeout(t.Context(), budget)
				defer cancel()
				wantStatus(t, call(ctx), http.StatusGatewayTimeout)

				for _, g := range mux.Guards() {
					if g.Policy().Name == name {
						g.ForceOpen()
					}
				}
				wantStatus(t, call(t.Context()), http.StatusServiceUnavailable)
			})
		})
	}
}

func wantStatus(t *testing.T, err error, want int) {
	t.Helper()
	if got, _ := transport.StatusFor(err); got != want {
		t.Errorf("got %d for %v, want %d", got, err, want)
	}
}
