package policy_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
)

type panickyWriter struct{}

func (panickyWriter) Write([]byte) (int, error) { panic("the log is broken") }

func TestListenerThatLogsThroughAPanickingLogger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, heard := slog.New(slog.NewTextHandler(panickyWriter{}, nil)), 0
		g, err := policy.NewGuard(policy.Policy{Name: "x"}, policy.WithLogger(logger), policy.WithListener(func(policy.Event) {
			heard++
			logger.Info("heard")
		}))
		if err != nil {
			t.Fatal(err)
		}
		g.ForceOpen("a")
		g.Release("a")
		if synctest.Wait(); heard != 2 {
			t.Errorf("the listener heard %d events, want 2", heard)
		}
	})
}

func TestThousandsOfOpenCircuitsDoNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const circuits = 4000
		var log testkit.Log
		heard := map[policy.EventKind]int{}
		p := policy.Policy{Name: "x", Retry: policy.Retry{ReportGiveUp: true}}
		g, err := policy.NewGuard(p, policy.WithLogger(log.Logger()), policy.WithListener(func(e policy.Event) {
			time.Sleep(time.Millisecond)
			heard[e.Kind]++
		}))
		if err != nil {
			t.Fatal(err)
		}
		var keys []string
		for i := range circuits {
			keys = append(keys, strconv.Itoa(i))
		}
		g.ForceOpen(keys...)
		_, _ = policy.Do(t.Context(), g, func(context.Context) (int, error) { return 0, strconv.ErrRange })
		time.Sleep(2 * time.Minute)
		g.Release("0")
		synctest.Wait()

		for text, want := range map[string]int{
			"circuit opened": 60, "pausing the log": 1, "gave up": 1, "circuit recovered": 1, "\n": 64,
			fmt.Sprintf(`left out of the log" name=x opened=%d`, circuits-60): 1,
		} {
			if got := log.Count(text); got != want {
				t.Errorf("%q was logged %d times, want %d", text, got, want)
			}
		}
		if heard[policy.Opened] != circuits || heard[policy.GaveUp] != 1 {
			t.Errorf("the listener heard %v", heard)
		}
	})
}
