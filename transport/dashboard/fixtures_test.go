package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

var errDown = errors.New("down")

// hairTrigger opens at the first failure, and stays open for longer than any test.
var hairTrigger = policy.Breaker{Consecutive: 1, Reset: time.Hour}

// call makes one call on a circuit, which ends with err.
func call(g *policy.Guard, key string, err error) { slowCall(g, key, 0, err) }

func slowCall(g *policy.Guard, key string, takes time.Duration, err error) {
	_, _ = policy.Do(policy.ContextWithCircuit(context.Background(), key), g, func(context.Context) (int, error) {
		time.Sleep(takes)
		return 0, err
	})
}

func host(i int) string { return fmt.Sprintf("host-%04d.example", i) }

// crowd returns a guard with so many healthy circuits.
func crowd(tb testing.TB, circuits int) *policy.Guard {
	g := rig.Guard(tb, policy.Policy{Name: "Crawler", Breaker: hairTrigger})
	for i := range circuits {
		call(g, host(i), nil)
	}
	return g
}

func observing(cfg transport.Config) transport.Config {
	cfg.Observe = true
	return cfg
}

func toRefunds(r *http.Request) bool { return r.URL.Path == "/v1/refunds" }

// keepCalling starts a call at each interval until the test ends. One in five is to refunds.
func keepCalling(t *testing.T, tr *transport.Transport, interval time.Duration) {
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	paths := []string{"refunds", "customers", "charges", "invoices", "events"}
	calls.Go(func() {
		for i := 0; t.Context().Err() == nil; i++ {
			calls.Go(func() { _ = testkit.Get(t.Context(), tr.Client(), "http://api.test/v1/"+paths[i%len(paths)]) })
			_ = testkit.Sleep(t.Context(), interval)
		}
	})
}

var allowAna = WithControls(func(*http.Request) (string, bool) { return "ana", true })

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func get(h http.Handler, url string) *httptest.ResponseRecorder {
	return serve(h, httptest.NewRequest(http.MethodGet, url, nil))
}

func poll(t *testing.T, h http.Handler, query string) (v view) {
	t.Helper()
	w := get(h, "/?get=live&"+query)
	if err := json.Unmarshal(w.Body.Bytes(), &v); err != nil {
		t.Fatalf("status %d, %q: %v", w.Code, w.Body, err)
	}
	return v
}
