package bench

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

const (
	pages    = 5000
	pageTime = 2 * time.Second
	patience = 8 * time.Second // for one attempt
)

// halving returns a capacity of 20 that is 10 from 200 s to 400 s.
func halving() func() int {
	start := time.Now()
	return func() int {
		if time.Since(start)/(200*time.Second) == 1 {
			return 10
		}
		return 20
	}
}

// A backlog is a vendor that refuses nothing: work beyond its capacity waits, and
// is done even if the caller has left.
type backlog struct {
	slots func() int
	mu    sync.Mutex
	free  [20]time.Time
}

func (v *backlog) RoundTrip(req *http.Request) (*http.Response, error) {
	v.mu.Lock()
	workers := v.free[:v.slots()]
	next := &workers[slices.Index(workers, slices.MinFunc(workers, time.Time.Compare))]
	took := max(time.Until(*next), 0) + pageTime
	*next = time.Now().Add(took)
	v.mu.Unlock()
	if err := testkit.Sleep(req.Context(), took); err != nil {
		return nil, err
	}
	return testkit.Reply(http.StatusOK, "page"), nil
}

// A haul is the result of a scrape.
type haul struct{ pages, seconds, requests int }

// scrape has 100 goroutines fetch the pages.
func scrape(t *testing.T, name string, vendor func() http.RoundTripper, wrap func(http.RoundTripper) http.RoundTripper) (h haul) {
	var useful, requests atomic.Int64
	synctest.Test(t, func(t *testing.T) {
		start, base := time.Now(), vendor()
		client := &http.Client{Transport: wrap(testkit.Func(func(req *http.Request) (*http.Response, error) {
			requests.Add(1)
			return base.RoundTrip(req)
		}))}
		testkit.Spread(pages, 100, func() {
			if status, _, _ := testkit.Fetch(t.Context(), client, http.MethodGet, apiURL, ""); status == http.StatusOK {
				useful.Add(1)
			}
		})
		h = haul{int(useful.Load()), int(time.Since(start).Round(time.Second).Seconds()), int(requests.Load())}
	})
	t.Logf("%-27s %d useful calls in %d s, from %d requests", name, h.pages, h.seconds, h.requests)
	return h
}

// failsafeLimited puts failsafe-go's adaptive limiter, with room to queue, under its retries.
func failsafeLimited(limiter func() adaptivelimiter.Builder[*http.Response]) func(http.RoundTripper) http.RoundTripper {
	return func(base http.RoundTripper) http.RoundTripper {
		retry := failsafehttp.NewRetryPolicyBuilder().
			WithMaxAttempts(attempts).WithBackoff(time.Second, longestWait).WithJitterFactor(0.25).ReturnLastFailure().Build()
		queueing := limiter().WithQueueing(100, 200).WithMaxWaitTime(3 * time.Minute).Build()
		return failsafehttp.NewRoundTripper(withTimeout(base, patience), retry, queueing)
	}
}

func TestAdaptiveLimitBesideFailsafe(t *testing.T) {
	for name, test := range map[string]struct {
		vendor func() http.RoundTripper
		stated haul
	}{
		"vendor answers 429": {func() http.RoundTripper { return &testkit.Plan{Slots: halving(), Work: pageTime} }, haul{pages, 609, 5092}},
		"vendor slows down":  {func() http.RoundTripper { return &backlog{slots: halving()} }, haul{pages, 606, 5000}},
	} {
		t.Run(name, func(t *testing.T) {
			vendor, stated := test.vendor, test.stated
			cfg := presets.Default("api")
			cfg.Timeout, cfg.Limit.Adaptive = policy.Timeout{Total: 3 * time.Minute, Attempt: patience}, true
			ours := scrape(t, "holdfast", vendor, func(base http.RoundTripper) http.RoundTripper { return newHoldfast(t, cfg, base, nil) })
			theirs := max(
				scrape(t, "failsafe-go", vendor, failsafeLimited(adaptivelimiter.NewBuilder[*http.Response])).pages,
				scrape(t, "failsafe-go, told the plan", vendor, failsafeLimited(func() adaptivelimiter.Builder[*http.Response] {
					return adaptivelimiter.NewBuilder[*http.Response]().WithLimits(1, 20, 20)
				})).pages,
			)
			if ours.pages != stated.pages || !near(ours.seconds, stated.seconds, 20) || !near(ours.requests-pages, stated.requests-pages, 20) {
				t.Errorf("got %+v, want about %+v", ours, stated)
			}
			if name == "vendor answers 429" && ours.pages <= theirs {
				t.Errorf("holdfast completed %d calls, and failsafe-go %d", ours.pages, theirs)
			}
		})
	}
}

func near(got, want, margin int) bool { return max(got-want, want-got) <= margin }
