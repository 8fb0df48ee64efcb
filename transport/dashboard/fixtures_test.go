package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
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
