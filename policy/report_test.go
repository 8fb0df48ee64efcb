package policy_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/internal/testkit/rig"
	"github.com/holdfast/holdfast/policy"
)

func TestOnlyItsOwnThrottleShowsThatAFunctionDidNothing(t *testing.T) {
	throttled := func(err error) error { return policy.Throttled(err, time.Hour) }
	for name, test := range map[string]struct {
		wrap func(error) error
		want policy.Effect
	}{
		"passed on": {func(err error) error { return fmt.Errorf("charged, then: %w", err) }, policy.EffectPerhaps},
		"permanent": {policy.Permanent, policy.EffectPerhaps},
		"retryable": {policy.Retryable, policy.EffectPerhaps},
		"its own":   {throttled, policy.EffectNo},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := rig.Guard(t, standard())
			ctx, report := policy.ContextWithReport(t.Context())
			_, _ = policy.Do(ctx, g, func(ctx context.Context) (int, error) { return 0, test.wrap(call(ctx, g, throttled(errDown))) })
			if _, again := report.TryAgain(); report.Effect() != test.want || again != (test.want == policy.EffectNo) {
				t.Errorf("%s: TryAgain is %t for %v", name, again, report)
			}
		})
	}
}

func TestAFallbackLeavesTheReportInDoubtForGood(t *testing.T) {
	g := rig.Guard(t, standard())
	g.ForceOpen()
	ctx, report := policy.ContextWithReport(t.Context())
	_, _, _ = policy.DoWithFallback(ctx, g, hang, func(context.Context, error) (int, error) { return 1, nil })
	testkit.Equal(t, "at the vendor", report.Calls()[0].Effect, policy.EffectNo)
	testkit.Equal(t, "in all", report.Effect(), policy.EffectPerhaps)
	repeatCall(ctx, g, 16, nil)
	if _, again := report.TryAgain(); again {
		t.Error("TryAgain forgot the fallback with its call")
	}
}

func TestAWriteThatWaitsToBeSentIsInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rig.Guard(t, standard())
		ctx, report := policy.ContextWithReport(t.Context())
		go repeatCall(ctx, g, 1, policy.Throttled(errDown, time.Second))
		synctest.Wait()
		testkit.Equal(t, "during", report.Effect(), policy.EffectPerhaps)
		time.Sleep(time.Minute)
		testkit.Equal(t, "after", report.Effect(), policy.EffectNo)
	})
}

// An addressError has the Redacted method of its URL, which hides only a password.
type addressError struct{ *url.URL }

func (addressError) Error() string { return "bad address" }

func TestReportDoesNotTrustAForeignErrorToRedactItself(t *testing.T) {
	ctx, report := policy.ContextWithReport(t.Context())
	_ = call(ctx, rig.Guard(t, standard()), errors.Join(addressError{&url.URL{Host: "a.test", RawQuery: "key=SECRET"}}))
	if strings.Contains(report.String(), "SECRET") {
		t.Errorf("got %v", report)
	}
}

func TestAnExpectedErrorLeavesAFunctionsEffectInDoubt(t *testing.T) {
	ctx, report := policy.ContextWithReport(t.Context())
	_ = call(ctx, rig.Guard(t, standard()), policy.Expected(errDown))
	testkit.Equal(t, "effect", report.Effect(), policy.EffectPerhaps)
}
