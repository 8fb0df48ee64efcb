package sdktest

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/transport"
)

// Topics is an SDK call that can be about different things, such as models or channels. Its checks
// run on fake time, with the preset unchanged.
type Topics struct {
	Preset func() transport.Config
	Good   string // the body of a good answer
	Call   func(ctx context.Context, t *transport.Transport, topic string) error
}

func (s Topics) good(after time.Duration) holdfasttest.Behavior {
	return holdfasttest.Answer(http.StatusOK, s.Good, "Content-Type", "application/json").After(after)
}

// every starts n calls, gap apart, and waits for them all.
func every(gap time.Duration, n int, call func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { call(i) })
		time.Sleep(gap)
	}
	all.Wait()
}

// StayApart checks that while most calls are about one topic, which always gets the answer sick,
// the others are neither lost nor kept waiting.
func (s Topics) StayApart(t *testing.T, sick holdfasttest.Behavior) {
	const latency = 50 * time.Millisecond
	for name, c := range map[string]struct{ sick, well, of int }{
		"two calls in five are well": {1, 2, 5}, "one call in fifty is well": {1, 1, 50}, "two topics are sick": {2, 2, 5},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, s.Preset(), holdfasttest.Behavior(func(req *http.Request, body []byte) (*http.Response, error) {
					if strings.Contains(req.URL.RawQuery+string(body), "sickly") {
						return sick.After(latency)(req, body)
					}
					return s.good(latency)(req, body)
				}))
				every(200*time.Millisecond, 1000, func(i int) {
					if i%c.of < c.of-c.well {
						_ = s.Call(t.Context(), r.Transport, "sickly"+strconv.Itoa(i%c.sick)) // it is doomed
						return
					}
					began := time.Now()
					if err := s.Call(t.Context(), r.Transport, "healthy"); err != nil || time.Since(began) > latency {
						t.Errorf("call %d got %v after %v", i, err, time.Since(began))
					}
				})
			})
		})
	}
}

// OutlastsModelTroubles checks what a model's caller meets: answers of very different lengths,
// long throttles, and hangs.
func (s Topics) OutlastsModelTroubles(t *testing.T) {
	run := func(name string, test func(*testing.T, *rig.Rig, func(allowed time.Duration) error)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rig.New(t, s.Preset(), s.good(time.Second/2))
				call := func(allowed time.Duration) error {
					ctx, cancel := context.WithTimeout(t.Context(), allowed)
					defer cancel()
					return s.Call(ctx, r.Transport, "model")
				}
				for range 10 {
					testkit.Must(t, call(time.Minute))
				}
				test(t, r, call)
			})
		})
	}
	run("slow answers after quick ones", func(t *testing.T, r *rig.Rig, call func(time.Duration) error) {
		r.SetVendor(s.good(90 * time.Second))
		every(time.Second, 60, func(i int) {
			began := time.Now()
			if err := call(time.Hour); err != nil || time.Since(began) != 90*time.Second {
				t.Errorf("call %d got %v after %v", i, err, time.Since(began))
			}
		})
		r.WantRequests(70)
	})
	run("told to wait 55 s", func(t *testing.T, r *rig.Rig, call func(time.Duration) error) {
		r.SetVendor(holdfasttest.Throttle(55 * time.Second))
		time.AfterFunc(55*time.Second, func() { r.SetVendor(s.good(time.Second)) })
		every(time.Second, 60, func(i int) {
			if err := call(time.Hour); err != nil {
				t.Errorf("call %d got %v", i, err)
			}
		})
	})
	run("a steady 429, and callers in a hurry", func(t *testing.T, r *rig.Rig, call func(time.Duration) error) {
		r.SetVendor(holdfasttest.Throttle(20 * time.Second))
		every(100*time.Millisecond, 1200, func(int) { _ = call(2 * time.Second) }) // all are doomed
		sent := r.Requests() - 10
		t.Logf("%d of 1,200 calls were sent", sent)
		if sent > 30 {
			t.Error("want a few probes")
		}
	})
	for _, allowed := range []time.Duration{5 * time.Second, 20 * time.Second, time.Minute, time.Hour} {
		for _, hang := range []time.Duration{45 * time.Second, 47 * time.Second, 15 * time.Minute} {
			run("a hang of "+hang.String()+" with "+allowed.String()+" allowed", func(t *testing.T, r *rig.Rig, call func(time.Duration) error) {
				r.SetVendor(holdfasttest.Hang) // what it has taken stays stuck
				back := time.Now().Add(hang)
				time.AfterFunc(hang, func() { r.SetVendor(s.good(time.Second / 2)) })
				var lastLoss atomic.Int64
				every(time.Second, int((hang+11*time.Minute)/time.Second), func(int) {
					if since := time.Since(back); call(allowed) != nil {
						lastLoss.Store(max(lastLoss.Load(), int64(since)))
					}
				})
				if last := time.Duration(lastLoss.Load()); last > 5*time.Second {
					t.Errorf("a call was lost that began %v after the vendor was back", last)
				}
			})
		}
	}
}
