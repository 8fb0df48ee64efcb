package fakevendor_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit/fakevendor"
)

func TestBaseDialsOnlyTheVendorsHosts(t *testing.T) {
	server := fakevendor.Start(fakevendor.Twilio)
	defer server.Close()
	client := &http.Client{Transport: server.Base()}
	if _, err := client.Get("https://other.invalid/"); err == nil || !strings.Contains(err.Error(), "not a host of") {
		t.Errorf("got %v, want a refusal to dial", err)
	}
}

// The examples' claims of "no duplicate" mean nothing unless a fake can record one.
func TestRepeatsTakeEffectUnlessTheKeyIsHonoured(t *testing.T) {
	for _, c := range []struct {
		vendor   fakevendor.Vendor
		url, key string
		effects  int
	}{
		{fakevendor.Twilio, "https://api.twilio.com/Messages.json", "k", 2},
		{fakevendor.Stripe, "https://api.stripe.com/v1/payment_intents", "k", 1},
		{fakevendor.Stripe, "https://api.stripe.com/v1/payment_intents", "", 2},
		{fakevendor.Resend, "https://api.resend.com/emails", "k", 1},
		{fakevendor.Resend, "https://api.resend.com/domains", "k", 2},
	} {
		server := fakevendor.Start(c.vendor)
		t.Cleanup(server.Close)
		server.Script(fakevendor.Processed(fakevendor.BadGateway))
		for _, want := range []int{http.StatusBadGateway, http.StatusOK} {
			req, _ := http.NewRequest(http.MethodPost, c.url, nil)
			req.Header.Set("Idempotency-Key", c.key)
			resp, err := server.Base().RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			if resp.StatusCode != want {
				t.Errorf("%s: status %d, want %d", c.url, resp.StatusCode, want)
			}
		}
		if got := len(server.Effects()); got != c.effects {
			t.Errorf("%s with key %q: %d effects, want %d", c.url, c.key, got, c.effects)
		}
	}
}
