package main

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stripe/stripe-go/v85"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// payment leaves the idempotency key to the SDK, as most callers do.
var payment = sdktest.Subject{
	Vendor: fake.Stripe,
	Preset: presets.Stripe,
	Call: func(ctx context.Context, t *transport.Transport) error {
		_, err := newClient(t).V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(500)})
		return err
	},
}

func TestProgram(t *testing.T) {
	t.Setenv("STRIPE_SECRET_KEY", "sk_test_123")
	got := payment.Runs(t, run, "STRIPE_SECRET_KEY", "pi_1", "42", "500")
	if got.Header.Get("Idempotency-Key") != "payment-42" || got.Header.Get("Authorization") != "Bearer sk_test_123" {
		t.Errorf("sent the headers %v", got.Header)
	}
}

func TestKitErrorsSurviveTheSDK(t *testing.T)     { payment.ErrorsSurvive(t) }
func TestThrottledPaymentIsRepeated(t *testing.T) { payment.RetriesThrottling(t) }

func TestPaymentsRideOutAnOutage(t *testing.T) {
	payment.RidesOutAnOutage(t, fake.Processed(fake.BadGateway))
}

func TestNoDoubleCharge(t *testing.T) {
	payment.RepeatedUnderOneKey(t, sdktest.Faults{
		"reset":        fake.Reset,
		"502":          fake.BadGateway,
		"409":          fake.Fail(http.StatusConflict),
		"cut body":     fake.CutBody,
		"should retry": fake.Fail(http.StatusBadRequest, "Stripe-Should-Retry", "true"),
	})
	payment.SentOnce(t, sdktest.Faults{
		"307":              fake.RedirectToSelf,
		"should not retry": fake.Fail(http.StatusInternalServerError, "Stripe-Should-Retry", "false"),
	})
}

func TestDeclinedCardIsNoFault(t *testing.T) {
	r := payment.Start(t)
	err := r.Call(fake.Reply(http.StatusPaymentRequired, `{"error":{"type":"card_error","code":"card_declined"}}`))
	if declined, ok := errors.AsType[*stripe.Error](err); !ok || declined.Code != stripe.ErrorCodeCardDeclined {
		t.Errorf("got %v, want card_declined", err)
	}
	r.Want(1, 0)
	r.WantFailures(0)
}

func TestOutageRefusesNoPayment(t *testing.T) {
	const calls = 21 // one more than opens the other presets' circuits
	r := payment.Start(t)
	r.Always(fake.Fail(http.StatusServiceUnavailable))
	for range calls {
		err := r.Call()
		if last, ok := errors.AsType[*stripe.Error](err); !ok || last.HTTPStatusCode != http.StatusServiceUnavailable {
			t.Fatalf("got %v, want Stripe's own 503", err)
		}
	}
	r.Want(4*calls, 0)
	r.MustCall(fake.OK)
}
