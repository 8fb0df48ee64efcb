package outbox

import (
	"context"
	"sync"
	"time"
)

// restPerLine spaces the sweeps of many lines, so that they take a small share of the database's time.
const restPerLine = 500 * time.Microsecond

// startWatch starts the Box's chores, once. It first looks for stray kinds after the delay.
func (b *Box) startWatch(delay time.Duration) {
	b.watching.Do(func() {
		ctx, cancel := context.WithCancel(context.Background())
		var chores sync.WaitGroup
		chores.Go(func() { b.sweepLines(ctx) })
		chores.Go(func() { b.logStrayKinds(ctx, delay) })
		b.stopWatch = func() {
			cancel()
			chores.Wait()
		}
	})
}

func (b *Box) sweepLines(ctx context.Context) {
	var warned time.Time
	repeat(ctx, 0, func(sweep context.Context) time.Duration {
		lines, err := b.db.sweep(sweep)
		if err != nil && ctx.Err() == nil && time.Since(warned) > time.Minute {
			warned = time.Now()
			b.cfg.Logger.ErrorContext(ctx, "outbox cannot look for messages whose turn has come", "error", err)
		}
		return b.cfg.poll() + time.Duration(lines)*restPerLine
	})
}

// logStrayKinds tells, once an hour, of each kind whose messages this process will not send.
func (b *Box) logStrayKinds(ctx context.Context, delay time.Duration) {
	warned := map[string]time.Time{}
	repeat(ctx, delay, func(ctx context.Context) time.Duration {
		kinds, _ := b.Kinds(ctx) // the sweep logs a database that is down
		for name, s := range kinds {
			_, registered := b.queues.Load(name)
			if !registered && time.Since(warned[name]) > time.Hour {
				warned[name] = time.Now()
				b.cfg.Logger.WarnContext(ctx, "outbox has messages of a kind that this process has not registered",
					"kind", name, "waiting", s.Waiting, "set_aside", s.SetAside)
			}
		}
		return time.Minute
	})
}

// repeat runs chore after wait, and again after each wait that it returns, until ctx ends.
func repeat(ctx context.Context, wait time.Duration, chore func(context.Context) time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		// This is long enough to build an index, and still frees a connection that has hung.
		limited, cancel := context.WithTimeout(ctx, 10*time.Minute)
		wait = chore(limited)
		cancel()
	}
}
