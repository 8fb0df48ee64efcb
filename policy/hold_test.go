package policy_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

func holding() policy.Policy {
	p := standard()
	p.Retry = policy.Retry{Attempts: 16, Hold: 30 * time.Second}
	return p
}

func TestOnlyRetryableErrorsHoldAFunction(t *testing.T) {
	for name, test := range map[string]struct {
		err        error
		lost, runs int64 // at most
	}{"retryable": {policy.Retryable(errDown), 0, 225}, "unmarked": {errDown, 200, 5}} {
		synctest.Test(t, func(t *testing.T) {
			g, back := rig.Guard(t, holding()), time.Now().Add(5*time.Second)
			var calls sync.WaitGroup
			var lost, runs atomic.Int64
			for range 200 {
				calls.Go(func() {
					if _, err := policy.Do(t.Context(), g, func(context.Context) (int, error) {
						if runs.Add(1); time.Now().Before(back) {
							return 0, test.err
						}
						return 1, nil
					}); err != nil {
						lost.Add(1)
					}
				})
				time.Sleep(50 * time.Millisecond)
			}
			calls.Wait()
			if held := g.Stats().Held; lost.Load() > test.lost || runs.Load() > test.runs || (held > 0) != (test.lost == 0) {
				t.Errorf("%s: %d lost in %d runs, and %d held", name, lost.Load(), runs.Load(), held)
			}
		})
	}
}

func TestAFallbackTakesThePlaceOfAHold(t *testing.T) {
	for name, test := range map[string]struct {
		fallback func(context.Context, error) (int, error)
		want     int
		err      error
	}{
		"it answers":  {func(context.Context, error) (int, error) { return 2, nil }, 2, nil},
		"it fails":    {func(context.Context, error) (int, error) { return 0, errors.ErrUnsupported }, 0, errors.ErrUnsupported},
		"it declines": {func(_ context.Context, cause error) (int, error) { return 0, cause }, 1, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			got, fellBack, err := policy.DoWithFallback(t.Context(), rig.Guard(t, holding()), func(context.Context) (int, error) {
				if time.Since(began) < 10*time.Second {
					return 0, policy.Retryable(errDown)
				}
				return 1, nil
			}, test.fallback)
			if got != test.want || fellBack != (got == 2) || !errors.Is(err, test.err) || (time.Since(began) > time.Second) != (got == 1) {
				t.Errorf("%s: got %d, %t, %v after %v", name, got, fellBack, err, time.Since(began))
			}
		})
	}
}

func TestFirstResetDoublesUpToFourSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "db", Breaker: policy.Breaker{Consecutive: 1, FirstReset: time.Second, Reset: time.Minute}})
		for _, periods := range [][]time.Duration{{1, 2, 4, 4, 4}, {1, 2}} {
			for _, want := range periods {
				_ = call(t.Context(), g, errDown)
				period := time.Until(g.Stats().Circuits[0].Until)
				testkit.Equal(t, "open period", period, want*time.Second)
				time.Sleep(period)
			}
			testkit.Must(t, call(t.Context(), g, nil))
		}
	})
}
