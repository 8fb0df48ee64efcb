package presets_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// serve returns a client that reaches handler over a single real connection.
func serve(t *testing.T, cfg transport.Config, handler http.HandlerFunc) (client *http.Client, url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	base := &http.Transport{MaxConnsPerHost: 1}
	t.Cleanup(base.CloseIdleConnections)
	cfg.Timeout.Total = 10 * time.Second // so that a fault fails the test soon
	cfg.Retry.MinTime = 0
	return rig.Transport(t, cfg, transport.WithBase(base)).Client(), server.URL
}

// net/http itself resends such requests when a connection that it reused breaks.
func TestARequestDroppedOnAReusedConnectionArrivesOnce(t *testing.T) {
	for _, c := range []struct {
		cfg    transport.Config
		method string
	}{
		{presets.ZenRows(), http.MethodGet},
		{presets.Twilio(), http.MethodPost},
		{presets.OpenRouter(), http.MethodPost},
		{presets.Resend(), http.MethodPost},
		{presets.Stripe(), http.MethodPost},
	} {
		t.Run(c.cfg.Name, func(t *testing.T) {
			var arrived atomic.Int32
			client, url := serve(t, c.cfg, func(_ http.ResponseWriter, req *http.Request) {
				if req.URL.Path != "/warm" {
					arrived.Add(1)
					panic(http.ErrAbortHandler)
				}
			})
			if err := testkit.Do(client, request(t, "GET "+url+"/warm")).Err; err != nil {
				t.Fatal(err)
			}
			// None of these vendors honours a key on this path.
			req := request(t, c.method+" "+url+"/oauth/token key")
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(payload)), nil }
			if err := testkit.Do(client, req).Err; err == nil || policy.NotSent(err) || arrived.Load() != 1 {
				t.Errorf("it arrived %d times and returned %v, want once and an error that admits it", arrived.Load(), err)
			}
		})
	}
}

// Twilio's SDK never closes the body of an error.
func TestAnErrorLeftOpenHoldsNoConnection(t *testing.T) {
	client, url := serve(t, presets.Twilio(), func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("wrong ", 2000), http.StatusBadRequest)
	})
	start := time.Now()
	for range 3 {
		if resp, err := client.Do(request(t, "POST "+url)); err != nil || resp.StatusCode != http.StatusBadRequest {
			t.Fatalf("got %v, %v", resp, err)
		}
	}
	if took := time.Since(start); took >= 10*time.Second {
		t.Errorf("the calls took %v: they waited for a timeout to free the connection", took)
	}
}
