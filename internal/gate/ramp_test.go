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

func TestRampGrowsWithSuccessAndHalvesOnFailure(t *testing.T) {
	inLine(t, Config{}, func(l *line) {
		l.ramp.begin(time.Now())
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
		l.ramp.begin(time.Now())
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

type checkFunc func() error

func (f checkFunc) Check() error { return f() }

func TestRecheckKeepsTheOrderOfThoseItSpares(t *testing.T) {
	inLine(t, Config{Rate: 1, Burst: 1}, func(l *line) {
		var refusal error
		for _, name := range []string{"a", "b", "refused", "c"} {
			l.join(name, Request{Cost: 1, Check: checkFunc(func() error {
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
