package transport_test

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func acme() transport.Config {
	cfg := presets.Default("Acme")
	cfg.Rules.NoRedirects, cfg.Rules.NoTraceHeaders = true, true

	// Acme remembers the Idempotency-Key of a POST for a day.
	cfg.Rules.NeedsKey = func(req *http.Request) bool { return req.Method == http.MethodPost }
	cfg.Rules.KeyLifetime = func(*http.Request) time.Duration { return 24 * time.Hour }

	cfg.Rules.Judge = func(resp *http.Response, _ []byte, v transport.Verdict) transport.Verdict {
		switch resp.StatusCode {
		case http.StatusUnauthorized: // the API key is dead
			v.Outcome = transport.AccountFailure
		case http.StatusLocked: // the record is busy, and nothing was done
			v.Retry = transport.RetryHarmless
		}
		return v
	}
	return cfg
}

// A preset of your own is a function that returns a Config.
func Example_ownPreset() {
	vendor := holdfasttest.NewVendor(holdfasttest.Status(http.StatusLocked).Times(1), holdfasttest.LostReply.Times(1))
	t, err := transport.New(acme(), transport.WithBase(vendor))
	if err != nil {
		log.Fatal(err)
	}
	resp, err := t.Client().PostForm("https://api.acme.example/orders", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.StatusCode, "after", vendor.Requests(), "requests, with", vendor.Effects(), "order")
	// Output: 200 after 3 requests, with 1 order
}
