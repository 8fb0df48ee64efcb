// Package traffic makes calls for the dashboard to show, in its tests with and without a browser.
package traffic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// ErrDown is what a failed call ends with.
var ErrDown = errors.New("down")

// HairTrigger opens at the first failure, and stays open for longer than any test.
var HairTrigger = policy.Breaker{Consecutive: 1, Reset: time.Hour}

// Call makes one call on a circuit, which ends with err.
func Call(g *policy.Guard, key string, err error) { SlowCall(g, key, 0, err) }

// SlowCall is a Call that takes time.
func SlowCall(g *policy.Guard, key string, takes time.Duration, err error) {
	_, _ = policy.Do(policy.ContextWithCircuit(context.Background(), key), g, func(context.Context) (int, error) {
		time.Sleep(takes)
		return 0, err
	})
}

// Host names a circuit of a Crowd.
func Host(i int) string { return fmt.Sprintf("host-%04d.example", i) }

// Crowd returns a guard with so many healthy circuits.
func Crowd(tb testing.TB, circuits int) *policy.Guard {
	g := rig.Guard(tb, policy.Policy{Name: "Crawler", Breaker: HairTrigger})
	for i := range circuits {
		Call(g, Host(i), nil)
	}
	return g
}

// ToRefunds picks one of the routes of KeepCalling.
func ToRefunds(r *http.Request) bool { return r.URL.Path == "/v1/refunds" }

// Stall sends the headers of a 200, and then nothing.
var Stall holdfasttest.Behavior = func(req *http.Request, _ []byte) (*http.Response, error) {
	body, w := io.Pipe()
	context.AfterFunc(req.Context(), func() { w.CloseWithError(context.Cause(req.Context())) })
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body, ContentLength: 100}, nil
}

// KeepCalling starts a call at each interval until the test ends. One in five is to refunds.
func KeepCalling(t *testing.T, tr *transport.Transport, interval time.Duration) {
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
