package transport_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

// wantRefusedAtOnce checks that a call is turned away with no wait, and with the given cause.
func wantRefusedAtOnce(ctx context.Context, r *rig.Rig, cause string) {
	r.T.Helper()
	began := time.Now()
	err := r.Try(ctx)
	wantLimitError(r.T, err)
	if err != nil && (!strings.Contains(err.Error(), cause) || time.Since(began) != 0) {
		r.T.Errorf("got %q after %v, want %q at once", err, time.Since(began), cause)
	}
}

func TestAWholeQuotaGoesAtOnceAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := limited(t, policy.Limit{Rate: 60, Per: time.Minute}, 0), time.Now()
		testkit.Equal(t, "calls that succeeded", r.GetMany(60, 60), 60)
		testkit.Equal(t, "time taken", time.Since(began), 0)
		wantRefusedAtOnce(t.Context(), r, "the quota of 60 in 1m0s has no room for it in the next 1m1s")
		time.Sleep(45 * time.Second)
		testkit.Equal(t, "calls that could wait", r.GetMany(100, 100), 60)
		testkit.Equal(t, "when they went", time.Since(began), 61*time.Second)
	})
}

func TestNoWindowExceedsAQuotaAndLittleIsUnused(t *testing.T) {
	const quota, windows = 30_000, 20
	for _, per := range []time.Duration{time.Second, time.Minute, 24 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			g := rig.Guard(t, policy.Policy{Name: "model", Limit: policy.Limit{Rate: quota, Per: per}})
			ctx, cancel := context.WithTimeout(t.Context(), (windows+5)*per)
			defer cancel()
			var mu sync.Mutex
			var times []time.Time
			var costs []int
			end := time.Now().Add(windows * per)
			testkit.Spread(8, 8, func() {
				for time.Now().Before(end) {
					cost := rand.N(400)
					_, err := policy.Do(policy.ContextWithCost(ctx, cost), g, func(context.Context) (int, error) {
						mu.Lock()
						defer mu.Unlock()
						times, costs = append(times, time.Now()), append(costs, cost)
						return 0, nil
					})
					if err != nil {
						t.Error(err)
						return
					}
					time.Sleep(rand.N(per / 12))
				}
			})
			total, inWindow, first := 0, 0, 0
			for i, at := range times {
				for at.Sub(times[first]) > per {
					inWindow -= costs[first]
					first++
				}
				inWindow += costs[i]
				if inWindow > quota {
					t.Fatalf("%d in %v", inWindow, per)
				}
				if at.Before(end) {
					total += costs[i]
				}
			}
			if total < quota*windows*95/100 {
				t.Errorf("%v: only %d of %d was used", per, total, quota*windows)
			}
		})
	}
}

func TestACostThatCanNeverFitIsRefusedWithTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		costing := func(n int) context.Context { return policy.ContextWithCost(t.Context(), n) }
		r := limited(t, policy.Limit{Rate: 30_000, Per: time.Minute}, 0)
		wantRefusedAtOnce(costing(30_001), r, "its cost of 30001 is more than the whole quota of 30000 in 1m0s")
		wantRefusedAtOnce(costing(-1), r, "its cost of -1 is negative")
		testkit.Must(t, r.Try(costing(30_000)))
		testkit.Must(t, r.Try(costing(0)))

		r = limited(t, policy.Limit{Rate: 10, Burst: 50}, 0)
		wantRefusedAtOnce(costing(51), r, "its cost of 51 is more than Limit.Burst, which is 50")
		began := time.Now()
		testkit.Must(t, r.Try(costing(50)))
		testkit.Must(t, r.Try(costing(20)))
		testkit.Equal(t, "the wait for 20 at 10 a second", time.Since(began), 2*time.Second)

		testkit.Must(t, limited(t, policy.Limit{Concurrency: 1}, 0).Try(costing(1_000_000)))
	})
}

func TestOnlyACostThatCanFitIsWorthTryingAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Rate: 100, Per: time.Hour}, 0)
		testkit.Must(t, r.Try(t.Context()))
		for cost, want := range map[int]bool{100: true, 101: false, -1: false} {
			ctx, report := policy.ContextWithReport(policy.ContextWithCost(t.Context(), cost))
			err := r.Try(ctx)
			if _, again := report.TryAgain(); again != want || !errors.Is(err, policy.ErrLimit) {
				t.Errorf("a cost of %d: TryAgain is %t after %v", cost, again, err)
			}
		}
	})
}

func TestTryAgainKnowsOfTheQuotaThatRefusedARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit = policy.Limit{Rate: 1, Per: time.Hour}
		r := rig.New(t, cfg, holdfasttest.NewVendor(holdfasttest.Throttle(time.Second).Times(1)))
		ctx, report := policy.ContextWithReport(t.Context())
		_, _, _ = r.Get(ctx)
		wait, again := report.TryAgain()
		testkit.Equal(t, "worth trying again", again, true)
		time.Sleep(wait)
		testkit.Must(t, r.Try(t.Context()))
	})
}

func TestEachTenantHasAQuotaThatOutlastsItsSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Rate: 500, Per: 24 * time.Hour, PerTenant: true}, 0)
		as := func(tenant string) context.Context {
			return policy.ContextWithCost(policy.ContextWithTenant(t.Context(), tenant), 300)
		}
		testkit.Must(t, r.Try(as("a")))
		time.Sleep(23 * time.Hour)
		for i := range 100 { // new tenants have idle ones looked over
			testkit.Must(t, r.Try(as(strings.Repeat("b", i+1))))
		}
		wantRefusedAtOnce(as("a"), r, "in the next 1h0m1s")
		time.Sleep(time.Hour)
		testkit.Must(t, r.Try(as("a")))
	})
}

func TestEachAttemptPaysItsCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit = policy.Limit{Rate: 250, Per: time.Hour}
		r := rig.New(t, cfg, holdfasttest.Status(http.StatusServiceUnavailable))
		status, _, _ := r.Get(policy.ContextWithCost(t.Context(), 100))
		testkit.Equal(t, "status", status, http.StatusServiceUnavailable)
		r.WantRequests(2)
	})
}

func TestACallInsideDoPaysOnce(t *testing.T) {
	for _, c := range []struct {
		outer, inner int // the inner call names no cost if it is zero
		work         time.Duration
	}{{100, 0, 0}, {100, 0, time.Second}, {1, 100, 0}, {300, 100, time.Minute / 3}} {
		synctest.Test(t, func(t *testing.T) {
			r := limited(t, policy.Limit{Rate: 300, Per: time.Hour}, 0)
			onHost := policy.ContextWithCircuit(t.Context(), "vendor.test")
			_, err := policy.Do(policy.ContextWithCost(onHost, c.outer), r.Guard(), func(ctx context.Context) (int, error) {
				time.Sleep(c.work)
				if c.inner != 0 {
					ctx = policy.ContextWithCost(ctx, c.inner)
				}
				return 0, r.Try(ctx)
			})
			testkit.Must(t, err)
			testkit.Equal(t, fmt.Sprint("what is left in case ", c), r.GetMany(300, 1), 200)
		})
	}
}

func TestADoDoesNotPayForAnotherTenantsCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Rate: 100, Per: time.Hour, PerTenant: true}, 0)
		a := policy.ContextWithTenant(policy.ContextWithCost(policy.ContextWithCircuit(t.Context(), "vendor.test"), 100), "a")
		_, err := policy.Do(a, r.Guard(), func(ctx context.Context) (int, error) { return 0, r.Try(policy.ContextWithTenant(ctx, "b")) })
		testkit.Must(t, err)
		wantRefusedAtOnce(policy.ContextWithTenant(a, "b"), r, "has no room")
		testkit.Must(t, r.Try(a))
	})
}

func TestAnAttemptWithNoConnectionCostsNoQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := presets.Default("api")
		cfg.Limit = policy.Limit{Rate: 100, Per: time.Hour}
		r := rig.New(t, cfg, holdfasttest.Fail(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}))
		time.AfterFunc(time.Millisecond, func() { r.SetVendor(holdfasttest.Status(http.StatusOK)) })
		testkit.Must(t, r.Try(policy.ContextWithCost(t.Context(), 100)))
		wantRefusedAtOnce(t.Context(), r, "has no room")
	})
}

func TestAQuotaOutlastsAFloodOfCircuits(t *testing.T) {
	for _, tenant := range []string{"", "acme"} {
		synctest.Test(t, func(t *testing.T) {
			r := limited(t, policy.Limit{Rate: 100, Per: 24 * time.Hour, PerTenant: true}, 0)
			capped := policy.ContextWithTenant(t.Context(), tenant)
			testkit.Must(t, r.Try(policy.ContextWithCost(capped, 100)))
			time.Sleep(time.Second)
			for i := range 5000 {
				// Each spends as much, so none is a better one to forget.
				testkit.Must(t, r.Try(policy.ContextWithCost(policy.ContextWithCircuit(t.Context(), fmt.Sprint(i)), 100)))
			}
			wantRefusedAtOnce(capped, r, "has no room")
		})
	}
}

func TestAChangedQuotaRemembersWhatWasSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limited(t, policy.Limit{Rate: 10, Per: 20 * time.Second}, 0)
		setRate := func(rate float64) {
			p := r.Guard().Policy()
			p.Limit.Rate = rate
			testkit.Must(t, r.Guard().Update(p))
		}
		r.GetMany(10, 1)
		setRate(15)
		testkit.Equal(t, "calls after a rise of 5", r.GetMany(5, 1), 5)
		waiting := r.Start(policy.ContextWithCost(t.Context(), 12))
		r.WantRequests(15)
		setRate(11)
		wantLimitError(t, <-waiting)
	})
}

func TestAWrongQuotaIsNamed(t *testing.T) {
	for want, limit := range map[string]policy.Limit{
		"Limit.Per must be zero without a Rate":   {Per: time.Minute},
		"Limit.Per must not be negative":          {Rate: 1, Per: -time.Minute},
		"is the unit missing?":                    {Rate: 60, Per: 60},
		"Limit.Burst must be zero with Per":       {Rate: 60, Per: time.Minute, Burst: 60},
		"must be a whole number up to 1e+15 with": {Rate: 0.5, Per: time.Minute},
		"with Per, not 1e+16":                     {Rate: 1e16, Per: time.Minute},
	} {
		if err := (policy.Policy{Name: "api", Limit: limit}).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
