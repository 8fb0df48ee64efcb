package policy_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

var errDown = errors.New("down, token=SECRET")

func standard() policy.Policy {
	return policy.Policy{
		Name:    "db",
		Timeout: policy.Timeout{Total: 30 * time.Second},
		Retry:   policy.Retry{Attempts: 4},
		Breaker: policy.Breaker{FailureRate: 0.5, Consecutive: 20},
	}
}

// call runs a function that returns err, and returns Do's error.
func call(ctx context.Context, g *policy.Guard, err error) error {
	_, err = policy.Do(ctx, g, func(context.Context) (int, error) { return 0, err })
	return err
}

func repeatCall(ctx context.Context, g *policy.Guard, times int, err error) {
	for range times {
		_ = call(ctx, g, err)
	}
}

func hang(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func TestDoRepeatsOnlyWhatIsMarked(t *testing.T) {
	for name, test := range map[string]struct {
		err                 error
		usual, withAll      int
		successes, failures int64
	}{
		"nil":       {nil, 1, 1, 1, 0},
		"unmarked":  {errDown, 1, 4, 0, 1},
		"retryable": {fmt.Errorf("wrapped: %w", policy.Retryable(errDown)), 4, 4, 0, 1},
		"permanent": {policy.Permanent(policy.Retryable(errDown)), 1, 1, 0, 1},
		"expected":  {policy.Expected(errDown), 1, 1, 1, 0},
		"throttled": {policy.Throttled(errDown, time.Second), 4, 4, 0, 0},
	} {
		for all, want := range map[bool]int{false: test.usual, true: test.withAll} {
			t.Run(fmt.Sprintf("%s, all errors %t", name, all), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := standard()
					p.Retry.AllErrors = all
					g := rig.Guard(t, p)
					runs := 0
					got, err := policy.Do(t.Context(), g, func(context.Context) (int, error) {
						runs++
						return runs, test.err
					})
					if got != want || !errors.Is(err, test.err) || policy.NotSent(err) {
						t.Errorf("got run %d and %v, want run %d", got, err, want)
					}
					if s := g.Stats(); s.Successes != test.successes || s.Failures != test.failures || s.Retries != int64(want-1) {
						t.Errorf("stats are %+v", s.Counters)
					}
				})
			})
		}
	}
}

func TestDoTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := standard()
		p.Timeout.Attempt = 12 * time.Second
		g := rig.Guard(t, p)
		for want, f := range map[time.Duration]func(context.Context) (int, error){
			12 * time.Second: hang,
			30 * time.Second: func(ctx context.Context) (int, error) {
				_, err := hang(ctx)
				return 0, policy.Retryable(err)
			},
		} {
			start := time.Now()
			if _, err := policy.Do(t.Context(), g, f); !errors.Is(err, policy.ErrTimeout) || time.Since(start) != want {
				t.Errorf("got %v after %v, want a timeout after %v", err, time.Since(start), want)
			}
		}
		if s := g.Stats(); s.Timeouts != 2 || s.Failures != 2 {
			t.Errorf("stats are %+v", s.Counters)
		}
	})
}

func TestDoKeepsAResultThatCameLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, err := policy.Do(t.Context(), rig.Guard(t, standard()), func(context.Context) (string, error) {
			time.Sleep(time.Minute)
			return "done", nil
		})
		if got != "done" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestDoIgnoresCallersThatLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, standard())
		cause := errors.New("user left")
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Millisecond, func() { cancel(cause) })
		if err := call(ctx, g, policy.Retryable(errDown)); !errors.Is(err, context.Canceled) || !errors.Is(err, cause) || policy.NotSent(err) {
			t.Errorf("cancelled in a wait: got %v", err)
		}
		if err := call(ctx, g, nil); !errors.Is(err, context.Canceled) || !policy.NotSent(err) {
			t.Errorf("cancelled before: got %v", err)
		}
		hurried, stop := context.WithTimeout(t.Context(), 900*time.Millisecond)
		defer stop()
		_, _ = policy.Do(hurried, g, hang)
		if s := g.Stats(); s.Ignored != 3 {
			t.Errorf("stats are %+v", s.Counters)
		}
	})
}

func TestNestedCallsCountOnceAndShareASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := standard()
		p.Limit.Concurrency = 1
		g := rig.Guard(t, p)
		var leaked context.Context
		_, err := policy.Do(t.Context(), g, func(ctx context.Context) (int, error) {
			leaked = context.WithoutCancel(ctx)
			return 0, errors.Join(call(ctx, g, nil), call(ctx, g, errDown))
		})
		if s := g.Stats(); !errors.Is(err, errDown) || s.Fires != 1 || s.Failures != 1 {
			t.Errorf("got %v and %+v", err, s.Counters)
		}
		if err := call(leaked, g, nil); err != nil || g.Stats().Fires != 2 {
			t.Errorf("a call after the outer one ended was not counted: %v", err)
		}
	})
}

func TestPanicReachesTheCallerAndHoldsNothing(t *testing.T) {
	p := standard()
	p.Limit.Concurrency = 1
	g := rig.Guard(t, p)
	defer func() {
		if s := g.Stats(); recover() != "boom" || s.Ignored != 1 || s.Circuits[0].Limit.InFlight != 0 {
			t.Errorf("stats are %+v", s)
		}
	}()
	_, _ = policy.Do(t.Context(), g, func(context.Context) (int, error) { panic("boom") })
}

func TestWaitsStayWithinBounds(t *testing.T) {
	for _, base := range []time.Duration{0, 1, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			g := rig.Guard(t, policy.Policy{Name: "db", Retry: policy.Retry{Attempts: 100, Base: base}})
			if base == 0 {
				base = 100 * time.Millisecond
			}
			var last time.Time
			runs := 0
			_, _ = policy.Do(t.Context(), g, func(context.Context) (int, error) {
				step := time.Duration(min(float64(base)*math.Pow(2, float64(runs-1)), float64(10*time.Second)))
				if wait := time.Since(last); runs > 0 && (wait < step/2 || wait > step) {
					t.Errorf("base %v: wait %d is %v, want half to all of %v", base, runs, wait, step)
				}
				last, runs = time.Now(), runs+1
				return 0, policy.Retryable(errDown)
			})
			if runs != 100 {
				t.Errorf("%d runs", runs)
			}
		})
	}
}

func TestBudgetIsSpentAndEarnedBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "db", Retry: policy.Retry{Attempts: 2, Budget: 3}})
		repeatCall(t.Context(), g, 5, policy.Retryable(errDown))
		repeatCall(t.Context(), g, 100, nil)
		repeatCall(t.Context(), g, 5, policy.Retryable(errDown))
		time.Sleep(time.Minute) // a throttled retry is free only while the vendor does not look down
		repeatCall(t.Context(), g, 1, policy.Throttled(errDown, 0))
		if s := g.Stats(); s.Retries != 7 || s.RetriesDenied != 4 {
			t.Errorf("stats are %+v", s.Counters)
		}
	})
}

func TestThrottledAdaptsTheLimitAndPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, policy.Policy{Name: "db", Limit: policy.Limit{Adaptive: true, Pause: true}})
		_ = call(t.Context(), g, policy.Throttled(errDown, 7*time.Second))
		if got := g.Stats().Circuits[0].Limit; got.Concurrency != 1 || time.Until(got.PausedUntil) != 7*time.Second {
			t.Errorf("the limit is %+v", got)
		}
		start := time.Now()
		if err := call(t.Context(), g, nil); err != nil || time.Since(start) != 7*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestDoWithFallback(t *testing.T) {
	errSpare := errors.New("no spare")
	spare := func(context.Context, error) (int, error) { return 7, nil }
	for name, test := range map[string]struct {
		err      error
		open     bool
		fallback func(context.Context, error) (int, error)
		want     int
		wantErrs []error
	}{
		"success":  {nil, false, spare, 1, nil},
		"expected": {policy.Expected(errDown), false, spare, 1, []error{errDown}},
		"failure":  {errDown, false, spare, 7, nil},
		"refusal":  {nil, true, spare, 7, nil},
		"declined": {errDown, false, func(_ context.Context, cause error) (int, error) { return 7, cause }, 1, []error{errDown}},
		"failed":   {nil, true, func(context.Context, error) (int, error) { return 7, errSpare }, 0, []error{policy.ErrOpen, errSpare}},
		"hung":     {errDown, false, func(ctx context.Context, _ error) (int, error) { return hang(ctx) }, 1, []error{errDown, policy.ErrTimeout}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := rig.Guard(t, standard())
				if test.open {
					g.ForceOpen()
				}
				got, fellBack, err := policy.DoWithFallback(t.Context(), g, func(context.Context) (int, error) { return 1, test.err }, test.fallback)
				if got != test.want || fellBack != (got == 7) || fellBack != (g.Stats().Fallbacks == 1) {
					t.Errorf("got %d, fell back %t, stats %+v", got, fellBack, g.Stats().Counters)
				}
				if (err == nil) != (test.wantErrs == nil) || policy.NotSent(err) {
					t.Errorf("got error %v", err)
				}
				for _, want := range test.wantErrs {
					if !errors.Is(err, want) {
						t.Errorf("%v does not match %v", err, want)
					}
				}
			})
		})
	}
}

type fieldsError []string

func (fieldsError) Error() string { return "bad fields" }

func TestFallbackCanDeclineAnErrorThatCannotBeCompared(t *testing.T) {
	_, _, err := policy.DoWithFallback(t.Context(), rig.Guard(t, standard()),
		func(context.Context) (int, error) { return 0, fieldsError{"name"} },
		func(_ context.Context, cause error) (int, error) { return 0, cause })
	if err.Error() != "bad fields" {
		t.Errorf("got %v", err)
	}
}

// A holderError is of a comparable type, but == panics if what it holds is not.
type holderError struct{ error }

func TestFallbackAnswersAnErrorThatPanicsWhenCompared(t *testing.T) {
	got, _, err := policy.DoWithFallback(t.Context(), rig.Guard(t, standard()),
		func(context.Context) (int, error) { return 0, holderError{fieldsError{"name"}} },
		func(context.Context, error) (int, error) { return 7, nil })
	if got != 7 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestFallbackAfterATimeoutHasALiveContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, standard())
		_, fellBack, err := policy.DoWithFallback(t.Context(), g, hang, func(ctx context.Context, cause error) (int, error) {
			if !errors.Is(cause, policy.ErrTimeout) {
				t.Errorf("the cause is %v", cause)
			}
			return 0, ctx.Err()
		})
		if s := g.Stats(); !fellBack || err != nil || s.Failures != 1 {
			t.Errorf("got %t, %v and %+v", fellBack, err, s.Counters)
		}
	})
}

func TestNilArgumentsGiveErrors(t *testing.T) {
	var noContext context.Context
	g := rig.Guard(t, standard())
	_, noFunc := policy.Do[int](t.Context(), g, nil)
	for name, err := range map[string]error{
		"function":   noFunc,
		"context":    call(policy.ContextWithCircuit(noContext, "a"), g, nil),
		"guard":      call(t.Context(), nil, nil),
		"zero guard": new(policy.Guard).Update(standard()),
	} {
		if err == nil {
			t.Errorf("nil %s: no error", name)
		}
	}
	var none *policy.Guard
	if none.ForceOpen(); none.Stats().Name != "" || none.Policy().Name != "" {
		t.Error("a nil guard has a name")
	}
}

func TestAFunctionsContextHasTheDeadlineOfItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := time.Now().Add(standard().Timeout.Total)
		_, _ = policy.Do(t.Context(), rig.Guard(t, standard()), func(ctx context.Context) (int, error) {
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			<-derived.Done()
			if deadline, _ := derived.Deadline(); !deadline.Equal(want) || !errors.Is(derived.Err(), context.DeadlineExceeded) {
				t.Errorf("the deadline is %v, and the error %v", deadline, derived.Err())
			}
			return 0, derived.Err()
		})
	})
}
