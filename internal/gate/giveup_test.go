package gate_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// A bucketStore books a rate with a burst of one, as Redis does, and always has a place.
type bucketStore struct {
	trip            time.Duration
	failing         atomic.Bool // although it seems reachable
	questions, held atomic.Int64

	mu   sync.Mutex
	free time.Time
}

func (s *bucketStore) Go(f func()) { go f() }

func (s *bucketStore) Fleet() gate.Fleet { return gate.Fleet{Instances: 1, Reachable: true} }

func (s *bucketStore) Ask(q *gate.Question) *gate.Answer {
	s.questions.Add(1)
	time.Sleep(s.trip)
	if s.failing.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	a := &gate.Answer{Now: now.UnixMicro()}
	for i, w := range q.Wants {
		var wait time.Duration
		if w.Cost > 0 && q.Config.Rate > 0 {
			wait = max(s.free.Sub(now), 0)
			if wait > w.Patience || (wait > q.Ahead && (i > 0 || q.BookedCost > 0)) {
				a.Denial = gate.NoRate
				break
			}
			s.free = now.Add(wait + time.Duration(w.Cost/q.Config.Rate*float64(time.Second)))
		}
		a.Starts = append(a.Starts, a.Now+wait.Microseconds())
	}
	s.held.Store(int64(q.Held + len(a.Starts)))
	return a
}

func TestCallersThatHangUpWasteNoSharedRate(t *testing.T) {
	const run = 20 * time.Second
	for name, c := range map[string]struct {
		rate          float64
		gap, patience time.Duration
	}{
		"a long queue":               {20, 5 * time.Millisecond, 300 * time.Millisecond},
		"faster than the store":      {200, 700 * time.Microsecond, 30 * time.Millisecond},
		"one at a time":              {2, 71 * time.Millisecond, 70 * time.Millisecond},
		"a queue that often empties": {2, 101 * time.Millisecond, 150 * time.Millisecond},
	} {
		for _, places := range []int{0, 100} {
			synctest.Test(t, func(t *testing.T) {
				var g gate.Gate
				store := &bucketStore{trip: time.Millisecond}
				g.Share(store)
				config := &gate.Config{Shared: true, Rate: c.rate, Burst: 1, Concurrency: places, Queue: 1000}
				var mu sync.Mutex
				var starts []time.Time
				var callers sync.WaitGroup
				for range run / c.gap {
					callers.Go(func() {
						ctx, hangUp := context.WithTimeout(t.Context(), c.patience) // which the gate is not told of
						defer hangUp()
						permit, _, err := g.Acquire(ctx, config, gate.Request{Now: time.Now(), Cost: 1})
						if err != nil {
							return
						}
						g.Release(permit, gate.Served)
						mu.Lock()
						defer mu.Unlock()
						starts = append(starts, time.Now())
					})
					time.Sleep(c.gap)
				}
				callers.Wait()
				time.Sleep(5 * store.trip)

				if used := float64(len(starts)) / run.Seconds() / c.rate; used < 0.9 {
					t.Errorf("%s, %d places: %.0f%% of the rate was used", name, places, 100*used)
				}
				slices.SortFunc(starts, time.Time.Compare)
				for i := 1; i < len(starts); i++ {
					if gap := starts[i].Sub(starts[i-1]); (gap + store.trip).Seconds() < 1/c.rate {
						t.Fatalf("%s, %d places: two starts were %v apart", name, places, gap)
					}
				}
				if places > 0 && store.held.Load() != 0 {
					t.Errorf("%s: %d places are still held", name, store.held.Load())
				}
			})
		}
	}
}

func TestAPauseUnderASharedLimitTellsWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate.Gate
		g.Share(&bucketStore{})
		config, now := &gate.Config{Shared: true, Concurrency: 1, Queue: 1, Pause: true}, time.Now()
		g.Configure(now, config)
		g.Advise(0, time.Minute)
		_, _, err := g.Acquire(t.Context(), config, gate.Request{Now: now, GiveUp: now.Add(time.Second)})
		if early, _ := errors.AsType[gate.TooSoon](err); !early.Until.Equal(now.Add(time.Minute)) {
			t.Errorf("got %#v", err)
		}
	})
}

func TestAnIdleGateStopsAskingAStoreThatAlwaysFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate.Gate
		var store bucketStore
		store.failing.Store(true)
		g.Share(&store)
		permit, _, err := g.Acquire(t.Context(), &gate.Config{Shared: true, Concurrency: 1}, gate.Request{Now: time.Now()})
		if err != nil {
			t.Fatal(err)
		}
		g.Release(permit, gate.Served)
		time.Sleep(10 * time.Second)
		before := store.questions.Load()
		time.Sleep(time.Minute)
		if n := store.questions.Load() - before; n > 0 {
			t.Errorf("%d questions in an idle minute", n)
		}
		store.failing.Store(false)
		time.Sleep(time.Second)
	})
}
