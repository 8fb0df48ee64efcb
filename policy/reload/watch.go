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
)

// Watch is [Watcher.Watch] with the default settings.
func Watch(ctx context.Context, path string, guards ...*policy.Guard) error {
	return Watcher{}.Watch(ctx, path, guards...)
}

// A Watcher holds the settings for following a file. The zero value is ready to use.
type Watcher struct {
	// Interval is how often the file is read, and so how long it must hold still
	// to be applied. Zero means 1 s.
	Interval time.Duration
	// Logger is told of a file that cannot be applied. Nil means [slog.Default].
	// Changes are logged by each guard, to its own logger.
	Logger *slog.Logger
}

// Watch does what [Apply] does and returns its error. If there is none, a
// goroutine goes on to apply each change to the file, until ctx ends.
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
	if err := checkGuards(guards); err != nil {
		return err
	}
	first := read(path)
	if err := first.apply(guards); err != nil {
		return err
	}
	go w.follow(ctx, first, slices.Clone(guards))
	return nil
}

// follow compares content, since times and sizes can stay the same across a change.
func (w Watcher) follow(ctx context.Context, handled file, guards []*policy.Guard) {
	previous, failing := handled, false
	for {
		// A ticker could fire twice in quick succession after a slow read.
		select {
		case <-ctx.Done():
			return
		case <-time.After(cmp.Or(w.Interval, time.Second)):
		}
		current := read(handled.path)
		still := current.equal(previous)
		previous = current
		if !still || current.equal(handled) || ctx.Err() != nil {
			continue
		}
		handled = current
		err := current.apply(guards)
		switch logger := cmp.Or(w.Logger, slog.Default()); {
		case err != nil:
			logger.ErrorContext(ctx, "policy file not applied, keeping the last good policies", "path", current.path, "error", err)
		case failing:
			logger.InfoContext(ctx, "policy file is good again", "path", current.path)
		}
		failing = err != nil
	}
}
