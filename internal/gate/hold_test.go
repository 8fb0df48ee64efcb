package gate

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

// A line is a Gate with a record of who came out of it, and when.
type line struct {
	Gate
	t      *testing.T
	config Config
	began  time.Time

	record sync.Mutex
	exits  []exit
}

type exit struct {
	name   string
	after  time.Duration
	permit Permit
	err    error
}

func inLine(t *testing.T, c Config, test func(*line)) {
	synctest.Test(t, func(t *testing.T) {
		c.Queue = max(c.Queue, 100)
		test(&line{t: t, config: c, began: time.Now()})
	})
}

func (l *line) join(name string, r Request) {
	r.Now = time.Now()
	go func() {
		permit, _, err := l.Acquire(l.t.Context(), &l.config, r)
		l.record.Lock()
		defer l.record.Unlock()
		l.exits = append(l.exits, exit{name, time.Since(l.began), permit, err})
	}()
	synctest.Wait()
}

func (l *line) after(d time.Duration) []exit {
	time.Sleep(d)
	synctest.Wait()
	l.record.Lock()
	defer l.record.Unlock()
	return slices.Clone(l.exits)
}

func (l *line) down() {
	l.Hold(time.Now(), Outage{Since: l.began, Until: l.began.Add(time.Minute)})
}

func TestProbesGrowRarerAndRiskyOnesAreRarerStill(t *testing.T) {
	for safe, want := range map[bool][]time.Duration{
		true:  {200 * ms, 400 * ms, 600 * ms, 800 * ms, 1000 * ms, 1250 * ms},
		false: {1000 * ms, 2000 * ms, 3000 * ms, 4500 * ms, 6750 * ms, 10125 * ms},
	} {
		inLine(t, Config{}, func(l *line) {
			l.down()
			for range want {
				l.join("", Request{Safe: safe})
			}
			for i, e := range l.after(20 * time.Second) {
				if e.after != want[i] || !e.permit.Probe {
					t.Errorf("safe %t: probe %d is %+v, want one after %v", safe, i, e, want[i])
				}
			}
		})
	}
}

func TestTheNewestSafeWaiterProbes(t *testing.T) {
	inLine(t, Config{}, func(l *line) {
		l.down()
		l.join("old read", Request{Safe: true})
		l.join("new read", Request{Safe: true})
		l.join("backing off", Request{Safe: true, Ready: l.began.Add(time.Second)})
		for range 50 {
			l.join("write", Request{})
		}
		var names []string
		for _, e := range l.after(1500 * ms) {
			names = append(names, e.name)
		}
		if want := []string{"new read", "old read", "backing off"}; !slices.Equal(names, want) {
			t.Errorf("%q probed, want %q", names, want)
		}
	})
}

func TestRampGrowsWithSuccessAndHalvesOnFailure(t *testing.T) {
	inLine(t, Config{}, func(l *line) {
		l.Resume(time.Now())
		for range 40 {
			l.join("", Request{})
		}
		released := 0
		for _, step := range []struct {
			signal  Signal
			running int
		}{{Served, 1}, {Served, 2}, {Served, 4}, {Failed, 8}, {Served, 4}, {Served, 4}} {
			running := l.after(10 * ms)[released:]
			if len(running) != step.running {
				t.Fatalf("%d are running after %d have ended, want %d", len(running), released, step.running)
			}
			for _, e := range running {
				l.Release(e.permit, step.signal)
			}
			released += len(running)
		}
	})
}

func TestRampWidensWithTimeAndCostsNoLastChance(t *testing.T) {
	inLine(t, Config{}, func(l *line) {
		l.Resume(time.Now())
		for range 20 {
			l.join("", Request{})
		}
		l.join("hurried", Request{GiveUp: l.began.Add(100 * ms)})
		if exits := l.after(100 * ms); len(exits) != 2 || exits[1].name != "hurried" || exits[1].err != nil {
			t.Errorf("got %+v", exits)
		}
		if exits := l.after(3 * floorDoubling); len(exits) != 8 {
			t.Errorf("%d are running, want 8", len(exits))
		}
	})
}

func TestHowAHeldWaiterIsTurnedAway(t *testing.T) {
	inLine(t, Config{}, func(l *line) {
		l.Hold(time.Now(), Outage{Since: l.began, Until: l.began.Add(10 * time.Second), NotBefore: l.began.Add(5 * time.Second)})
		never := l.began.Add(time.Hour)
		l.join("before the vendor's time", Request{GiveUp: l.began.Add(time.Second)})
		l.join("out of time", Request{GiveUp: l.began.Add(7 * time.Second), Ready: never})
		l.join("patient", Request{Ready: never})
		time.Sleep(time.Second)
		l.Hold(time.Now(), Outage{Since: l.began, Until: l.began.Add(10 * time.Second), Tried: time.Now(), TrustAfter: time.Minute})
		time.Sleep(time.Second)
		l.join("probe", Request{Safe: true})
		l.join("out of time, with no failure since it came", Request{GiveUp: l.began.Add(8 * time.Second), Ready: never, Safe: true})
		want := []exit{{after: 0, err: NoTime}, {after: 2 * time.Second}, {after: 7 * time.Second, err: NoTime}, {after: 8 * time.Second}, {after: 10 * time.Second, err: Outlasted}}
		if got := l.after(time.Minute); !slices.EqualFunc(got, want, func(a, b exit) bool { return a.after == b.after && errors.Is(a.err, b.err) }) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestAProbeThatOutlivesTheFailuresIsTrusted(t *testing.T) {
	inLine(t, Config{}, func(l *line) {
		l.Hold(time.Now(), Outage{Since: l.began, Until: l.began.Add(time.Minute), TrustAfter: 500 * ms})
		l.join("", Request{})
		l.join("", Request{})
		if exits := l.after(2 * time.Second); len(exits) != 2 || exits[1].after != 1500*ms || exits[1].permit.Probe {
			t.Errorf("got %+v", exits)
		}
	})
}

type checkFunc func() error

func (f checkFunc) Check() error { return f() }

func TestRecheckKeepsTheOrderOfThoseItSpares(t *testing.T) {
	inLine(t, Config{Rate: 1, Burst: 1}, func(l *line) {
		var refusal error
		for _, name := range []string{"a", "b", "refused", "c"} {
			l.join(name, Request{Check: checkFunc(func() error {
				if name == "refused" {
					return refusal
				}
				return nil
			})})
		}
		refusal = errors.New("open")
		l.Recheck()
		want := []exit{{name: "a"}, {name: "refused"}, {name: "b", after: time.Second}, {name: "c", after: 2 * time.Second}}
		if got := l.after(time.Minute); !slices.EqualFunc(got, want, func(a, b exit) bool { return a.name == b.name && a.after == b.after }) {
			t.Errorf("got %+v", got)
		}
	})
}
