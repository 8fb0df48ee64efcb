package outbox

import (
	"cmp"
	"context"
	"iter"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testkit"
)

var must = testkit.Must

func quick() Config { return Config{Backoff: 10 * time.Millisecond, Logger: testkit.Quiet} }

// An opener opens one store, as often as it is called.
type opener func(Config) *Box

func closeLater(t testing.TB, b *Box, err error) *Box {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { must(t, b.Shutdown(context.Background())) })
	return b
}

func sqliteAt(t testing.TB, path string) opener {
	return func(cfg Config) *Box {
		b, err := Open(t.Context(), path, cfg)
		return closeLater(t, b, err)
	}
}

func newSQLite(t testing.TB) opener { return sqliteAt(t, filepath.Join(t.TempDir(), "outbox.db")) }

func newPostgres(t testing.TB) opener {
	pool, schema := postgresPool(t), newSchema()
	return func(cfg Config) *Box {
		cfg.Schema = schema
		b, err := OpenPostgres(t.Context(), pool, cfg)
		return closeLater(t, b, err)
	}
}

func onBoth(t *testing.T, test func(*testing.T, opener)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, newSQLite(t)) })
	t.Run("Postgres", func(t *testing.T) { test(t, newPostgres(t)) })
}

func register[T any](t testing.TB, b *Box, kind Kind[T]) *Queue[T] {
	t.Helper()
	kind.AskAfter, kind.Name = time.Millisecond, cmp.Or(kind.Name, "test")
	q, err := Register(b, kind)
	must(t, err)
	return q
}

func enqueue[T any](t testing.TB, q *Queue[T], args T, opts ...Option) int64 {
	t.Helper()
	id, err := q.Enqueue(t.Context(), args, opts...)
	must(t, err)
	return id
}

func stats[T any](t testing.TB, q *Queue[T]) Stats {
	t.Helper()
	s, err := q.Stats(t.Context())
	must(t, err)
	return s
}

// settle starts q's box, waits until no message is waiting, and returns those set aside.
func settle[T any](t testing.TB, q *Queue[T]) (aside []Message[T]) {
	t.Helper()
	if !q.box.attached {
		must(t, q.box.Start(t.Context()))
	}
	await(t, "an empty queue", func() bool { return stats(t, q).Waiting == 0 })
	return all(t, q.SetAside(t.Context()))
}

func all[T any](t testing.TB, list iter.Seq2[Message[T], error]) (messages []Message[T]) {
	t.Helper()
	for m, err := range list {
		must(t, err)
		messages = append(messages, m)
	}
	return messages
}

// await is testkit.Await for a condition that asks the database.
func await(t testing.TB, what string, ok func() bool) {
	t.Helper()
	testkit.Await(t, what, func() bool {
		time.Sleep(10 * time.Millisecond)
		return ok()
	})
}

// count returns how many jobs meet a condition.
func count(t testing.TB, b *Box, where string) (n int) {
	t.Helper()
	must(t, b.db.row(t.Context(), "SELECT count(*) FROM {jobs} WHERE "+where).Scan(&n))
	return n
}

// rescue does at once what River's leader does twice a minute: it takes the runs that were
// claimed longer ago than that for crashed.
func rescue(t testing.TB, b *Box, age time.Duration) {
	t.Helper()
	must(t, b.db.exec(t.Context(), `UPDATE {jobs} SET state = 'available' WHERE id IN
		(SELECT id FROM {jobs} WHERE state = 'running' AND attempted_at <= $1 {unless locked})`, b.db.time(time.Now().Add(-age))))
}

// wantFate checks the only message of q. An empty reason means that it is done.
func wantFate[T any](t *testing.T, q *Queue[T], want Reason) {
	t.Helper()
	if aside := settle(t, q); (want == "") != (len(aside) == 0) || (want != "" && aside[0].Reason != want) {
		t.Errorf("set aside %+v, want %q", aside, want)
	}
}
