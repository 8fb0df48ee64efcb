package reload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// cutOffReads is how many intervals a file that looks half written must hold still.
const cutOffReads = 30

// Watch is [Watcher.Watch] with the default settings.
func Watch(ctx context.Context, path string, guards ...*policy.Guard) error {
	return Watcher{}.Watch(ctx, path, guards...)
}

// A Watcher holds the settings for reading and following a file. The zero value is
// ready to use.
type Watcher struct {
	// Mux has its guards updated too, beside any that are passed as arguments. The file can then
	// also give its hosts presets.
	Mux *transport.Mux
	// Base lists files that are applied first, in order. Each later file overrides
	// them key by key. All must exist, and all are watched.
	Base []string
	// Shared says that the files also serve programs with other guards. An entry for
	// an unknown guard is then logged and skipped, with a warning if it looks mistyped.
	Shared bool
	// Interval is how often the file is read, and so how long it must hold still
	// to be applied. Zero means 1 s.
	Interval time.Duration
	// Logger is told of mistakes and warnings. Nil means [slog.Default].
	// Changes are logged by each guard, to its own logger.
	Logger *slog.Logger
}

// Watch does what [Watcher.Apply] does and returns its error. A goroutine goes on to
// apply each change until ctx ends, even if the file is wrong or missing at first.
// Only a wrong argument keeps it from starting.
//
// The file may be rewritten, renamed over, swapped behind a symlink, or deleted
// and made again. While it is wrong, empty or missing the guards keep their
// policies, and the cause is logged once.
func (w Watcher) Watch(ctx context.Context, path string, guards ...*policy.Guard) error {
	switch {
	case ctx == nil:
		return errors.New("holdfast: Watch needs a context, and got nil")
	case ctx.Err() != nil:
		return fmt.Errorf("holdfast: the context of Watch has ended: %w", ctx.Err())
	case w.Interval != 0 && w.Interval < time.Millisecond:
		return fmt.Errorf("holdfast: Watcher.Interval must be zero or at least 1ms, not %v", w.Interval)
	}
	if err := w.check(guards); err != nil {
		return err
	}
	guards = slices.Clone(guards)
	look := func(files []file) sight { return sight{files, w.with(guards)} }
	paths := w.paths(path)
	first := look(readSettled(paths))
	err := w.apply(ctx, first.files, first.guards)
	go w.follow(ctx, func() sight { return look(readAll(paths)) }, first, err != nil)
	return err
}

// A sight is the files and the guards at one moment. A Mux can be given new guards.
type sight struct {
	files  []file
	guards []*policy.Guard
}

func (s sight) is(other sight) bool {
	return same(s.files, other.files) && slices.Equal(s.guards, other.guards)
}

func (w Watcher) paths(path string) []string { return append(slices.Clone(w.Base), path) }

// follow compares content, since times and sizes can stay the same across a change.
func (w Watcher) follow(ctx context.Context, look func() sight, handled sight, failing bool) {
	previous, good, unchanged := handled, handled, 0
	for {
		// A ticker could fire twice in quick succession after a slow read.
		select {
		case <-ctx.Done():
			return
		case <-time.After(cmp.Or(w.Interval, time.Second)):
		}
		current := look()
		unchanged++
		if !current.is(previous) {
			previous, unchanged = current, 0
		}
		if unchanged == 0 || current.is(handled) || ctx.Err() != nil {
			continue
		}
		if unchanged < cutOffReads && looksCutOff(current.files, good.files) {
			if _, err := w.decode(current.files, current.guards); err == nil {
				continue
			}
		}
		handled = current
		err := w.apply(ctx, current.files, current.guards)
		switch path := current.files[len(current.files)-1].path; {
		case err != nil:
			w.log(ctx, slog.LevelError, "policy file not applied, keeping the last good policies", "path", path, "error", err)
		case failing:
			w.log(ctx, slog.LevelInfo, "policy file is good again", "path", path)
		}
		failing = err != nil
		if !failing {
			good = current
		}
	}
}

func (w Watcher) log(ctx context.Context, level slog.Level, message string, args ...any) {
	defer func() { _ = recover() }() // on the watcher's goroutine, a logger's panic would end the program
	cmp.Or(w.Logger, slog.Default()).Log(ctx, level, message, args...)
}
