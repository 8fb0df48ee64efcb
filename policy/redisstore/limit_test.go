package redisstore_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

// A meter is a vendor that notes when each call came, and how many it had at once.
type meter struct {
	latency time.Duration

	mu            sync.Mutex
	arrivals      []time.Time
	calls         map[*instance]int
	running, peak int
	busy          time.Duration // the calls that have ended, added up
	failed        atomic.Int64
	stall         time.Duration // the longest that the test's process has not run while driving
}

func (m *meter) call(ctx context.Context, in *instance) {
	_, err := policy.Do(ctx, in.Guard, func(context.Context) (int, error) {
		m.mu.Lock()
		if m.calls == nil {
			m.calls = map[*instance]int{}
		}
		m.calls[in]++
		m.running++
		m.arrivals, m.peak = append(m.arrivals, time.Now()), max(m.peak, m.running)
		m.mu.Unlock()
		began := time.Now()
		time.Sleep(m.latency)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.running--
		m.busy += time.Since(began)
		return 0, nil
	})
	if err != nil && ctx.Err() == nil {
		m.failed.Add(1)
	}
}

// drive runs workers(i) callers on instance i, each resting for rest(i) between calls, until stop is called.
func (m *meter) drive(all []*instance, load func(i int) (workers int, rest time.Duration)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	callers.Go(func() {
		for last := time.Now(); testkit.Sleep(ctx, time.Millisecond) == nil; last = time.Now() {
			m.mu.Lock()
			m.stall = max(m.stall, time.Since(last))
			m.mu.Unlock()
		}
	})
	for i, in := range all {
		workers, rest := load(i)
		for range workers {
			callers.Go(func() {
				for ctx.Err() == nil {
					m.call(ctx, in)
					_ = testkit.Sleep(ctx, rest) // the loop sees why
				}
			})
		}
	}
	return func() { cancel(); callers.Wait() }
}

// restart forgets the peak, and returns busy.
func (m *meter) restart() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peak = m.running
	return m.busy
}

// since returns the calls a second from a time until now, and the most in any one second.
func (m *meter) since(from time.Time) (mean float64, most int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first, _ := slices.BinarySearchFunc(m.arrivals, from, time.Time.Compare)
	times := m.arrivals[first:]
	for i, at := range times {
		end, _ := slices.BinarySearchFunc(times, at.Add(time.Second), time.Time.Compare)
		most = max(most, end-i)
	}
	return float64(len(times)) / time.Since(from).Seconds(), most
}

const instancesKey, limitKey = "holdfast:v1:{vendor}:instances", "holdfast:v1:{vendor}:limit:"

func limitedFleet(t testing.TB, limit policy.Limit, n int, opts ...redisstore.Option) (*fleet, *server, []*instance) {
	needRedis(t)
	f, s := newFleet(t, rateRule)
	limit.Shared = true
	f.policy.Limit = limit
	s.do("hset", instancesKey, "born", 1) // long ago, so that no one waits for places that Redis may have lost
	all := make([]*instance, n)
	for i := range all {
		all[i] = f.join(opts...)
		all[i].Stats() // connects
	}
	return f, s, all
}

// uneven has two busy instances, three moderate ones, and the rest nearly idle.
func uneven(i int) (workers int, rest time.Duration) {
	switch {
	case i < 2:
		return 40 - 30*i, 0
	case i < 5:
		return 1, 80 * time.Millisecond
	default:
		return 1, time.Duration(i) * 150 * time.Millisecond
	}
}

func sharedRateIsKeptAndUsed(t *testing.T) {
	const rate = 200
	_, _, all := limitedFleet(t, policy.Limit{Rate: rate, Burst: 2}, fleetSize)
	m, began := &meter{latency: 5 * time.Millisecond}, time.Now()
	defer m.drive(all, uneven)()
	time.Sleep(4 * time.Second)
	mean, most := m.since(began)
	m.mu.Lock()
	served, stall := len(m.calls), m.stall
	m.mu.Unlock()
	t.Logf("%.0f a second, %d at most, with a stall of %v", mean, most, stall)
	// The starts that fall due during a stall are made together when it ends.
	if float64(most) > (1.05+stall.Seconds())*rate || mean < 0.95*rate || served != fleetSize {
		t.Errorf("out of bounds, with %d instances served", served)
	}
	testkit.Equal(t, "failed calls", m.failed.Load(), 0)
}

func TestABurstIsTheFleets(t *testing.T) {
	t.Parallel()
	f, _, all := limitedFleet(t, policy.Limit{Rate: 0.01, Burst: 2}, fleetSize)
	all[0].tap.twice.Store(true)
	// This is too short for a third start. After half of it, a call would stop waiting for Redis and go alone.
	f.policy.Timeout.Total = time.Minute
	var m meter
	var callers sync.WaitGroup
	for _, in := range all {
		testkit.Must(t, in.Update(f.policy))
		for range 2 {
			callers.Go(func() { m.call(t.Context(), in) })
		}
	}
	callers.Wait()
	testkit.Equal(t, "calls sent", len(m.arrivals), 2)
}

func TestCallersThatHangUpBookOneStartBetweenThem(t *testing.T) {
	t.Parallel()
	_, s, all := limitedFleet(t, policy.Limit{Rate: 0.1, Concurrency: 5}, 1)
	for range 4 {
		ctx, hangUp := context.WithCancel(t.Context())
		time.AfterFunc(100*time.Millisecond, hangUp)
		play(ctx, all[0].Guard, "s")
	}
	if taken, err := strconv.ParseFloat(s.field(limitKey, "taken"), 64); err != nil || taken > 2 {
		t.Errorf("%v of the rate is taken, for one call and one booking (%v)", taken, err)
	}
}

func TestEachTenantHasASharedLimitOfItsOwn(t *testing.T) {
	t.Parallel()
	f, _, all := limitedFleet(t, policy.Limit{Rate: 0.01, PerTenant: true}, 2)
	f.policy.Timeout.Total = time.Minute
	testkit.Must(t, all[1].Update(f.policy))
	testkit.Equal(t, "admitted for one tenant", all[0].playAs("a", "s")+all[1].playAs("a", "s"), 1)
	testkit.Equal(t, "admitted for another", all[1].playAs("b", "s"), 1)
}

func TestSharedPlacesAreKeptAndGoRound(t *testing.T) {
	t.Parallel()
	for _, limit := range []policy.Limit{{Concurrency: 5}, {Concurrency: 30, Adaptive: true}} {
		_, _, all := limitedFleet(t, limit, fleetSize)
		m := &meter{latency: 20 * time.Millisecond}
		stop := m.drive(all, func(int) (int, time.Duration) { return 4, 0 })
		testkit.Await(t, "every instance has had a turn, and the limit has been reached", func() bool {
			m.mu.Lock()
			defer m.mu.Unlock()
			return len(m.calls) == fleetSize && m.peak >= limit.Concurrency
		})
		stop()
		testkit.Equal(t, "most at once", m.peak, limit.Concurrency)
		testkit.Equal(t, "failed calls", m.failed.Load(), 0)
	}
}

func TestAnIdleInstanceGivesItsPlacesBack(t *testing.T) {
	t.Parallel()
	f, _, all := limitedFleet(t, policy.Limit{Concurrency: 1}, 2)
	f.stopped.Store(new("1800000000000000")) // so that no lease expires
	testkit.Equal(t, "admitted", all[0].play("s")+all[1].play("s")+all[0].play("s"), 3)
	all[0].play("ssssssss")
	all[0].store.Close()
	all[0].exit()
	testkit.Equal(t, "admitted after one has closed its store", all[1].play("s"), 1)
}

func TestADeadInstancesPlacesExpire(t *testing.T) {
	t.Parallel()
	f, _, all := limitedFleet(t, policy.Limit{Concurrency: 1}, 2)
	f.stopped.Store(new("1800000000000001")) // just past a whole second, when a lease lasts longest
	hold(t, all[0].Guard)
	all[0].tap.severed.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	testkit.Equal(t, "admitted while the lease lasts", play(ctx, all[1].Guard, "s"), 0)
	f.stopped.Store(new("1800000006000001"))
	testkit.Equal(t, "admitted six seconds later", all[1].play("s"), 1)
}

func TestASharedLimitSurvivesDamageAndNeedsNoQueue(t *testing.T) {
	_, s, all := limitedFleet(t, policy.Limit{Rate: 1000, Burst: 10, Concurrency: 5, Queue: -1}, 1)
	s.do("set", limitKey, "junk")
	testkit.Equal(t, "admitted", all[0].play("s"), 1)
	all[0].logged("unreadable value", 1)
}
