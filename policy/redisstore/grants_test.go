package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/redisstore"
)

// spend makes a call of the given cost.
func (in *instance) spend(ctx context.Context, cost int) error {
	_, err := policy.Do(policy.ContextWithCost(ctx, cost), in.Guard, func(context.Context) (int, error) { return 0, nil })
	return err
}

// spendAll returns how many calls of the given cost go before one is refused.
func (in *instance) spendAll(cost int) (calls int) {
	ctx := policy.ContextWithTimeout(context.Background(), time.Second)
	for calls < 1000 && in.spend(ctx, cost) == nil {
		calls++
	}
	return calls
}

// A crowd is calls that run until they are let go.
type crowd struct {
	running, refused atomic.Int64
	release          chan struct{}
	calls            sync.WaitGroup
}

func startCrowd(t *testing.T, in *instance, n int) *crowd {
	c := &crowd{release: make(chan struct{})}
	for range n {
		c.calls.Go(func() {
			_, err := policy.Do(t.Context(), in.Guard, func(ctx context.Context) (int, error) {
				c.running.Add(1)
				select {
				case <-c.release:
				case <-ctx.Done():
				}
				return 0, nil
			})
			if errors.Is(err, policy.ErrLimit) {
				c.refused.Add(1)
			}
		})
	}
	t.Cleanup(c.calls.Wait)
	return c
}

func (c *crowd) await(t *testing.T, running, refused int64) {
	t.Helper()
	if !testkit.Eventually(func() bool { return c.running.Load() == running && c.refused.Load() == refused }) {
		t.Fatalf("%d ran and %d were refused, want %d and %d", c.running.Load(), c.refused.Load(), running, refused)
	}
}

// These measure rates against the real clock, so they run beside each other and no other test.
func TestRatesInRealTime(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"a fleet under its limit is refused nothing": fleetUnderItsLimit,
		"a shared rate is kept and used":             sharedRateIsKeptAndUsed,
		"without Redis a rate is divided":            rateIsDivided,
		"instances take turns at a quota":            turnsAtAQuota,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func fleetUnderItsLimit(t *testing.T) {
	_, s, all := limitedFleet(t, policy.Limit{Rate: 2000}, 12, redisstore.WithTimeout(100*time.Millisecond))
	ctx := policy.ContextWithTimeout(t.Context(), 250*time.Millisecond)
	var calls sync.WaitGroup
	var refused atomic.Int64
	ticker := time.NewTicker(time.Second / 240)
	defer ticker.Stop()
	for i := range 4 * 240 {
		switch <-ticker.C; i {
		case 240:
			s.do("client", "pause", 1000)
		case 3 * 240:
			s.stop()
		}
		calls.Go(func() {
			if all[i%len(all)].spend(ctx, 1) != nil {
				refused.Add(1)
			}
		})
	}
	calls.Wait()
	testkit.Equal(t, "calls that failed", refused.Load(), 0)
}

func TestWaitingForRedisTakesNoPlaceInTheQueue(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limit                   policy.Limit
		calls, running, refused int64
	}{
		{policy.Limit{Concurrency: 100, Queue: 10}, 60, 60, 0},
		{policy.Limit{Concurrency: 100, Queue: 10}, 150, 100, 40},
		{policy.Limit{Concurrency: 100, Queue: -1}, 150, 100, 50},
		{policy.Limit{Rate: 600, Per: 20 * time.Second, Queue: -1}, 700, 600, 100},
		{policy.Limit{Rate: 60, Per: 20 * time.Second, Queue: 10}, 100, 60, 30},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			_, _, all := limitedFleet(t, c.limit, 1)
			startCrowd(t, all[0], int(c.calls)).await(t, c.running, c.refused)
		})
	}
}

func TestTheQueueIsBoundedWhenOthersHoldThePlaces(t *testing.T) {
	t.Parallel()
	_, _, all := limitedFleet(t, policy.Limit{Concurrency: 10, Queue: 5}, 2)
	first := startCrowd(t, all[0], 8)
	first.await(t, 8, 0)
	second := startCrowd(t, all[1], 20)
	second.await(t, 2, 13)
	close(first.release)
	second.await(t, 7, 13)
}

func TestShortLivedProcessesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	f, s, _ := limitedFleet(t, policy.Limit{Concurrency: 3, Queue: -1}, 0)
	f.stopped.Store(new("1800000000000000")) // so that nothing expires
	for i := range 20 {
		in := f.join()
		testkit.Equal(t, fmt.Sprint("admitted in process ", i), in.play("s"), 1)
		in.store.Close()
		in.exit()
	}
	testkit.Equal(t, "instances counted", s.field(instancesKey, "leases"), "1800000900000000:0")
}

func TestIdleInstancesTakeNothingAndAreStillCounted(t *testing.T) {
	t.Parallel()
	f, s, all := limitedFleet(t, policy.Limit{Rate: 120, Per: time.Minute}, 12)
	for range 2 {
		for _, in := range all {
			in.play("s")
		}
	}
	f.elapse(10 * time.Minute)
	testkit.Equal(t, "calls of the only busy one", all[0].spendAll(1), 120)
	f.elapse(2 * time.Minute)
	testkit.Must(t, all[0].spend(t.Context(), 0))

	s.stop()
	var total atomic.Int64
	var callers sync.WaitGroup
	for _, in := range all {
		callers.Go(func() { total.Add(int64(in.spendAll(1))) })
	}
	callers.Wait()
	// The idle ones last heard that 14 to 24 were spent, so each has 8 or 9 to the busy one's 10.
	testkit.Equal(t, "calls of all without Redis", total.Load(), 10+10*9+8)
}

func rateIsDivided(t *testing.T) {
	const rate = 100
	_, s, all := limitedFleet(t, policy.Limit{Rate: rate}, 12, redisstore.WithTimeout(500*time.Millisecond))
	m := &meter{}
	busy := func(int) (int, time.Duration) { return 2, 0 }
	stop := m.drive(all, busy)
	time.Sleep(time.Second)
	stop()
	defer m.drive(all[:1], busy)()
	time.Sleep(time.Second)
	s.stop()
	awaitSharing(policy.Degraded, all[0])
	began := time.Now()
	defer m.drive(all[1:], busy)()
	time.Sleep(3 * time.Second)
	if mean, most := m.since(began); mean < 0.8*rate || most > rate+2*len(all) {
		t.Errorf("%.0f a second, and %d at most", mean, most)
	}
}

func TestPlacesOutliveAnEmptyRestart(t *testing.T) {
	t.Parallel()
	for _, newcomer := range []bool{false, true} {
		f, s, all := limitedFleet(t, policy.Limit{Concurrency: 10}, 1)
		first := startCrowd(t, all[0], 10)
		first.await(t, 10, 0)
		var second *crowd
		if !newcomer {
			other := f.join()
			second = startCrowd(t, other, 10)
			testkit.Await(t, "it has been denied", func() bool { return s.field(limitKey, "next") != "" })
		}
		s.stop()
		s.start()
		if newcomer {
			second = startCrowd(t, f.join(), 10)
		}
		time.Sleep(3 * time.Second)
		second.await(t, 0, 0)
		close(first.release)
		second.await(t, 10, 0)
	}
}

func TestANewRedisDelaysNoCallBeyondItsTime(t *testing.T) {
	t.Parallel()
	f, s, all := limitedFleet(t, policy.Limit{Concurrency: 1}, 2)
	s.do("flushall")
	f.stopped.Store(new("1800000000000000")) // so that it stays new
	f.policy.Timeout.Total = 2 * time.Second
	testkit.Must(t, all[0].Update(f.policy))
	testkit.Must(t, all[1].Update(f.policy))
	testkit.Equal(t, "admitted", hold(t, all[0].Guard) != nil, true)
	testkit.Equal(t, "admitted beyond the limit", all[1].play("s"), 0)
}

func TestASharedQuotaIsExact(t *testing.T) {
	t.Parallel()
	f, _, all := limitedFleet(t, policy.Limit{Rate: 30_000, Per: time.Minute, PerTenant: true}, fleetSize)
	all[0].tap.twice.Store(true)
	acme := policy.ContextWithTenant(t.Context(), "acme")
	var callers, sent atomic.Int64
	testkit.Spread(100, 100, func() {
		if all[callers.Add(1)%fleetSize].spend(acme, 1200) == nil {
			sent.Add(1)
		}
	})
	testkit.Equal(t, "calls sent", sent.Load(), 25)
	for cost, want := range map[int]string{1: "the quota of 30000 in 1m0s has no room", 30_001: "more than the whole quota"} {
		if err := all[1].spend(acme, cost); !errors.Is(err, policy.ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	testkit.Must(t, all[1].spend(acme, 0))
	testkit.Must(t, all[1].spend(policy.ContextWithTenant(t.Context(), "another"), 30_000))
	f.elapse(61 * time.Second)
	testkit.Must(t, all[2].spend(acme, 30_000))
}

func turnsAtAQuota(t *testing.T) {
	const quota = 100
	_, _, all := limitedFleet(t, policy.Limit{Rate: quota, Per: time.Second}, 5)
	for _, in := range all {
		testkit.Must(t, in.spend(t.Context(), 0)) // so that it is counted
	}
	m, began := &meter{}, time.Now()
	stop := m.drive(all, func(i int) (int, time.Duration) { return []int{500, 20, 20, 20, 20}[i], 0 })
	time.Sleep(4500 * time.Millisecond)
	stop()
	if mean, _ := m.since(began); mean < 0.95*quota {
		t.Errorf("only %.0f a second", mean)
	}
	for i, in := range all {
		if m.calls[in] < 4*quota/len(all) { // the first window goes to whoever comes first
			t.Errorf("instance %d made %d calls of %d", i, m.calls[in], len(m.arrivals))
		}
	}
}

func TestADailyCapOutlivesRedis(t *testing.T) {
	t.Parallel()
	f, s, all := limitedFleet(t, policy.Limit{Rate: 1000, Per: 24 * time.Hour}, 2, brisk)
	a, b := all[0], all[1]
	testkit.Must(t, a.spend(t.Context(), 500))
	testkit.Must(t, b.spend(t.Context(), 100))
	testkit.Must(t, a.spend(t.Context(), 0))

	s.stop()
	testkit.Equal(t, "tens spent alone, of the 400 left", a.spendAll(10), 20)
	s.start()
	awaitSharing(policy.Shared, a, b)
	testkit.Must(t, b.spend(t.Context(), 0))
	testkit.Await(t, "all that was spent is put back, once", func() bool {
		total := 0
		for slot := range strings.FieldsSeq(s.field(limitKey, "spent")) {
			var at, cost int
			_, err := fmt.Sscanf(slot, "%d:%d", &at, &cost)
			testkit.Must(t, err)
			total += cost
		}
		return total == 800
	})
	testkit.Equal(t, "tens left for a newcomer", f.join().spendAll(10), 20)
}

func TestAQuotaGetsBackWhatWasNotSent(t *testing.T) {
	t.Parallel()
	f, s, all := limitedFleet(t, policy.Limit{Rate: 10, Per: 20 * time.Second}, 1)
	testkit.Must(t, all[0].spend(t.Context(), 10))
	slots := func(n int) func() bool {
		return func() bool { return len(strings.Fields(s.field(limitKey, "spent"))) == n }
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _ = all[0].spend(ctx, 10) }()
	testkit.Await(t, "the next window is booked", slots(2))
	cancel()
	testkit.Await(t, "the booking is given back", slots(1))
	f.elapse(21 * time.Second)
	testkit.Equal(t, "calls in that window", f.join().spendAll(1), 10)
}

func TestACheapCallGoesOnceTheDearOneBeforeItHasLeft(t *testing.T) {
	t.Parallel()
	for _, per := range []time.Duration{55 * time.Second, time.Hour} { // booked, and too far off for that
		f, _, all := limitedFleet(t, policy.Limit{Rate: 10, Per: per}, 1)
		in := all[0]
		f.policy.Timeout.Total = 3 * time.Hour
		testkit.Must(t, in.Update(f.policy))
		testkit.Must(t, in.spend(t.Context(), 5))
		queue := func(ctx context.Context, cost, queued int) (gone *atomic.Bool) {
			gone = new(atomic.Bool)
			go func() { gone.Store(in.spend(ctx, cost) == nil) }()
			testkit.Await(t, "it waits", func() bool { return in.circuit("").Limit.Queued == queued })
			time.Sleep(100 * time.Millisecond) // for Redis's answer
			return gone
		}
		ctx, hangUp := context.WithCancel(t.Context())
		queue(ctx, 10, 1)
		cheap := queue(t.Context(), 1, 2)
		hangUp()
		testkit.Await(t, fmt.Sprint("the cheap call goes, with a quota for ", per), cheap.Load)
	}
}

func TestAQuotaTakesLittleRoomAndExpires(t *testing.T) {
	t.Parallel()
	f, s, all := limitedFleet(t, policy.Limit{Rate: 1e9, Per: 24 * time.Hour, Concurrency: 5}, 1)
	for range 300 {
		testkit.Must(t, all[0].spend(t.Context(), 1_000_000))
		f.elapse(10 * time.Minute)
	}
	if slots := len(strings.Fields(s.field(limitKey, "spent"))); slots < 60 || slots > 62 {
		t.Errorf("%d slots", slots)
	}
	for _, key := range s.client.Keys(t.Context(), "*").Val() {
		if life := s.client.PTTL(t.Context(), key).Val(); life == -1 || (key == limitKey && life < 24*time.Hour) {
			t.Errorf("key %q lives for %v", key, life)
		}
	}

	f.elapse(-300 * time.Hour)
	testkit.Equal(t, "what is left once the clock is set back", all[0].spend(t.Context(), 900_000_000) == nil, false)
	f.elapse(25 * time.Hour)
	testkit.Must(t, all[0].spend(t.Context(), 1e9))
}

func TestQuietInstancesKeepASettingThatRedisLoses(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t, rateRule)
	quiet := []*instance{f.join(brisk), f.join(brisk)} // never used
	f.awaitSubscribers(s, len(quiet))
	testkit.Await(t, "they have read", func() bool { return quiet[0].tap.scripts.Load() > 0 && quiet[1].tap.scripts.Load() > 0 })
	testkit.Await(t, "they rest", func() bool {
		before := s.stat("cmdstat_evalsha:calls=")
		time.Sleep(time.Second)
		return s.stat("cmdstat_evalsha:calls=") == before
	})
	heard := quiet[0].tap.scripts.Load()
	script := f.join()
	script.ForceOpen()
	script.exit()
	testkit.Await(t, "one has read it", func() bool { return quiet[0].tap.scripts.Load() > heard })
	s.stop()
	s.start()
	testkit.Await(t, "the setting is put back", func() bool { return strings.HasPrefix(s.field(forcesKey, "all"), "open:") })
	for _, in := range append(quiet, f.join()) {
		testkit.Equal(t, "admitted", in.play("s"), 0)
	}
}
