package outbox

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
)

// To enqueue a duplicate locks the original's row until the transaction ends.
func TestALockedMessageHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	sending, answer := make(chan bool), make(chan bool)
	q := register(t, newPostgres(t)(quick()), Kind[bool]{Send: func(_ context.Context, wait bool) error {
		if wait {
			sending <- true
			<-answer
		}
		return nil
	}})
	enqueue(t, q, true, Key("k"))
	must(t, q.box.Start(t.Context()))
	<-sending
	tx, err := postgresPool(t).Begin(t.Context())
	must(t, err)
	defer tx.Rollback(context.Background()) //nolint:errcheck // it fails after the commit
	_, err = q.EnqueueTx(t.Context(), tx, true, Key("k"))
	close(answer)
	must(t, err)
	for range 100 {
		enqueue(t, q, false)
	}
	await(t, "the others", func() bool { return stats(t, q).Waiting == 1 })
	must(t, tx.Commit(t.Context()))
	wantFate(t, q, "")
}

func TestShutdownWaitsForALockedMessageOrSaysSo(t *testing.T) {
	t.Parallel()
	for _, unlocks := range []bool{true, false} {
		sending, answer, open := make(chan bool), make(chan bool), newPostgres(t)
		q := register(t, open(quick()), Kind[int]{Send: func(context.Context, int) error {
			sending <- true
			<-answer
			return nil
		}})
		enqueue(t, q, 1, Key("k"))
		must(t, q.box.Start(t.Context()))
		<-sending
		tx, err := postgresPool(t).Begin(t.Context())
		must(t, err)
		_, err = q.EnqueueTx(t.Context(), tx, 1, Key("k"))
		close(answer)
		must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error, 1)
		go func() { stopped <- q.box.Shutdown(ctx) }()
		await(t, "the end of the workers", q.box.closed.Load)
		time.Sleep(200 * time.Millisecond)
		if unlocks {
			must(t, errors.Join(tx.Commit(t.Context()), <-stopped))
			testkit.Equal(t, "done", count(t, q.box, "state = 'completed'"), 1)
		}
		cancel()
		if !unlocks {
			wantError(t, <-stopped, context.Canceled)
			must(t, tx.Commit(t.Context()))
		}
	}
}

func TestAResultOutlastsAnOutageOfTheStore(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		var log testkit.Log
		var sent atomic.Int64
		cfg := quick()
		cfg.Logger, cfg.Timeout = log.Logger(), time.Second
		b := open(cfg)
		q := register(t, b, Kind[int]{Send: func(context.Context, int) error {
			sent.Add(1)
			return b.db.exec(t.Context(), "ALTER TABLE {jobs} RENAME TO away")
		}})
		enqueue(t, q, 1)
		must(t, b.Start(t.Context()))
		testkit.Await(t, "an error in the log", func() bool { return log.Count("cannot store results") == 1 })
		time.Sleep(2 * cfg.Timeout) // the worker has left by then
		// River may come back first, and take the run for a crash.
		must(t, b.db.exec(t.Context(), "UPDATE {schema}away SET state = 'retryable', scheduled_at = $1", b.db.time(time.Now().Add(time.Hour))))
		must(t, b.db.exec(t.Context(), "ALTER TABLE {schema}away RENAME TO river_job"))
		wantFate(t, q, "")
		testkit.Equal(t, "sent", sent.Load(), 1)
	})
}
