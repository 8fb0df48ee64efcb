package presets_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
)

func TestOFSISync(t *testing.T) {
	broken := errors.New("broken")
	schedule := []time.Duration{0, 5 * time.Minute, 15 * time.Minute, time.Hour}
	for name, c := range map[string]struct {
		errs   []error // one for each attempt
		alerts int
	}{
		"gives up":  {[]error{broken, broken, broken, broken}, 1},
		"recovers":  {[]error{broken, broken, nil}, 0},
		"permanent": {[]error{policy.Permanent(broken)}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log testkit.Log
				alerts := 0
				g, err := policy.NewGuard(presets.OFSISync(), policy.WithLogger(log.Logger()), policy.WithListener(func(e policy.Event) {
					if e.Kind == policy.GaveUp && e.Name == "OFSISync" && e.Attempts == len(c.errs) {
						alerts++
					}
				}))
				if err != nil {
					t.Fatal(err)
				}
				// Enough nights to trip a breaker or empty a budget, if it had either.
				for night := 1; night <= 40; night++ {
					var waits []time.Duration
					ended := time.Now()
					_, err := policy.Do(t.Context(), g, func(ctx context.Context) (any, error) {
						waits = append(waits, time.Since(ended))
						timedOut := testkit.Sleep(ctx, 3*time.Hour)
						ended = time.Now()
						if timedOut != nil {
							t.Errorf("a long job was cut short: %v", timedOut)
						}
						return nil, c.errs[min(len(waits), len(c.errs))-1]
					})
					if want := schedule[:len(c.errs)]; !slices.Equal(waits, want) || errors.Is(err, broken) != (c.alerts > 0) {
						t.Fatalf("night %d: got %v after the waits %v, want the waits %v", night, err, waits, want)
					}
					if want := night * c.alerts; alerts != want || log.Count("level=ERROR") != want {
						t.Fatalf("night %d: %d alerts, want %d, each logged:\n%s", night, alerts, want, &log)
					}
				}
			})
		})
	}
}
