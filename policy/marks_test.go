package policy_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

func TestMarkSpeaksOfOneFunction(t *testing.T) {
	for name, test := range map[string]struct {
		inner     error
		sameGuard bool
		want      policy.Counters
	}{
		"retryable":             {policy.Retryable(errDown), false, policy.Counters{Failures: 1}},
		"throttled":             {policy.Throttled(errDown, 0), false, policy.Counters{Failures: 1}},
		"expected":              {policy.Expected(errDown), false, policy.Counters{Failures: 1}},
		"retryable, same guard": {policy.Retryable(errDown), true, policy.Counters{Failures: 1}},
		"throttled, same guard": {policy.Throttled(errDown, 0), true, policy.Counters{Ignored: 1}},
		"expected, same guard":  {policy.Expected(errDown), true, policy.Counters{Successes: 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			outer, inner, runs := rig.Guard(t, standard()), rig.Guard(t, standard()), 0
			if test.sameGuard {
				inner = outer
			}
			_, err := policy.Do(t.Context(), outer, func(ctx context.Context) (int, error) {
				runs++
				return 0, fmt.Errorf("charged, then: %w", call(ctx, inner, test.inner))
			})
			s := outer.Stats()
			got := policy.Counters{Successes: s.Successes, Failures: s.Failures, Ignored: s.Ignored}
			if runs != 1 || !errors.Is(err, errDown) || got != test.want {
				t.Errorf("%s: %d runs, %v, %+v", name, runs, err, got)
			}
		})
	}
}

func TestAttemptsForAMark(t *testing.T) {
	scheduled := standard()
	scheduled.Timeout.Total, scheduled.Retry.Waits = 0, []time.Duration{5 * time.Minute}
	for name, test := range map[string]struct {
		policy policy.Policy
		err    error
		want   int
	}{
		"joined with permanent":         {standard(), errors.Join(policy.Retryable(errDown), policy.Permanent(errDown)), 1},
		"joined with expected":          {standard(), errors.Join(policy.Retryable(errDown), policy.Expected(errDown)), 1},
		"joined with throttled":         {standard(), errors.Join(policy.Retryable(errDown), policy.Throttled(errDown, 0)), 4},
		"joined with no mark":           {standard(), errors.Join(errDown, policy.Retryable(errDown)), 1},
		"throttled within the schedule": {scheduled, policy.Throttled(errDown, 2*time.Minute), 4},
		"throttled beyond the schedule": {scheduled, policy.Throttled(errDown, time.Hour), 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := rig.Guard(t, test.policy)
			if _ = call(t.Context(), g, test.err); int(g.Stats().Retries)+1 != test.want {
				t.Errorf("%s: %d attempts, want %d", name, g.Stats().Retries+1, test.want)
			}
		})
	}
}

func TestAThrottleWhoseTimeHasPassedStillBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := standard()
		p.Retry.Hold = 20 * time.Second
		start := time.Now()
		_ = call(t.Context(), rig.Guard(t, p), policy.Throttled(errDown, -time.Hour))
		if took := time.Since(start); took < time.Second {
			t.Errorf("all attempts were made in %v", took)
		}
	})
}

// joinedErrors can be empty, unlike what errors.Join returns.
type joinedErrors []error

func (joinedErrors) Error() string     { return "several errors" }
func (e joinedErrors) Unwrap() []error { return e }

func TestJoinedErrorsAreNotSentOnlyIfAllAre(t *testing.T) {
	for name, test := range map[string]struct {
		err  joinedErrors
		want bool
	}{
		"all refused":    {joinedErrors{policy.ErrOpen, policy.ErrLimit}, true},
		"first in doubt": {joinedErrors{errDown, policy.ErrOpen}, false},
		"last in doubt":  {joinedErrors{policy.ErrOpen, errDown}, false},
		"none":           {joinedErrors{}, false},
	} {
		testkit.Equal(t, name, policy.NotSent(test.err), test.want)
	}
}
