package holdfasttest_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jarcoal/httpmock"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// pay stands for the code under test. It tries once a minute, with one key for the order.
func pay(ctx context.Context, client *http.Client, order string) error {
	for range 15 {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://api.stripe.com/v1/payment_intents?order="+order, nil)
		req.Header.Set("Idempotency-Key", order)
		if resp, err := client.Do(req); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			return nil
		}
		time.Sleep(time.Minute)
	}
	return fmt.Errorf("order %s is not paid", order)
}

func TestPaymentOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		vendor := holdfasttest.NewVendor(
			holdfasttest.LostReply.Times(1), // the card is charged, but no one hears of it
			holdfasttest.Status(503).For(10*time.Minute),
		)
		stripe, err := transport.New(presets.Stripe(), transport.WithBase(vendor))
		if err != nil {
			t.Fatal(err)
		}
		if err := pay(t.Context(), stripe.Client(), "A17"); err != nil || vendor.Effects() != 1 {
			t.Errorf("got %v, and %d charges", err, vendor.Effects())
		}
	})
}

func TestInFrontOfHTTPMock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := httpmock.NewMockTransport()
		mock.RegisterResponder(http.MethodPost, "=~/v1/payment_intents", httpmock.NewStringResponder(200, `{"id":"pi_1"}`))
		vendor := holdfasttest.NewVendor(holdfasttest.Refused.For(20 * time.Second))
		vendor.Base = mock
		stripe, err := transport.New(presets.Stripe(), transport.WithBase(vendor))
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		if err := pay(t.Context(), stripe.Client(), "A17"); err != nil || mock.GetTotalCallCount() != 1 || time.Since(began) > time.Minute {
			t.Errorf("got %v after %v, and the mock was called %d times", err, time.Since(began), mock.GetTotalCallCount())
		}
	})
}

// An SMS that is sent again after a lost reply arrives twice.
func Example() {
	vendor := holdfasttest.NewVendor(holdfasttest.LostReply.Times(1))
	client := &http.Client{Transport: vendor}
	for range 2 {
		if resp, err := client.PostForm("https://api.twilio.com/Messages.json", url.Values{"Body": {"hello"}}); err != nil {
			fmt.Println(err)
		} else if err := resp.Body.Close(); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(vendor.Requests(), "requests,", vendor.Duplicates(), "duplicate")
	// Output:
	// Post "https://api.twilio.com/Messages.json": read tcp: read: connection reset by peer
	// 2 requests, 1 duplicate
}

// A payment whose reply was lost is sent again with the same key.
func ExampleVendor_Seen() {
	vendor := holdfasttest.NewVendor(holdfasttest.LostReply.Times(1))
	stripe, err := transport.New(presets.Stripe(), transport.WithBase(vendor))
	if err != nil {
		log.Fatal(err)
	}
	if err := pay(context.Background(), stripe.Client(), "A17"); err != nil {
		log.Fatal(err)
	}
	for _, req := range vendor.Seen() {
		fmt.Println(req.Method, req.URL.Path, req.Header.Get("Idempotency-Key"))
	}
	// Output:
	// POST /v1/payment_intents A17
	// POST /v1/payment_intents A17
}
