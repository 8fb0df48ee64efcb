package outbox

import (
	"context"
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
	if kind.AskAfter = time.Millisecond; kind.Name == "" {
		kind.Name = "test"
	}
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

func stats(t testing.TB, q anyQueue) Stats {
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
	testkit.Await(t, "an empty queue", func() bool {
		time.Sleep(10 * time.Millisecond)
		return stats(t, q).Waiting == 0
	})
	for m, err := range q.SetAside(t.Context()) {
		must(t, err)
		aside = append(aside, m)
	}
	return aside
}

// wantFate checks the only message of q. An empty reason means that it is done.
func wantFate[T any](t *testing.T, q *Queue[T], want Reason) {
	t.Helper()
	if aside := settle(t, q); (want == "") != (len(aside) == 0) || (want != "" && aside[0].Reason != want) {
		t.Errorf("set aside %+v, want %q", aside, want)
	}
}
