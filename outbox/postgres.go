package outbox

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

// Postgres's error codes.
const postgresFull, postgresDenied, postgresDuplicate = "53100", "42501", "23505"

// postgresWords fill in the statements that both databases run.
var postgresWords = []string{
	"{now}", "now()",
	"{each of $1}", "json_array_elements_text($1::text::json) AS item(value)",
	"{unless locked}", "FOR NO KEY UPDATE SKIP LOCKED",
	"{metadata, progress $3}", "jsonb_set(metadata - 'cancel_attempted_at', '{outbox}', $3::text::jsonb)",
	"{metadata, with $2}", "metadata || $2::text::jsonb",
}

// OpenPostgres opens the Box in cfg.Schema, and makes or upgrades its tables. The schema must
// hold no other River jobs; to share one, use [Attach]. The pool stays yours to close.
func OpenPostgres(ctx context.Context, pool *pgxpool.Pool, cfg Config) (*Box, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	if pool == nil {
		return nil, errors.New("outbox: OpenPostgres needs a pool, and it is nil")
	}
	b, err := open(ctx, riverpgxv5.New(pool), cfg.Schema, cfg, func() error {
		// IF NOT EXISTS would need the right to create a schema even when it is there.
		var exists bool
		err := pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", cfg.Schema).Scan(&exists)
		if err == nil && !exists {
			_, err = pool.Exec(ctx, "CREATE SCHEMA "+pgx.Identifier{cfg.Schema}.Sanitize())
		}
		return err
	})
	return b, explain("opening schema "+cfg.Schema, err)
}

// postgresCode returns the SQLSTATE of err, or "".
func postgresCode(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
