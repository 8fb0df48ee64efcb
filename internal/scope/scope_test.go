package scope

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func begin(parent context.Context, total time.Duration) *Root {
	c := new(Root)
	c.Begin(parent, time.Now(), &Timeout{Kind: "total", After: total}, 0)
	return c
}

func wantEnd(c context.Context, t *testing.T, after time.Duration, err error) {
	t.Helper()
	began := time.Now()
	if <-c.Done(); time.Since(began) != after || !errors.Is(c.Err(), err) {
		t.Errorf("it ended after %v with %v, want %v and %v", time.Since(began), c.Err(), after, err)
	}
}

func TestCauseStaysAsItWasWhenTheContextEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, cancel := context.WithCancelCause(t.Context())
		expired, released, running := begin(parent, time.Second), begin(parent, time.Hour), begin(parent, time.Hour)
		inner := new(Context)
		inner.Init(expired)
		released.Release()
		time.Sleep(2 * time.Second)
		later := errors.New("shutting down")
		cancel(later)
		for c, want := range map[context.Context]error{expired: context.DeadlineExceeded, inner: context.DeadlineExceeded, released: context.Canceled, running: later} {
			if got := context.Cause(c); !errors.Is(got, want) {
				t.Errorf("the cause is %v, want %v", got, want)
			}
		}
	})
}

func TestEveryChildEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := begin(t.Context(), 5*time.Second)
		var children []context.Context
		for range 3 {
			inner := new(Context)
			inner.Init(c)
			derived, cancel := context.WithCancel(inner)
			defer cancel()
			children = append(children, derived)
		}
		wantEnd(children[0], t, 5*time.Second, context.DeadlineExceeded)
		late := new(Context)
		late.Init(c)
		for _, child := range append(children, late) {
			wantEnd(child, t, 0, context.DeadlineExceeded)
		}
	})
}

func TestReplacedTimeoutCountsFromThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := begin(t.Context(), 5*time.Second)
		time.Sleep(4 * time.Second)
		c.ReplaceTimeout(&Timeout{Kind: "stream", After: time.Minute})
		if wantEnd(c, t, time.Minute, context.DeadlineExceeded); c.Passed().Kind != "stream" {
			t.Errorf("the %s timeout passed", c.Passed().Kind)
		}
	})
}

func TestIdleTimeoutCountsOnlyOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := begin(t.Context(), time.Hour)
		c.SetIdleTimeout(&Timeout{Kind: "idle", After: 3 * time.Second})
		for range 5 {
			c.BeginWait()
			time.Sleep(2 * time.Second)
			c.EndWait()
			time.Sleep(time.Minute)
		}
		c.BeginWait()
		if wantEnd(c, t, 3*time.Second, context.DeadlineExceeded); !c.Stalled() {
			t.Error("it did not end during a wait")
		}
	})
}

type bell chan time.Time

func (b bell) Ring() { b <- time.Now() }

func TestAlarmSharesTheTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, rung := begin(t.Context(), time.Minute), make(bell, 1)
		for _, after := range []time.Duration{time.Second, 7 * time.Second} {
			set := time.Now()
			if c.SetAlarm(rung, c.Elapsed(), after); (<-rung).Sub(set) != after || c.StopAlarm() {
				t.Errorf("an alarm for %v rang after %v, or could still be stopped", after, time.Since(set))
			}
		}
		if c.SetAlarm(rung, c.Elapsed(), time.Second); !c.StopAlarm() {
			t.Error("the alarm could not be stopped")
		}
		if wantEnd(c, t, 52*time.Second, context.DeadlineExceeded); len(rung) != 0 {
			t.Error("a stopped alarm rang")
		}
	})
}

func TestIdleTimeoutIsOnlyALittleLateAfterABurst(t *testing.T) {
	for _, waits := range []int{burstWaits - 1, burstWaits, 1000} {
		synctest.Test(t, func(t *testing.T) {
			c := begin(t.Context(), time.Hour)
			c.SetIdleTimeout(&Timeout{Kind: "idle", After: 3 * time.Second})
			for range waits {
				c.BeginWait()
				time.Sleep(time.Millisecond)
				c.EndWait()
			}
			began := time.Now()
			c.BeginWait()
			if <-c.Done(); time.Since(began) < 3*time.Second || time.Since(began) > 3*time.Second+burstTime || !c.Stalled() {
				t.Errorf("after %d waits it ended in %v", waits, time.Since(began))
			}
		})
	}
}

func TestAChildRunsOnceWithItsOwnContextUnlessStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := begin(t.Context(), time.Second)
		var first, second Context
		first.Init(root)
		second.Init(root)
		var ran [8]int
		var stops [len(ran)]func() bool
		for i := range ran {
			stops[i] = []*Context{&first, &second}[i%2].AfterFunc(func() { ran[i]++ })
		}
		if !stops[2]() || !stops[7]() || stops[7]() {
			t.Error("a later child should stop once")
		}
		if first.Release(); ran != [...]int{1, 0, 0, 0, 1, 0, 1, 0} || stops[4]() {
			t.Errorf("with the first released: %v", ran)
		}
		if root.Release(); ran != [...]int{1, 1, 0, 1, 1, 1, 1, 0} {
			t.Errorf("with the root released: %v", ran)
		}
	})
}

func TestAContextThatExpiresAloneSparesItsRoot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := begin(t.Context(), time.Minute)
		var early, other Context
		early.Init(root)
		other.Init(root)
		early.Expire()
		if wantEnd(&early, t, 0, context.DeadlineExceeded); !early.ExpiredAlone() || root.Ended() {
			t.Error("it did not expire alone")
		}
		if wantEnd(&other, t, time.Minute, context.DeadlineExceeded); other.ExpiredAlone() {
			t.Error("the root's timeout was taken for the context's own")
		}
	})
}
