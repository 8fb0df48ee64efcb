// Stripe creates one payment intent through stripe-go.
//
//	STRIPE_SECRET_KEY=sk_test_... go run ./examples/stripe ORDER PENCE
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"

	"github.com/stripe/stripe-go/v85"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(policy.Redact(err))
	}
}

func run(ctx context.Context, args []string, out io.Writer, opts ...transport.Option) error {
	if len(args) != 2 {
		return errors.New("usage: stripe ORDER PENCE")
	}
	pence, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		return fmt.Errorf("PENCE must be a whole number, not %q", args[1])
	}
	if err := presets.CheckStripeEnv(); err != nil {
		return err
	}
	t, err := transport.New(presets.Stripe(), opts...)
	if err != nil {
		return err
	}

	intent, err := createPayment(ctx, newClient(t), args[0], pence)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, intent.ID, intent.Status)
	return err
}

func newClient(t *transport.Transport) *stripe.Client {
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		HTTPClient:        t.Client(),
		MaxNetworkRetries: stripe.Int64(0), // or they multiply holdfast's
		// Its own log quotes whole URLs.
		LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	return stripe.NewClient(os.Getenv("STRIPE_SECRET_KEY"), stripe.WithBackends(backends))
}

func createPayment(ctx context.Context, sc *stripe.Client, order string, pence int64) (*stripe.PaymentIntent, error) {
	params := &stripe.PaymentIntentCreateParams{Amount: &pence, Currency: stripe.String("gbp")}
	// A random key covers one call. This one also covers a second run for the order.
	params.SetIdempotencyKey("payment-" + order)
	return sc.V1PaymentIntents.Create(ctx, params)
}
