package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

// picking returns a vendor that chooses its behaviour for each request.
func picking(pick func(*http.Request) holdfasttest.Behavior) holdfasttest.Behavior {
	return func(req *http.Request, body []byte) (*http.Response, error) { return pick(req)(req, body) }
}

// callWith makes a call such as "GET /v1/things", with a key unless that is empty.
func callWith(r *rig.Rig, call, key string) testkit.Result {
	method, path, _ := strings.Cut(call, " ")
	req := testkit.Request(r.T.Context(), r.T, method, "https://vendor.test"+path, nil)
	if key != "" {
		req.Header.Set("Authorization", key)
	}
	return testkit.Do(r.Client(), req)
}

// poll makes rounds of calls, 1.3 s apart, in which a bad route always comes first. It returns how
// many of the good reads were refused.
func poll(r *rig.Rig, rounds int, bad func(round int) string) int64 {
	var refused atomic.Int64
	var calls sync.WaitGroup
	for round := range rounds {
		calls.Go(func() { callWith(r, "GET "+bad(round), "") })
		for n := range 5 {
			time.Sleep(10 * time.Millisecond)
			calls.Go(func() {
				if errors.Is(callWith(r, fmt.Sprint("GET /v1/good", n), "").Err, policy.ErrOpen) {
					refused.Add(1)
				}
			})
			calls.Go(func() { callWith(r, "POST /other", "") })
		}
		time.Sleep(1250 * time.Millisecond)
	}
	calls.Wait()
	return refused.Load()
}

func TestABrokenRouteCannotTakeEveryProbe(t *testing.T) {
	const perMinute = 5 * 47 // good reads
	oneURL := func(int) string { return "/v1/bad" }
	for name, test := range map[string]struct {
		bad       func(round int) string
		readsOnly bool // so that it is a part which opens, around that of the bad route
		minutes   int64
	}{
		"one URL":            {oneURL, false, 2},
		"two URLs":           {func(round int) string { return []string{"/v1/bad", "/v1/badder"}[round%2] }, false, 3},
		"one route":          {func(round int) string { return fmt.Sprint("/v1/bad/", round) }, false, 3},
		"inside a wide part": {oneURL, true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var down atomic.Bool
				r := rig.New(t, presets.Default("api"), picking(func(req *http.Request) holdfasttest.Behavior {
					switch {
					case down.Load() && !test.readsOnly:
						return holdfasttest.Refused
					case strings.HasPrefix(req.URL.Path, "/v1/bad"), down.Load() && req.Method == http.MethodGet:
						return holdfasttest.Status(http.StatusServiceUnavailable)
					default:
						return holdfasttest.Healthy
					}
				}))
				if test.readsOnly {
					poll(r, 50, test.bad)
					r.WantState(policy.Open)
				}
				down.Store(true)
				if poll(r, 40, test.bad) == 0 {
					t.Fatal("nothing opened")
				}
				down.Store(false)
				if refused := poll(r, 300, test.bad); refused > test.minutes*perMinute {
					t.Errorf("%d good calls were refused after the vendor was back, want those of %d min at most", refused, test.minutes)
				}
			})
		})
	}
}

func TestABackoffDoesNotKeepOthersFromProbing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := warm(t, presets.Default("api"))
		vendor := holdfasttest.NewVendor(holdfasttest.Status(http.StatusServiceUnavailable))
		r.SetVendor(vendor)
		read := r.Start(t.Context()) // it is the best probe, and its backoff grows to 10 s
		steadily(5, 25*time.Second, func() (int, string, error) {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			return r.Post(ctx)
		})
		testkit.Must(t, <-read) // it gets its last 503
		seen := vendor.Seen()
		for i := 1; i < len(seen); i++ {
			if gap := seen[i].At.Sub(seen[i-1].At); gap > 4*time.Second { // the pace of writes
				t.Errorf("there was no probe for %v", gap)
			}
		}
	})
}

func TestARedirectCanProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, rig.NoHold(presets.Default("api")), holdfasttest.Refused)
		r.GetMany(5, 1)
		r.SetVendor(picking(func(req *http.Request) holdfasttest.Behavior {
			if req.URL.Host == "other.test" {
				return holdfasttest.Status(http.StatusFound, "Location", rig.URL).After(3 * time.Second)
			}
			return holdfasttest.Healthy
		}))
		time.Sleep(59 * time.Second)
		time.AfterFunc(2*time.Second, func() { r.Stats() }) // which notices that the period has ended
		testkit.Must(t, testkit.Get(t.Context(), r.Client(), "https://other.test/"))
		testkit.Equal(t, "openings", len(r.Events(policy.Opened)), 1)
		r.WantState(policy.Closed)
	})
}
