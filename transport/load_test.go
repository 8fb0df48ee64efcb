package transport_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

// Run these tests with -v to see their figures.

// eachRun runs f several times in simulated time, and returns its least and greatest result.
func eachRun(t *testing.T, f func(t *testing.T, random *rand.Rand) int) (least, most int) {
	for run := range scaled(20) {
		synctest.Test(t, func(t *testing.T) {
			n := f(t, rand.New(rand.NewPCG(uint64(run), 1)))
			if run == 0 {
				least, most = n, n
			}
			least, most = min(least, n), max(most, n)
		})
	}
	return least, most
}

// wantAbout checks a figure within a margin, since jitter moves it.
func wantAbout(t *testing.T, what string, got, stated int64) {
	t.Helper()
	if max(got-stated, stated-got) > min(stated/3, 10+stated/12) {
		t.Errorf("%s: got %d, want about %d", what, got, stated)
	}
}

func TestBrownOutIsRiddenOut(t *testing.T) {
	for _, goroutines := range []int{50, 200} {
		for _, failAfter := range []time.Duration{50 * time.Millisecond, time.Millisecond} {
			t.Run(fmt.Sprintf("%d goroutines, failures take %v", goroutines, failAfter), func(t *testing.T) {
				least, most := eachRun(t, func(t *testing.T, random *rand.Rand) int {
					r := rig.New(t, presets.Default("api"), testkit.Varying(func() (int, time.Duration) {
						if random.Float64() < 0.3 {
							return http.StatusServiceUnavailable, failAfter
						}
						return http.StatusOK, 50 * time.Millisecond
					}))
					ok := r.GetMany(1000, goroutines)
					if len(r.Events(policy.Opened)) != 0 {
						t.Error("the circuit opened")
					}
					return ok
				})
				t.Logf("%d to %d of 1000 calls succeeded", least, most)
				if least < 1000 {
					t.Errorf("only %d calls succeeded", least)
				}
			})
		}
	}
}

func TestBlipDoesNotOpenTheCircuit(t *testing.T) {
	least, most := eachRun(t, func(t *testing.T, random *rand.Rand) int {
		blip := time.Now().Add(time.Duration(random.IntN(100)) * time.Millisecond)
		r := rig.New(t, presets.Default("api"), testkit.Varying(func() (int, time.Duration) {
			if into := time.Since(blip); into >= 0 && into < 300*time.Millisecond {
				return http.StatusServiceUnavailable, time.Millisecond
			}
			return http.StatusOK, 20 * time.Millisecond
		}))
		ok := r.GetMany(1000, 50)
		if len(r.Events(policy.Opened)) != 0 {
			t.Error("the circuit opened")
		}
		return ok
	})
	t.Logf("%d to %d of 1000 calls succeeded", least, most)
	if least < 1000 {
		t.Errorf("only %d calls succeeded", least)
	}
}

func TestOutageIsNotFlooded(t *testing.T) {
	unguarded := presets.Default("api")
	unguarded.Breaker = policy.Breaker{}
	for name, test := range map[string]struct {
		cfg   transport.Config
		limit int
	}{
		"breaker on":  {presets.Default("api"), 80},
		"breaker off": {unguarded, 1130},
	} {
		for _, latency := range []time.Duration{time.Millisecond, 20 * time.Millisecond, 2 * time.Second} {
			t.Run(fmt.Sprintf("%s, failures take %v", name, latency), func(t *testing.T) {
				least, most := eachRun(t, func(t *testing.T, _ *rand.Rand) int {
					status := http.StatusOK
					r := rig.New(t, test.cfg, testkit.Varying(func() (int, time.Duration) { return status, latency }))
					r.GetMany(2000, 50)
					status = http.StatusServiceUnavailable
					r.GetMany(1000, 50)
					return int(r.Requests()) - 2000
				})
				t.Logf("%d to %d requests reached the dead vendor", least, most)
				if most > test.limit {
					t.Errorf("%d requests reached the dead vendor, want at most %d", most, test.limit)
				}
			})
		}
	}
}
