package transport_test

import (
	"errors"
	"net/http"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/internal/testkit/storm"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// The rows of the table in docs/rollout.md.
const (
	callsRetried = iota
	callsHeld
	callsRefused
	goodCallsRefused
	forecastRows
)

// forecast plays a storm under Observe and then with the guard on, and counts the calls of each row.
func forecast(t *testing.T, s storm.Storm) (observed, actual [forecastRows]int64) {
	var kit *transport.Transport
	var mu sync.Mutex
	good := map[string]bool{} // the calls that succeed when left alone
	s.Play(t, func(preset transport.Config, vendor http.RoundTripper) http.RoundTripper {
		kit = rig.Transport(t, observing(preset), transport.WithBase(vendor))
		return testkit.Func(func(req *http.Request) (*http.Response, error) {
			resp, err := kit.RoundTrip(req)
			mu.Lock()
			defer mu.Unlock()
			good[req.Header.Get("X-Item")] = err == nil && resp.StatusCode == http.StatusOK
			return resp, err
		})
	})
	stats := kit.Stats()
	observed = [...]int64{stats.Retries, stats.Held, stats.Rejects, stats.RejectsSucceeded}

	s.Play(t, func(preset transport.Config, vendor http.RoundTripper) http.RoundTripper {
		sent := map[string]int{}
		kit = rig.Transport(t, preset, transport.WithBase(testkit.Func(func(req *http.Request) (*http.Response, error) {
			mu.Lock()
			item := req.Header.Get("X-Item")
			sent[item]++
			if sent[item] == 2 {
				actual[callsRetried]++
			}
			mu.Unlock()
			return vendor.RoundTrip(req)
		})))
		return testkit.Func(func(req *http.Request) (*http.Response, error) {
			resp, err := kit.RoundTrip(req)
			mu.Lock()
			defer mu.Unlock()
			if errors.Is(err, policy.ErrOpen) && good[req.Header.Get("X-Item")] {
				actual[goodCallsRefused]++
			}
			return resp, err
		})
	})
	actual[callsHeld], actual[callsRefused] = kit.Stats().Held, kit.Stats().Rejects
	return observed, actual
}

func TestObservingBesideARealGuard(t *testing.T) {
	onlyInFull(t)
	type figures struct{ observed, actual, near int64 }
	published := [forecastRows]figures{
		callsRetried: {3900, 4000, 90}, callsHeld: {4400, 5600, 89}, callsRefused: {4600, 5900, 94}, goodCallsRefused: {2700, 2600, 97},
	}
	var got [forecastRows]figures
	for seed := range uint64(100) {
		observed, actual := forecast(t, storm.Draw(1+seed))
		for row, o := range observed {
			a := actual[row]
			got[row].observed += o
			got[row].actual += a
			if max(o-a, a-o) <= max(a/4, 10) {
				got[row].near++
			}
		}
	}
	t.Logf("%+v", got)
	// A real guard's backoff is random, and moves its figures by a few percent.
	within := func(got, want int64) bool { return 10*max(got-want, want-got) <= want }
	for row, want := range published {
		if g := got[row]; !within(g.observed, want.observed) || !within(g.actual, want.actual) || g.near < want.near-5 {
			t.Errorf("row %d: got %+v, want about %+v", row, g, want)
		}
	}
}
