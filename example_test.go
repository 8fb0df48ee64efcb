package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/jarcoal/httpmock"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// flakyServer answers 503 so many times, and 200 from then on.
func flakyServer(failures int64) (*httptest.Server, *atomic.Int64) {
	requests := new(atomic.Int64)
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) <= failures {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})), requests
}

func Example() {
	server, requests := flakyServer(2)
	defer server.Close()

	t, err := transport.New(presets.Stripe())
	client := t.Client() // give this to the SDK
	if err != nil {
		log.Fatal(err)
	}

	resp, err := client.PostForm(server.URL+"/v1/charges", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", requests.Load(), "attempts")
	// Output: 200 OK after 3 attempts
}

func Example_errors() {
	server, _ := flakyServer(0)
	server.Close()
	cfg := presets.Twilio()
	cfg.Timeout.Total = 10 * time.Second
	cfg.Retry.Attempts = 2
	t, err := transport.New(cfg)
	if err != nil {
		log.Fatal(err)
	}

	_, err = t.Client().PostForm(server.URL, nil)
	switch {
	case policy.NotSent(err):
		fmt.Println("not sent: safe to queue and send again")
	case errors.Is(err, policy.ErrTimeout):
		fmt.Println("timed out: it may have been sent")
	case err != nil:
		fmt.Println("failed: it may have been sent")
	}
	// Output: not sent: safe to queue and send again
}

func Example_oneRequest() {
	server, requests := flakyServer(1)
	defer server.Close()
	t, err := transport.New(presets.Default("search"))
	if err != nil {
		log.Fatal(err)
	}

	ctx := transport.ContextWithRepeat(context.Background(), true) // this POST only reads
	ctx = policy.ContextWithTimeout(ctx, 2*time.Minute)
	ctx = policy.ContextWithCircuit(ctx, "reports")
	resp, err := t.ClientFor(ctx).PostForm(server.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(requests.Load(), "attempts on circuit", t.Stats().Circuits[0].Key)
	// Output: 2 attempts on circuit reports
}

func Example_fromRetryablehttp() {
	server, requests := flakyServer(4)
	defer server.Close()

	cfg := presets.Default("api")
	cfg.Retry = policy.Retry{Attempts: 5, Base: 10 * time.Millisecond, Max: 20 * time.Millisecond}
	cfg.Rules.CheckRetry = retryablehttp.DefaultRetryPolicy
	cfg.Rules.Backoff = retryablehttp.LinearJitterBackoff
	t, err := transport.New(cfg)
	if err != nil {
		log.Fatal(err)
	}

	resp, err := t.Client().Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", requests.Load(), "attempts")
	// Output: 200 OK after 5 attempts
}

func Example_routesAndTenants() {
	cfg := presets.Default("search")
	cfg.Routes = []policy.Route{
		{Match: "POST /v1/reports/{id}", Timeout: &policy.Timeout{Total: 2 * time.Minute}},
		{Match: "POST /graphql", Repeatable: true}, // it only reads, so it may be retried
	}
	cfg.Limit = policy.Limit{Rate: 10, Pause: true, PerTenant: true}
	vendor := httpmock.NewMockTransport()
	vendor.RegisterResponder("POST", "/graphql", httpmock.NewStringResponder(503, "").Then(httpmock.NewStringResponder(200, "{}")))
	t, err := transport.New(cfg, transport.WithBase(vendor))
	if err != nil {
		panic(err)
	}
	ctx := policy.ContextWithTenant(context.Background(), "acme")
	resp, err := t.ClientFor(ctx).PostForm("https://search.example/graphql", nil)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.StatusCode, "after", vendor.GetTotalCallCount(), "requests")
	// Output: 200 after 2 requests
}
