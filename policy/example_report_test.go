package policy_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func ExampleContextWithReport() {
	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer vendor.Close()
	t, err := transport.New(presets.Twilio())
	if err != nil {
		log.Panic(err)
	}
	send := func(ctx context.Context) { // as an SDK would, hiding the response
		if resp, err := t.ClientFor(ctx).PostForm(vendor.URL, nil); err == nil {
			resp.Body.Close()
		}
	}

	ctx, report := policy.ContextWithReport(context.Background())
	send(ctx)
	if wait, ok := report.TryAgain(); ok {
		fmt.Println("safe to send again in", wait.Round(time.Minute))
	}
	fmt.Println(report.Calls()[0].Stop)
	// Output:
	// safe to send again in 2m0s
	// the vendor asked for a longer wait than the policy allows
}

func ExamplePolicy_observe() {
	cfg := presets.Twilio()
	cfg.Observe = true
	t, err := transport.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Stats().Observing)

	p := t.Guard().Policy()
	p.Observe = false
	err = t.Guard().Update(p)
	fmt.Println(t.Stats().Observing, err)
	// Output:
	// true
	// false <nil>
}
