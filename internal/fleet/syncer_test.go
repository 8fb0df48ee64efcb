package fleet_test

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/gate"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

const storeTimeout = 100 * time.Millisecond

// stubStore has every circuit in one state, at first closed. These tests are about when it is asked.
type stubStore struct {
	fleet.Handle
	client                      *fleet.Client
	manual                      atomic.Pointer[fleet.ManualLog] // holds only a guard-wide setting
	view                        atomic.Pointer[fleet.View]
	notify                      atomic.Pointer[func(fleet.Notice)]
	delay, verdicts             atomic.Int64
	requests, entries, failures atomic.Int64
	questions, held, instances  atomic.Int64
	successes, listening        atomic.Int64
	spent                       atomic.Bool // others have taken all of the shared rate
}

func (s *stubStore) Exchange(ctx context.Context, req *fleet.Request) (*fleet.Reply, error) {
	s.requests.Add(1)
	if err := testkit.Sleep(ctx, time.Duration(s.delay.Load())); err != nil {
		return nil, err
	}
	s.entries.Add(int64(len(req.Entries)))
	reply := &fleet.Reply{Views: make([]fleet.View, len(req.Entries))}
	if req.Restore != nil {
		s.manual.Store(req.Restore)
	}
	for _, setting := range req.Settings {
		stamp := time.Now().UnixMicro()
		s.manual.Store(&fleet.ManualLog{Stamp: stamp, All: fleet.ManualEntry{Force: setting.Force, Stamp: stamp}})
	}
	if log := *cmp.Or(s.manual.Load(), &fleet.ManualLog{}); log.Stamp != req.ManualStamp || req.Restore != nil {
		reply.Manual = &log
	}
	for i, e := range req.Entries {
		if view := s.view.Load(); view != nil {
			reply.Views[i] = *view
			reply.Views[i].Granted = min(view.Granted, len(e.Claims))
		}
		if e.Judge {
			s.verdicts.Add(1)
		}
		s.successes.Add(int64(e.Outcomes.Successes))
		s.failures.Add(int64(e.Outcomes.Failures))
	}
	return reply, nil
}

func (s *stubStore) Take(ctx context.Context, req *fleet.LimitRequest) (*fleet.LimitReply, error) {
	s.questions.Add(1)
	if err := testkit.Sleep(ctx, time.Duration(s.delay.Load())); err != nil {
		return nil, err
	}
	reply := &fleet.LimitReply{Instances: int(s.instances.Load()), Answer: gate.Answer{Now: time.Now().UnixMicro()}}
	if s.spent.Load() && len(req.Wants) > 0 {
		reply.Denial = gate.NoRate
		return reply, nil
	}
	for range req.Wants {
		reply.Starts = append(reply.Starts, reply.Now)
	}
	s.held.Store(int64(req.Held + len(req.Wants)))
	return reply, nil
}

func (s *stubStore) Listen(ctx context.Context, notify func(fleet.Notice)) {
	s.notify.Store(&notify)
	s.listening.Add(1)
	defer s.listening.Add(-1)
	<-ctx.Done()
}

type linked struct {
	*stubStore
	guard *policy.Guard
	log   testkit.Log
}

func withStub(t *testing.T, test func(*testing.T, *linked)) {
	synctest.Test(t, func(t *testing.T) {
		l := &linked{stubStore: &stubStore{}}
		l.client = fleet.NewClient(l.stubStore, storeTimeout, time.Second)
		l.Handle = fleet.NewHandle(l.client, nil)
		defer l.client.Close()
		var err error
		l.guard, err = policy.NewGuard(policy.Policy{Name: "vendor", Breaker: policy.Breaker{Consecutive: 100}},
			policy.WithStore(l.stubStore), policy.WithLogger(l.log.Logger()))
		if err != nil {
			t.Fatal(err)
		}
		test(t, l)
	})
}

var errDown = errors.New("down")

// call returns how long a call with the given result took.
func (l *linked) call(key string, result error) time.Duration {
	began := time.Now()
	_, _ = policy.Do(policy.ContextWithCircuit(context.Background(), key), l.guard, func(context.Context) (int, error) { return 0, result })
	return time.Since(began)
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestWhichCallsWaitForTheStore(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		const trip = 10 * time.Millisecond
		synctest.Wait() // or the call might also wait for a new guard's first request
		l.delay.Store(int64(trip))
		wantEqual(t, "the first call, which reads and writes", l.call("", nil), 2*trip)
		wantEqual(t, "a healthy call", l.call("", nil), 0)
		wantEqual(t, "a failure", l.call("", errDown), trip)
		wantEqual(t, "failures stored", l.failures.Load(), 1)
		time.Sleep(4 * time.Second)
		wantEqual(t, "a healthy call after a pause", l.call("", nil), 0)
		time.Sleep(time.Minute)
		wantEqual(t, "the first call after a rest", l.call("", nil), 2*trip)
		wantEqual(t, "successes stored", l.successes.Load(), 4)
		time.Sleep(4*time.Minute + trip)
		wantEqual(t, "a later call of a sparse caller", l.call("", nil), 0)
	})
}

func TestConcurrentFirstCallsShareOneRead(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.delay.Store(int64(time.Millisecond))
		testkit.Spread(50, 50, func() { l.call("", policy.Throttled(errDown, 0)) })
		wantEqual(t, "reads", l.entries.Load(), 1)
	})
}

func TestASlowStoreCostsOneWaitAndOneWarning(t *testing.T) {
	for _, delay := range []time.Duration{storeTimeout + time.Millisecond, time.Hour} {
		withStub(t, func(t *testing.T, l *linked) {
			l.call("", nil)
			l.delay.Store(int64(delay))
			wantEqual(t, "the first failure", l.call("", errDown), storeTimeout)
			synctest.Wait()
			for i := range 30 {
				wantEqual(t, "a later one", l.call(strconv.Itoa(i), errDown), 0)
				time.Sleep(time.Second)
			}
			wantEqual(t, "sharing", l.guard.Stats().Circuits[0].Sharing, policy.Degraded)
			l.delay.Store(0)
			time.Sleep(5 * time.Second)
			wantEqual(t, "sharing afterwards", l.guard.Stats().Circuits[0].Sharing, policy.Shared)
			wantEqual(t, "warnings", l.log.Count("store unavailable"), 1)
			wantEqual(t, "recoveries", l.log.Count("store recovered"), 1)
		})
	}
}

func TestAStoreThatComesAndGoesCannotFloodTheLog(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		for range 10 {
			l.delay.Store(int64(2 * storeTimeout))
			l.call("", errDown)
			l.delay.Store(0)
			time.Sleep(2 * time.Second)
		}
		wantEqual(t, "warnings", l.log.Count("store unavailable"), 3)
		wantEqual(t, "recoveries", l.log.Count("store recovered"), 3)
		l.delay.Store(int64(time.Hour))
		time.Sleep(time.Minute)
		wantEqual(t, "warnings once an outage lasts", l.log.Count("store unavailable"), 4)
	})
}

func TestCloseIsBounded(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.call("", nil)
		l.call("", nil)
		l.delay.Store(int64(time.Hour))
		began := time.Now()
		l.client.Close()
		wantEqual(t, "wait", time.Since(began), storeTimeout)
	})
}

func TestLoadDoesNotGrowWithCircuits(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		const circuits = 2000
		each := func() {
			for i := range circuits {
				l.call(strconv.Itoa(i), nil)
			}
		}
		during := func(d time.Duration) (requests, entries int64) {
			requests, entries = l.requests.Load(), l.entries.Load()
			time.Sleep(d)
			synctest.Wait()
			return l.requests.Load() - requests, l.entries.Load() - entries
		}
		each()
		each()
		requests, entries := during(10 * time.Second)
		wantEqual(t, "requests while busy", requests, 10)
		wantEqual(t, "circuits in them", entries, 640)
		during(time.Minute)
		wantEqual(t, "successes stored", l.successes.Load(), 2*circuits)
		l.call("0", policy.Throttled(errDown, 0))
		during(time.Minute)
		requests, entries = during(10 * time.Second)
		wantEqual(t, "requests while idle", requests, 10)
		wantEqual(t, "circuits in those", entries, 0)
	})
}

func TestEvictedCircuitsAreDropped(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		for i := range circuit.MaxCircuits + 1 {
			l.call(strconv.Itoa(i), nil)
			l.call(strconv.Itoa(i), nil)
		}
		before := l.entries.Load()
		time.Sleep(2 * time.Minute)
		wantEqual(t, "circuits stored later", int(l.entries.Load()-before), len(l.guard.Stats().Circuits))
	})
}

func TestAForgottenGuardComesToRest(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Hour} {
		withStub(t, func(t *testing.T, l *linked) {
			l.delay.Store(int64(delay))
			l.call("", nil)
			guard := weak.Make(l.guard)
			l.guard = nil
			time.Sleep(6 * time.Minute)
			before := l.requests.Load()
			time.Sleep(time.Hour)
			wantEqual(t, "requests at rest", l.requests.Load()-before, 0)
			synctest.Wait() // the client looks at its syncers on the minute, which would save one from this collection
			runtime.GC()
			wantEqual(t, "the guard", guard.Value(), nil)
			time.Sleep(2 * time.Minute)
			wantEqual(t, "subscriptions", l.listening.Load(), 0)
		})
	}
}

func TestSharingTellsWhetherAManualSettingIsStored(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.guard.ForceOpen()
		wantEqual(t, "once stored", l.guard.Stats().Sharing, policy.Shared)
		l.delay.Store(int64(storeTimeout / 2))
		go l.guard.ForceClosed()
		synctest.Wait()
		wantEqual(t, "on its way", l.guard.Stats().Sharing, policy.Degraded)
		l.delay.Store(int64(time.Hour))
		l.guard.Release()
		wantEqual(t, "in an outage", l.guard.Stats().Sharing, policy.Degraded)
		l.delay.Store(0)
		time.Sleep(5 * time.Second)
		wantEqual(t, "after it", l.guard.Stats().Sharing, policy.Shared)
	})
}

// polls returns 1 if the store is sent anything in the next few seconds, and otherwise 0.
func (l *linked) polls() int64 {
	before := l.requests.Load()
	time.Sleep(5 * time.Second)
	return min(l.requests.Load()-before, 1)
}

func TestAGuardWithNothingToWaitForRestsSoon(t *testing.T) {
	for name, c := range map[string]struct {
		use   func(*linked)
		polls int64
	}{
		"healthy":  {func(l *linked) { l.call("", nil) }, 0},
		"forced":   {func(l *linked) { l.guard.ForceClosed() }, 1},
		"open":     {func(l *linked) { l.view.Store(&halfOpen); l.call("", nil) }, 1},
		"degraded": {func(l *linked) { l.delay.Store(int64(time.Hour)); l.call("", nil) }, 1},
	} {
		withStub(t, func(t *testing.T, l *linked) {
			c.use(l)
			time.Sleep(10 * time.Second)
			wantEqual(t, name+": polls", l.polls(), c.polls)
		})
	}
}

func TestANoticeIsNotLostAsAGuardComesToRest(t *testing.T) {
	for range 20 { // the notice and the last poll are taken in either order
		withStub(t, func(t *testing.T, l *linked) {
			time.Sleep(5*time.Second - storeTimeout/4)
			l.delay.Store(int64(storeTimeout / 2))
			notify := *l.notify.Load()
			notify(fleet.Notice{Name: "vendor"})
			synctest.Wait()
			notify(fleet.Notice{Name: "vendor"}) // of a setting that the request under way has missed
			wantEqual(t, "reads after the notice", l.polls(), 1)
		})
	}
}

func TestOneIdleGuardKeepsAManualSettingUntilItIsReleased(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.guard.ForceOpen()
		sibling := func() *policy.Guard { return rig.Guard(t, l.guard.Policy(), policy.WithStore(l.stubStore)) }
		for range 10 {
			sibling().Stats()
		}
		time.Sleep(time.Hour + time.Second/2)
		before := l.requests.Load()
		time.Sleep(10 * time.Second)
		testkit.Equal(t, "requests in 10 s", l.requests.Load()-before, 10)

		l.manual.Store(nil)
		time.Sleep(time.Second)
		testkit.Equal(t, "state of a new guard after the store lost all", sibling().Stats().State, policy.Open)
		sibling().Release()
		time.Sleep(6 * time.Minute)
		testkit.Equal(t, "polls once released", l.polls(), 0)
	})
}

func TestAGuardThatRestedInAnOutageReadsFirst(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.delay.Store(int64(time.Hour))
		l.call("", nil)
		time.Sleep(time.Hour)
		l.delay.Store(int64(time.Millisecond))
		l.view.Store(&halfOpen)
		admitted, _ := l.within(time.Minute)
		wantEqual(t, "admitted", admitted, false)
		synctest.Wait()
		wantEqual(t, "recoveries", l.log.Count("store recovered"), 1)
	})
}

// halfOpen grants no lease.
var halfOpen = fleet.View{Period: 1, Length: time.Minute, Remaining: -time.Second}

// within makes a call that has the given time, and returns how long it took.
func (l *linked) within(d time.Duration) (admitted bool, took time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	began := time.Now()
	admitted, _ = policy.Do(ctx, l.guard, func(context.Context) (bool, error) { return true, nil })
	return admitted, time.Since(began)
}

func TestTheWaitForTheStoreIsNotTheCallsTime(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		const total = storeTimeout / 2
		l.delay.Store(int64(time.Hour))
		left, _ := policy.Do(policy.ContextWithTimeout(t.Context(), total), l.guard, func(ctx context.Context) (time.Duration, error) {
			deadline, _ := ctx.Deadline()
			return time.Until(deadline), nil
		})
		wantEqual(t, "time left for the work", left, total)
	})
}

func TestAWaitTakesATenthOfTheCallersTime(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.delay.Store(int64(time.Hour))
		_, took := l.within(100 * time.Millisecond)
		wantEqual(t, "a read and a write", took, (10+9)*time.Millisecond)
	})
}

func TestALeaseThatCameTooLateGoesToTheNextCall(t *testing.T) {
	for _, pause := range []time.Duration{storeTimeout, time.Minute} {
		withStub(t, func(t *testing.T, l *linked) {
			l.view.Store(&halfOpen)
			l.call("", nil)
			granting := halfOpen
			granting.Granted = 1
			l.view.Store(&granting)
			l.delay.Store(int64(storeTimeout / 2))
			admitted, took := l.within(20 * time.Millisecond)
			wantEqual(t, "admitted", admitted, false)
			wantEqual(t, "wait for the lease", took, 2*time.Millisecond)
			time.Sleep(pause)
			admitted, _ = l.within(20 * time.Millisecond)
			wantEqual(t, "the next admitted", admitted, true)
		})
	}
}

func TestASlowStoreThatIsInTimeStaysInCharge(t *testing.T) {
	const trip = storeTimeout * 9 / 10
	withStub(t, func(t *testing.T, l *linked) {
		l.view.Store(&halfOpen)
		l.call("", nil)
		l.delay.Store(int64(trip))
		go l.call("ahead in the queue", nil)
		synctest.Wait()
		admitted, _ := l.within(time.Minute)
		wantEqual(t, "admitted with no lease", admitted, false)
		time.Sleep(time.Second)
	})
	withStub(t, func(t *testing.T, l *linked) {
		l.call("", nil)
		l.view.Store(&fleet.View{Recount: 1, VerdictIn: storeTimeout / 2})
		l.delay.Store(int64(trip))
		l.call("", errDown)
		wantEqual(t, "verdicts asked for before the failure returns", l.verdicts.Load(), 1)
	})
}

func (l *linked) sharePlaces(t *testing.T) {
	testkit.Must(t, l.guard.Update(policy.Policy{Name: "vendor", Limit: policy.Limit{Concurrency: 8, Shared: true}}))
}

func TestASharedLimitCostsNothingOnceIdle(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.sharePlaces(t)
		for range 1000 {
			l.call("", nil)
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(2 * time.Second)
		wantEqual(t, "questions, to take and give back each place", l.questions.Load(), 2000)
		wantEqual(t, "places held", l.held.Load(), 0)
		time.Sleep(time.Hour)
		wantEqual(t, "questions after an idle hour", l.questions.Load(), 2000)
	})
}

func TestAFrozenStoreDelaysOnlyTheFirstCallUnderASharedLimit(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		l.sharePlaces(t)
		l.call("", nil)
		time.Sleep(time.Second)
		l.delay.Store(int64(time.Hour))
		wantEqual(t, "the first call", l.call("", nil), storeTimeout)
		for range 20 {
			wantEqual(t, "a later one", l.call("", nil), 0)
			time.Sleep(time.Second)
		}
		wantEqual(t, "successes", l.guard.Stats().Successes, 22)
		l.delay.Store(0)
		time.Sleep(10 * time.Second)
		held, _ := policy.Do(t.Context(), l.guard, func(context.Context) (int64, error) { return l.held.Load(), nil })
		wantEqual(t, "places that the store gives it afterwards", held, 1)
	})
}

func TestACallThatCannotWaitDoesNotFailForAFrozenStore(t *testing.T) {
	for name, impatient := range map[string]policy.Policy{
		"places, no queue":      {Limit: policy.Limit{Concurrency: 8, Shared: true, Queue: -1}},
		"places, short timeout": {Limit: policy.Limit{Concurrency: 8, Shared: true}, Timeout: policy.Timeout{Total: 2 * storeTimeout}},
		"a rate, no queue":      {Limit: policy.Limit{Rate: 2, Shared: true, Queue: -1}},
	} {
		withStub(t, func(t *testing.T, l *linked) {
			impatient.Name = "vendor"
			testkit.Must(t, l.guard.Update(impatient))
			for i := range 4 {
				if i == 2 {
					l.delay.Store(int64(time.Hour))
				}
				l.call("", nil)
				time.Sleep(time.Second)
			}
			wantEqual(t, name+": successes", l.guard.Stats().Successes, 4)
			time.Sleep(time.Minute) // for the last question to be given up
		})
	}
}

func TestASlowRefusalIsNoLeaveToGoAlone(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		testkit.Must(t, l.guard.Update(policy.Policy{Name: "vendor", Limit: policy.Limit{Rate: 100, Shared: true, Queue: -1}}))
		l.spent.Store(true)
		l.delay.Store(int64(storeTimeout * 7 / 10))
		for range 100 {
			l.call("", nil)
		}
		wantEqual(t, "successes", l.guard.Stats().Successes, 0)
		time.Sleep(time.Minute)
	})
}

func TestAGuardThatStopsObservingReadsFirst(t *testing.T) {
	withStub(t, func(t *testing.T, l *linked) {
		observe := func(on bool) {
			p := l.guard.Policy()
			p.Observe = on
			testkit.Must(t, l.guard.Update(p))
		}
		l.call("", nil)
		observe(true)
		l.manual.Store(&fleet.ManualLog{Stamp: 1, All: fleet.ManualEntry{Force: circuit.ForcedOpen, Stamp: 1}})
		time.Sleep(1500 * time.Millisecond)
		observe(false)
		l.call("", nil)
		wantEqual(t, "calls refused", l.guard.Stats().Rejects, 1)
	})
}

func TestADistantStoreRefusesNoCallThatCannotQueue(t *testing.T) {
	for _, limit := range []policy.Limit{{Concurrency: 8}, {Rate: 100}} {
		synctest.Test(t, func(t *testing.T) {
			l := &linked{stubStore: &stubStore{}}
			l.client = fleet.NewClient(l.stubStore, 500*time.Millisecond, time.Second)
			l.Handle = fleet.NewHandle(l.client, nil)
			defer l.client.Close()
			limit.Shared, limit.Queue = true, -1
			var err error
			l.guard, err = policy.NewGuard(policy.Policy{Name: "vendor", Limit: limit}, policy.WithStore(l.stubStore), policy.WithLogger(l.log.Logger()))
			testkit.Must(t, err)
			l.delay.Store(int64(120 * time.Millisecond))
			for range 30 {
				l.call("", nil)
				time.Sleep(2 * time.Second)
			}
			testkit.Equal(t, "successes", l.guard.Stats().Successes, 30)
			time.Sleep(time.Minute)
		})
	}
}
