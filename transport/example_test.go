package transport_test

import (
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func ExampleNew() {
	dead := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer dead.Close()

	t, err := transport.New(presets.Default("orders"), policy.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	for range 100 {
		resp, err := t.Client().PostForm(dead.URL, nil)
		if errors.Is(err, policy.ErrOpen) {
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
	}
	stats := t.Stats()
	fmt.Println(stats.State, "after", stats.Failures, "failures;", stats.Rejects, "calls refused")
	// Output: OPEN after 5 failures; 95 calls refused
}

func ExampleChain() {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("the server got", r.Header.Get("Authorization"))
		<-r.Context().Done()
	}))
	defer server.Close()

	guard, err := policy.NewGuard(policy.Policy{Name: "search", Timeout: policy.Timeout{Total: 500 * time.Millisecond}})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: transport.Chain(nil,
		transport.Timeout(guard),
		transport.Sign(func(req *http.Request) error {
			req.Header.Set("Authorization", "Bearer token")
			return nil
		}),
	)}

	_, err = client.Get(server.URL)
	fmt.Println(errors.Unwrap(err))
	// Output:
	// the server got Bearer token
	// holdfast: "search": total timeout after 500ms
}

// Rules teach the kit a vendor that has no preset. This one answers 423 while a
// record is locked, and does nothing.
func ExampleRules() {
	answers := make(chan int, 2)
	answers <- http.StatusLocked
	answers <- http.StatusCreated
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(<-answers) }))
	defer server.Close()

	cfg := presets.Default("ledger")
	cfg.Rules.Judge = func(resp *http.Response, _ []byte, v transport.Verdict) transport.Verdict {
		if resp.StatusCode == http.StatusLocked {
			v.Retry = transport.RetryHarmless
		}
		return v
	}
	t, err := transport.New(cfg)
	if err != nil {
		log.Fatal(err)
	}

	resp, err := t.Client().PostForm(server.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 201 Created
}
