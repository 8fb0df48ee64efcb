package bench

import (
	"context"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/resend/resend-go/v3"
	"github.com/stripe/stripe-go/v85"
	"github.com/twilio/twilio-go"
	twilioclient "github.com/twilio/twilio-go/client"
	twilioapi "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// BenchmarkSDK makes one call through each vendor's SDK, on a stub. holdfast
// runs the vendor's preset; the peers know nothing of the vendor.
func BenchmarkSDK(b *testing.B) {
	ctx := context.Background()
	zenRows := presets.ZenRows()
	zenRows.Rules.Sign = presets.ZenRowsKey("key")
	for _, row := range []struct {
		cfg    transport.Config
		answer string
		call   func(*http.Client) func() error
	}{
		{presets.Twilio(), `{"sid":"SM1","status":"queued"}`, func(c *http.Client) func() error {
			inner := &twilioclient.Client{Credentials: twilioclient.NewCredentials("AC1", "token"), HTTPClient: c}
			inner.SetAccountSid("AC1")
			sdk := twilio.NewRestClientWithParams(twilio.ClientParams{Client: inner})
			params := new(twilioapi.CreateMessageParams).SetTo("+15005550001").SetFrom("+15005550006").SetBody("hello")
			return func() error { return errOf(sdk.Api.CreateMessage(params)) }
		}},
		{presets.Stripe(), `{"id":"pi_1","object":"payment_intent","amount":100}`, func(c *http.Client) func() error {
			sdk := stripe.NewClient("sk_test_1", stripe.WithBackends(stripe.NewBackendsWithConfig(
				&stripe.BackendConfig{HTTPClient: c, MaxNetworkRetries: stripe.Int64(0)})))
			return func() error {
				params := &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(100), Currency: stripe.String("gbp")}
				return errOf(sdk.V1PaymentIntents.Create(ctx, params))
			}
		}},
		{presets.Resend(), `{"id":"1"}`, func(c *http.Client) func() error {
			sdk := resend.NewCustomClient(c, "re_1")
			mail := &resend.SendEmailRequest{From: "a@mail.test", To: []string{"b@mail.test"}, Subject: "hello", Text: "hello"}
			return func() error { return errOf(sdk.Emails.SendWithContext(ctx, mail)) }
		}},
		{presets.OpenRouter(), `{"id":"1","choices":[{"message":{"content":"hello"},"finish_reason":"stop"}]}`, func(c *http.Client) func() error {
			sdk := openai.NewClient(option.WithHTTPClient(c), option.WithMaxRetries(0),
				option.WithBaseURL("https://openrouter.ai/api/v1"), option.WithAPIKey("key"))
			params := openai.ChatCompletionNewParams{Model: "model", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hello")}}
			return func() error { return errOf(sdk.Chat.Completions.New(ctx, params)) }
		}},
		{zenRows, `<html></html>`, func(c *http.Client) func() error {
			caller := newCaller(ctx, b, http.MethodGet, "https://api.zenrows.com/v1/?url=https%3A%2F%2Fshop.test", nil)
			through := testkit.Func(c.Do)
			return func() error { return caller.call(through) }
		}},
	} {
		eachContender(b, row.cfg.Name, func(b *testing.B, c contender) {
			base := newStub()
			base.answer = []byte(row.answer)
			rt := c.wrap(b, base, nil)
			if c.name == holdfast.name {
				rt = newHoldfast(b, row.cfg, base, nil)
			}
			loop(b, row.call(&http.Client{Transport: rt}))
		})
	}
}

func errOf[T any](_ T, err error) error { return err }
