package gate_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// An erraticStore answers by chance, and notes the places that it was last told of.
type erraticStore struct {
	calm      atomic.Bool
	held      atomic.Int64
	downUntil atomic.Int64
	out       atomic.Int64
}

func (s *erraticStore) Go(f func()) { go f() }

func (s *erraticStore) Fleet() gate.Fleet {
	since := time.Duration(time.Now().UnixNano() - s.downUntil.Load())
	return gate.Fleet{Instances: 3, Reachable: since >= 0, Rejoining: since < time.Second}
}

func (s *erraticStore) Ask(q *gate.Question) *gate.Answer {
	if s.out.Add(1) > 1 {
		panic("two questions at once")
	}
	defer s.out.Add(-1)
	time.Sleep(time.Microsecond + rand.N(30*time.Millisecond))
	a := &gate.Answer{Now: time.Now().UnixMicro(), Born: 1}
	chance := func(n int) bool { return !s.calm.Load() && rand.N(n) == 0 }
	if chance(50) {
		s.downUntil.Store(time.Now().Add(rand.N(time.Second)).UnixNano())
		return nil
	}
	if chance(50) {
		return &gate.Answer{Lost: true}
	}
	for _, w := range q.Wants {
		if chance(10) {
			a.Denial = []gate.Denial{gate.NoRate, gate.NoPlace, gate.Recovering}[rand.N(3)]
			break
		}
		var wait time.Duration
		if chance(10) {
			wait = rand.N(min(w.Patience, 300*time.Millisecond) + 1)
		}
		a.Starts = append(a.Starts, a.Now+wait.Microseconds())
	}
	s.held.Store(int64(q.Held + len(a.Starts)))
	return a
}

func TestWhateverTheStoreDoesEveryWaitEndsAndNoPlaceIsLost(t *testing.T) {
	configs := []gate.Config{
		{Shared: true, Concurrency: 8, Queue: 1000, Pause: true},
		{Shared: true, Concurrency: 8, Queue: -1, Adaptive: true},
		{Shared: true, Concurrency: 8, Queue: 5, Rate: 300, Burst: 5, Pause: true},
		{Shared: true, Concurrency: 8, Queue: 1000, Rate: 300, Per: time.Second},
		{Concurrency: 8, Queue: 1000, Rate: 300, Per: time.Second},
	}
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			var g gate.Gate
			var store erraticStore
			var config atomic.Pointer[gate.Config]
			var running, served atomic.Int64
			g.Share(&store)
			config.Store(&configs[rand.N(len(configs))])
			attempt := func() {
				ctx := t.Context()
				r := gate.Request{Now: time.Now(), Cost: float64(rand.N(4)), Ahead: rand.N(10) == 0, NoWait: rand.N(20) == 0}
				if rand.N(2) == 0 {
					allowed := rand.N(time.Second)
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, allowed)
					defer cancel()
					r.GiveUp = r.Now.Add(allowed * 9 / 10)
				}
				permit, _, err := g.Acquire(ctx, config.Load(), r)
				if took := time.Since(r.Now); took > time.Minute {
					t.Errorf("an attempt waited for %v", took)
				}
				if err != nil {
					return
				}
				if running.Add(1) > 8 {
					t.Error("over the limit")
				}
				served.Add(1)
				time.Sleep(rand.N(50 * time.Millisecond))
				running.Add(-1)
				g.Release(permit, []gate.Signal{gate.Served, gate.Served, gate.Throttled, gate.Unsent}[rand.N(4)])
			}
			var attempts sync.WaitGroup
			for range 1000 {
				attempts.Go(attempt)
				time.Sleep(rand.N(20 * time.Millisecond))
				switch rand.N(300) {
				case 0:
					config.Store(&configs[rand.N(len(configs))])
				case 1:
					g.Advise(0, rand.N(time.Second))
				}
			}
			attempts.Wait()

			store.calm.Store(true)
			time.Sleep(time.Minute)
			config.Store(&configs[0])
			permit, _, err := g.Acquire(t.Context(), &configs[0], gate.Request{Now: time.Now()})
			if err != nil || store.held.Load() != 1 || served.Load() == 0 {
				t.Fatalf("afterwards: %v, with %d places held; %d were served", err, store.held.Load(), served.Load())
			}
			g.Release(permit, gate.Served)
			time.Sleep(time.Second)
			if store.held.Load() != 0 || !g.AtRest(time.Now()) {
				t.Errorf("at the end %d places are held", store.held.Load())
			}
		})
	}
}
