package fallback_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/transport/fallback"
)

// stub stands in for the network. It answers with the URL that it was asked for.
var stub = transport.WithBase(holdfasttest.Behavior(func(req *http.Request, _ []byte) (*http.Response, error) {
	return testkit.Reply(http.StatusOK, "from "+req.URL.String()), nil
}))

func show(t *transport.Transport, url string) {
	_, body, err := testkit.Fetch(context.Background(), t.Client(), http.MethodGet, url, "")
	fmt.Println(body, err)
}

func Example() {
	t, err := transport.New(presets.Default("rates"), stub,
		fallback.LastGood(fallback.Cache{MaxAge: time.Hour}),
		fallback.Fixed(http.StatusOK, http.Header{"Content-Type": {"application/json"}}, `{"rates":[]}`),
	)
	if err != nil {
		log.Fatal(err)
	}
	show(t, "https://rates.example/gbp")
	t.Guard().ForceOpen()
	show(t, "https://rates.example/gbp")
	show(t, "https://rates.example/eur")
	// Output:
	// from https://rates.example/gbp <nil>
	// from https://rates.example/gbp <nil>
	// {"rates":[]} <nil>
}

func ExampleFailover() {
	const euKey = "the second region's key"

	euConfig := presets.Default("geocoder-eu")
	euConfig.Rules.Sign = func(req *http.Request) error {
		req.Header.Set("Authorization", "Bearer "+euKey)
		return nil
	}
	eu, err := transport.New(euConfig, stub)
	if err != nil {
		log.Fatal(err)
	}

	t, err := transport.New(presets.Default("geocoder"), fallback.Failover(fallback.Secondary{
		Transport: eu,
		URL:       "https://eu.geocoder.example",
		KeepPath:  true,
		KeepQuery: []string{"q"},
		DropQuery: []string{"key"},
	}))
	if err != nil {
		log.Fatal(err)
	}
	t.Guard().ForceOpen()
	show(t, "https://us.geocoder.example/v1/search?q=Leeds&key=secret")
	// Output: from https://eu.geocoder.example/v1/search?q=Leeds <nil>
}

func ExampleLayer() {
	cfg := presets.Default("rates")
	guard, err := policy.NewGuard(cfg.Policy)
	if err != nil {
		log.Fatal(err)
	}

	fallbacks, err := fallback.Layer(guard, &cfg.Rules, fallback.Fixed(http.StatusOK, nil, "no rates"))
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: transport.Chain(nil, fallbacks, transport.Breaker(guard, &cfg.Rules), transport.Timeout(guard))}

	guard.ForceOpen()
	fmt.Println(testkit.Fetch(context.Background(), client, http.MethodGet, "https://rates.example/gbp", ""))
	// Output: 200 no rates <nil>
}

func Example_ofYourOwn() {
	enqueue := func(req *http.Request) error {
		_, err := fmt.Println("queued", req.URL.Path)
		return err
	}

	queue := transport.WithFallback(func(req *http.Request, cause error) (*http.Response, error) {
		if req.Method != http.MethodPost || !policy.NotSent(cause) {
			return nil, cause // the call's own result stands
		}
		if err := enqueue(req); err != nil {
			return nil, err
		}
		return &http.Response{StatusCode: http.StatusAccepted}, nil
	})

	t, err := transport.New(presets.Default("events"), queue)
	if err != nil {
		log.Fatal(err)
	}
	t.Guard().ForceOpen()
	fmt.Println(testkit.Fetch(context.Background(), t.Client(), http.MethodPost, "https://events.example/signup", "{}"))
	// Output:
	// queued /signup
	// 202  <nil>
}
