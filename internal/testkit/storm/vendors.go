package storm

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// A vendor is an API, and the preset that a user would choose for it.
type vendor struct {
	name      string // empty if it has no preset of its own
	host      string
	preset    func() transport.Config
	endpoints []endpoint
}

// An endpoint is one kind of request. In its path, {n} stands for an item's number and {w} for its name.
type endpoint struct {
	method, path string
	latency      time.Duration
	keyed        bool // it has an idempotency key, which the vendor honours
}

func (e endpoint) String() string { return fmt.Sprint(e.method, " ", e.path, " in ", e.latency, ";") }

const quick, usual, slow = 50 * time.Millisecond, 300 * time.Millisecond, 3 * time.Second

// plainVendor returns an API that has no preset of its own.
func plainVendor(dice *rand.Rand) vendor {
	endpoints := []endpoint{
		{method: http.MethodGet, path: "/v2/orders/{n}"},
		{method: http.MethodGet, path: "/v2/users/{w}/avatar"},
		{method: http.MethodGet, path: "/v2/users/{w}/settings"},
		{method: http.MethodGet, path: "/search?q={w}"},
		{method: http.MethodPut, path: "/v2/documents/{w}"},
		{method: http.MethodDelete, path: "/v2/sessions/{n}"},
		{method: http.MethodPost, path: "/v2/events"},
		{method: http.MethodPost, path: "/v2/orders", keyed: true},
	}
	dice.Shuffle(len(endpoints), func(i, j int) { endpoints[i], endpoints[j] = endpoints[j], endpoints[i] })
	endpoints = endpoints[:oneOf(dice, 1, 2, 4, len(endpoints))]
	for i := range endpoints {
		endpoints[i].latency = oneOf(dice, quick, quick, usual, usual, usual, slow)
	}
	return vendor{host: "vendor.test", preset: func() transport.Config { return presets.Default("api") }, endpoints: endpoints}
}

var vendors = []vendor{
	{"Twilio", "api.twilio.com", presets.Twilio, []endpoint{
		{http.MethodPost, "/2010-04-01/Accounts/AC1/Messages.json", usual, false},
		{http.MethodGet, "/2010-04-01/Accounts/AC1/Messages/SM{n}.json", quick, false},
	}},
	{"Stripe", "api.stripe.com", presets.Stripe, []endpoint{
		{http.MethodPost, "/v1/payment_intents", usual, true},
		{http.MethodGet, "/v1/customers/cus_{w}", quick, false},
	}},
	{"Resend", "api.resend.com", presets.Resend, []endpoint{
		{http.MethodPost, "/emails", usual, true},
		{http.MethodGet, "/emails/{n}", quick, false},
	}},
	{"GitHub", "api.github.com", presets.GitHub, []endpoint{
		{http.MethodGet, "/repos/acme/{w}/issues", usual, false},
		{http.MethodGet, "/users/{w}", quick, false},
		{http.MethodPost, "/repos/acme/site/issues/{n}/comments", usual, false},
	}},
	{"OpenAI", "api.openai.com", presets.OpenAI, []endpoint{
		{http.MethodPost, "/v1/chat/completions", slow, false},
		{http.MethodPost, "/v1/embeddings", usual, false},
	}},
}
