package reload_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/policy/reload"
)

func withTotal(total string) string { return "twilio:\n  timeout:\n    total: " + total + "\n" }

type watched struct {
	t     *testing.T
	guard *policy.Guard
	log   testkit.Log
	stop  context.CancelFunc
}

func watch(t *testing.T, path string) *watched {
	ctx, stop := context.WithCancel(t.Context())
	w := &watched{t: t, stop: stop}
	w.guard = newGuard(t, twilio(), policy.WithLogger(w.log.Logger()))
	must(t, reload.Watcher{Logger: w.log.Logger()}.Watch(ctx, path, w.guard))
	time.Sleep(time.Millisecond) // so that the test never acts at the instant of a read
	return w
}

// settle checks the timeout after two intervals, and the log a while later.
func (w *watched) settle(total time.Duration, updates, errors int) {
	w.t.Helper()
	time.Sleep(2 * time.Second)
	if got := w.guard.Policy().Timeout.Total; got != total {
		w.t.Errorf("the total is %v, want %v", got, total)
	}
	time.Sleep(10 * time.Second)
	if w.log.Count("policy updated") != updates || w.log.Count("level=ERROR") != errors {
		w.t.Errorf("want %d updates and %d errors in:\n%s", updates, errors, &w.log)
	}
}

func TestWatchFollowsEveryKindOfSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := write(t, filepath.Join(t.TempDir(), "p.yaml"), withTotal("1s"))
		w := watch(t, path)
		w.settle(time.Second, 1, 0)

		info, err := os.Stat(path)
		must(t, err)
		write(t, path, withTotal("2s")) // in place, with the same size and time
		must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		w.settle(2*time.Second, 2, 0)

		must(t, os.Rename(write(t, path+".new", withTotal("3s")), path))
		w.settle(3*time.Second, 3, 0)

		must(t, os.Remove(path))
		time.Sleep(time.Second) // too brief to be worth an error
		write(t, path, withTotal("4s"))
		w.settle(4*time.Second, 4, 0)

		write(t, path, "# a remark\n"+withTotal("4s"))
		w.settle(4*time.Second, 4, 0)

		write(t, path, "{}")
		w.settle(30*time.Second, 5, 0)

		w.stop()
		write(t, path, withTotal("5s"))
		w.settle(30*time.Second, 5, 0)
	})
}

func TestWatchKeepsTheLastGoodPolicies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := write(t, filepath.Join(t.TempDir(), "p.yaml"), withTotal("1s"))
		w := watch(t, path)
		for i, text := range []string{withTotal("2"), "", "# soon\n", "twilio: {timeout: {tot"} {
			write(t, path, text)
			w.settle(time.Second, 1, i+1)
		}
		must(t, os.Remove(path))
		w.settle(time.Second, 1, 5)
		must(t, os.Mkdir(path, 0o700))
		w.settle(time.Second, 1, 6)
		must(t, os.Remove(path))

		write(t, path, withTotal("1s"))
		w.settle(time.Second, 1, 6)
		if w.log.Count("good again") != 1 || w.log.Count("line 3: Twilio.timeout.total") != 1 {
			t.Errorf("want the first mistake's line and one recovery in:\n%s", &w.log)
		}
		write(t, path, withTotal("2")) // an old mistake is news again
		w.settle(time.Second, 1, 7)
	})
}

// Many beginnings of this file are valid, and one means 5 minutes.
func TestWatchWaitsForASlowWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := write(t, filepath.Join(t.TempDir(), "p.yaml"), withTotal("1s"))
		w, text := watch(t, path), withTotal("5ms")+"  retry: off\n"
		for i := range len(text) + 1 {
			write(t, path, text[:i])
			time.Sleep(time.Second)
		}
		w.settle(5*time.Millisecond, 2, 0)
	})
}

func TestWatchWaitsForAWriterThatStallsInALine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := write(t, filepath.Join(t.TempDir(), "p.yaml"), withTotal("1s"))
		w := watch(t, path)
		write(t, path, strings.TrimSuffix(withTotal("5ms"), "s\n"))
		w.settle(time.Second, 1, 0)
		write(t, path, withTotal("5ms"))
		w.settle(5*time.Millisecond, 2, 0)

		write(t, path, strings.TrimSpace(withTotal("2s"))) // whole, but with no last line break
		time.Sleep(30 * time.Second)
		w.settle(2*time.Second, 3, 0)
	})
}

func TestApplyWaitsForAFileThatIsBeingWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, text := newGuard(t, twilio()), withTotal("5ms")
		path := write(t, filepath.Join(t.TempDir(), "p.yaml"), strings.TrimSuffix(text, "s\n"))
		must(t, os.Chtimes(path, time.Time{}, time.Now()))
		time.AfterFunc(50*time.Millisecond, func() { write(t, path, text) })
		must(t, reload.Apply(path, g))
		if got := g.Policy().Timeout.Total; got != 5*time.Millisecond {
			t.Errorf("the total is %v", got)
		}
	})
}

func TestWatchAppliesTheCorrectionOfAFileThatWasWrongAtFirst(t *testing.T) {
	for _, exists := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			w, path := &watched{t: t}, filepath.Join(t.TempDir(), "p.yaml")
			w.guard = newGuard(t, twilio(), policy.WithLogger(w.log.Logger()))
			if exists {
				write(t, path, withTotal("1"))
			}
			if err := (reload.Watcher{Logger: w.log.Logger()}).Watch(t.Context(), path, w.guard); err == nil {
				t.Error("a bad file gave no error")
			}
			time.Sleep(time.Millisecond)
			w.settle(30*time.Second, 0, 0)
			write(t, path, withTotal("1s"))
			if w.settle(time.Second, 1, 0); w.log.Count("good again") != 1 {
				t.Errorf("want a recovery in:\n%s", &w.log)
			}
		})
	}
}

func TestWatchWithAnEndedContext(t *testing.T) {
	g := newGuard(t, twilio())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := reload.Watch(ended, saved(t, "p.yaml", withTotal("1s")), g); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantPolicy(t, g, twilio())
}

func TestWatchOutlivesALoggerThatPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, path := newGuard(t, twilio()), saved(t, "p.yaml", "{}")
		broken := slog.New(slog.NewTextHandler(nil, nil)) // it has no writer
		must(t, reload.Watcher{Logger: broken}.Watch(t.Context(), path, g))
		for _, total := range []string{"wrong", "1s"} {
			write(t, path, withTotal(total))
			time.Sleep(2500 * time.Millisecond)
		}
		if got := g.Policy().Timeout.Total; got != time.Second {
			t.Errorf("the total is %v", got)
		}
	})
}
