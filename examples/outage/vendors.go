package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/stripe/stripe-go/v85"
	"github.com/twilio/twilio-go/client"
	api "github.com/twilio/twilio-go/rest/api/v2010"

	"github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A call asks a vendor to act on one order.
type call func(ctx context.Context, order string) error

// A vendor is an SDK, set up in the two ways that the demo compares.
type vendor struct {
	fake   fakevendor.Vendor
	preset func() transport.Config
	// plain has the SDK's default settings, but for the route to the fake.
	plain   func(http.RoundTripper, *slog.Logger) call
	guarded func(*transport.Transport, *slog.Logger) call
}

var vendors = []vendor{{
	fake:   fakevendor.Twilio,
	preset: presets.Twilio,
	plain: func(base http.RoundTripper, _ *slog.Logger) call {
		return sendSMS(func(context.Context) *http.Client { return &http.Client{Transport: base, Timeout: 10 * time.Second} })
	},
	guarded: func(t *transport.Transport, _ *slog.Logger) call { return sendSMS(t.ClientFor) },
}, {
	fake:   fakevendor.Stripe,
	preset: presets.Stripe,
	plain: func(base http.RoundTripper, log *slog.Logger) call {
		return createPayment(&http.Client{Transport: base, Timeout: 80 * time.Second}, stripe.DefaultMaxNetworkRetries, log)
	},
	guarded: func(t *transport.Transport, log *slog.Logger) call { return createPayment(t.Client(), 0, log) },
}}

func sendSMS(clientFor func(context.Context) *http.Client) call {
	return func(ctx context.Context, order string) error {
		c := &client.Client{Credentials: client.NewCredentials("ACdemo", "demo"), HTTPClient: clientFor(ctx)}
		c.SetAccountSid("ACdemo")
		message := new(api.CreateMessageParams).SetFrom("+15005550006").SetTo("+15005550010").SetBody(order)
		_, err := api.NewApiServiceWithClient(c).CreateMessage(message)
		return err
	}
}

func createPayment(httpClient *http.Client, retries int64, log *slog.Logger) call {
	config := &stripe.BackendConfig{HTTPClient: httpClient, MaxNetworkRetries: &retries, LeveledLogger: stripeLog{log}}
	sc := stripe.NewClient("sk_test_demo", stripe.WithBackends(stripe.NewBackendsWithConfig(config)))
	return func(ctx context.Context, order string) error {
		_, err := sc.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{
			Amount: stripe.Int64(500), Currency: stripe.String("gbp"), Description: &order,
		})
		return err
	}
}

// stripeLog takes what the SDK would write to stderr by default: its errors.
type stripeLog struct{ log *slog.Logger }

func (s stripeLog) Errorf(format string, v ...any) { s.log.Error(fmt.Sprintf(format, v...)) }
func (stripeLog) Warnf(string, ...any)             {}
func (stripeLog) Infof(string, ...any)             {}
func (stripeLog) Debugf(string, ...any)            {}
