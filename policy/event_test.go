package policy_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

func TestTroublesomeListenersHoldUpNothing(t *testing.T) {
	for _, trouble := range []string{"reads stats", "calls", "blocks", "panics", "exits"} {
		t.Run(trouble, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var g *policy.Guard
				var kinds []policy.EventKind
				var log testkit.Log
				g = rig.Guard(t, standard(), policy.WithLogger(log.Logger()),
					policy.WithListener(func(e policy.Event) {
						switch trouble {
						case "reads stats":
							g.Stats()
						case "calls":
							if e.Kind == policy.Opened {
								_ = call(t.Context(), g, nil)
							}
						case "blocks":
							<-t.Context().Done()
						case "panics":
							panic(errDown)
						case "exits":
							runtime.Goexit()
						}
					}),
					policy.WithListener(func(e policy.Event) { kinds = append(kinds, e.Kind) }))
				start := time.Now()
				repeatCall(t.Context(), g, 100, errDown)
				time.Sleep(time.Minute)
				repeatCall(t.Context(), g, 100, nil)
				synctest.Wait()

				want := []policy.EventKind{policy.Opened, policy.Refused, policy.HalfOpened, policy.Recovered}
				if !slices.Equal(kinds, want) || time.Since(start) > time.Minute+time.Second {
					t.Errorf("got %v after %v", kinds, time.Since(start))
				}
				if panics := log.Count("listener panicked"); (panics == 1) != (trouble == "panics") || log.Count("SECRET") > 0 {
					t.Errorf("the log is:\n%s", &log)
				}
			})
		})
	}
}

func TestGaveUpIsDeliveredBeforeDoReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		var events []policy.Event
		p := policy.Policy{Name: "job", Retry: policy.Retry{Waits: []time.Duration{time.Minute}, AllErrors: true, ReportGiveUp: true}}
		g := rig.Guard(t, p, policy.WithLogger(log.Logger()), policy.WithListener(func(e policy.Event) {
			time.Sleep(20 * time.Second) // a slow webhook
			events = append(events, e)
		}))
		_ = call(t.Context(), g, nil)
		_ = call(t.Context(), g, errDown)
		if len(events) != 1 || events[0].Kind != policy.GaveUp || events[0].Attempts != 2 || !errors.Is(events[0].Err, errDown) {
			t.Fatalf("events are %+v", events)
		}
		emitted := fmt.Sprintf("%+v %#v %s", events, events[0].Err, &log)
		if strings.Contains(emitted, "SECRET") || log.Count(`level=ERROR msg="gave up"`) != 1 {
			t.Errorf("emitted %s", emitted)
		}
	})
}
