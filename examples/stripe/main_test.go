package main

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stripe/stripe-go/v85"

	"github.com/holdfast/holdfast/examples/internal/sdktest"
	"github.com/holdfast/holdfast/holdfasttest"
	fake "github.com/holdfast/holdfast/internal/testkit/fakevendor"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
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

func TestAReplayed500IsFinalAndHoldsNoPayment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const broken = `{"error":{"type":"api_error"}}`
		var stored atomic.Bool // every try of the bad payment has the same key
		vendor := holdfasttest.NewVendor(holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
			if !strings.Contains(string(body), "amount=500") {
				return holdfasttest.Answer(http.StatusOK, `{"id":"pi_1"}`)(req, body)
			}
			known := stored.Swap(true)
			if known {
				return holdfasttest.Answer(http.StatusInternalServerError, broken, "Idempotent-Replayed", "true")(req, body)
			}
			return holdfasttest.Answer(http.StatusInternalServerError, broken)(req, body)
		}))
		tr := rig.Transport(t, presets.Stripe(), transport.WithBase(vendor))
		for range 10 {
			ctx, report := policy.ContextWithReport(t.Context())
			params := &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(500)}
			params.SetIdempotencyKey("payment-42")
			_, err := newClient(tr).V1PaymentIntents.Create(ctx, params)
			if last, ok := errors.AsType[*stripe.Error](err); !ok || last.HTTPStatusCode != http.StatusInternalServerError || report.Effect() != policy.EffectPerhaps {
				t.Errorf("got %v with effect %v, want Stripe's 500 for a payment in doubt", err, report.Effect())
			}
		}
		began := time.Now()
		_, err := newClient(tr).V1PaymentIntents.Create(t.Context(), &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(7)})
		if err != nil || time.Since(began) > 0 {
			t.Errorf("a good payment got %v after %v", err, time.Since(began))
		}
		if got := vendor.Requests(); got != 12 {
			t.Errorf("%d requests, want one for each call, and one retry of the first 500", got)
		}
	})
}

func withRetriesOn(t *transport.Transport) *stripe.Backends {
	return stripe.NewBackendsWithConfig(&stripe.BackendConfig{HTTPClient: t.Client(), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull}})
}

func TestTheSDKsOwnRetriesChargeOnce(t *testing.T) {
	forgot := payment
	forgot.Call = func(ctx context.Context, t *transport.Transport) error {
		client := stripe.NewClient("sk_test_123", stripe.WithBackends(withRetriesOn(t)))
		_, err := client.V1PaymentIntents.Create(ctx, &stripe.PaymentIntentCreateParams{Amount: stripe.Int64(500)})
		return err
	}
	r := forgot.Start(t)
	r.MustCall(slices.Repeat([]fake.Step{fake.Processed(fake.Reset)}, 4)...) // the fifth request is the SDK's
	r.Want(5, 1)
}

func TestTheSDKsOwnRetriesReuseNoOAuthCode(t *testing.T) {
	sdktest.Subject{Preset: presets.Stripe, Call: func(ctx context.Context, t *transport.Transport) error {
		params := &stripe.OAuthTokenParams{Params: stripe.Params{Context: ctx}, Code: stripe.String("ac_1")}
		return withRetriesOn(t).Connect.Call(http.MethodPost, "/oauth/token", "sk_test_123", params, new(stripe.OAuthToken))
	}}.SentOnceDespiteTheSDK(t)
}
