package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river/riverdriver"
)

// statementTimeout bounds a statement that the outbox runs in the background.
const statementTimeout = 30 * time.Second

// ErrFull is the error of a store whose disk is full.
var ErrFull = errors.New("the disk is full")

// A database runs the statements that River has no method for. Each stands alone, outside any
// transaction, so a process that freezes holds no lock in Postgres.
type database struct {
	executor riverdriver.Executor
	schema   string
	postgres bool
	words    *strings.Replacer // fills in the {words} of a statement
	texts    sync.Map          // of the statements that it has filled in
	indexed  atomic.Bool       // the indexes of lines are known to exist
}

func newDatabase[Tx any](driver riverdriver.Driver[Tx], schema string) *database {
	db := &database{executor: driver.GetExecutor(), schema: schema, postgres: driver.DatabaseName() == riverdriver.DatabaseNamePostgres}
	prefix := ""
	if schema != "" {
		prefix = `"` + schema + `".` // River has checked it
	}
	words := sqliteWords
	if db.postgres {
		words = postgresWords
	}
	db.words = strings.NewReplacer(append([]string{"{schema}", prefix, "{jobs}", prefix + "river_job"}, words...)...)
	return db
}

func (db *database) text(statement string) string {
	text, known := db.texts.Load(statement)
	if !known {
		text = db.words.Replace(statement)
		db.texts.Store(statement, text)
	}
	return text.(string)
}

func (db *database) exec(ctx context.Context, statement string, args ...any) error {
	return db.executor.Exec(ctx, db.text(statement), args...)
}

func (db *database) row(ctx context.Context, statement string, args ...any) riverdriver.Row {
	return db.executor.QueryRow(ctx, db.text(statement), args...)
}

// list runs a query that joins its results with commas.
func (db *database) list(ctx context.Context, query string, args ...any) ([]string, error) {
	var joined sql.NullString
	err := db.row(ctx, query, args...).Scan(&joined)
	if err != nil || joined.String == "" {
		return nil, err
	}
	return strings.Split(joined.String, ","), nil
}

// time writes t as River does, since SQLite compares times as text.
func (db *database) time(t time.Time) string {
	if db.postgres {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return t.UTC().Format("2006-01-02 15:04:05.000")
}

// explain adds what was being done to an error of a database. err may be nil.
func explain(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case sqliteCode(err) == sqliteFull, postgresCode(err) == postgresFull:
		return fmt.Errorf("outbox: %s: %w: %w", doing, ErrFull, err)
	default:
		return fmt.Errorf("outbox: %s: %w", doing, err)
	}
}

// mayBeRace reports whether a migration may have failed because another process was running it.
func mayBeRace(err error) bool {
	if code := postgresCode(err); code != "" {
		// The classes of constraints, of deadlocks, and of things that exist already or no longer.
		return strings.HasPrefix(code, "23") || strings.HasPrefix(code, "40") || (strings.HasPrefix(code, "42") && code != postgresDenied)
	}
	code := sqliteCode(err)
	return code == sqliteError || code == sqliteBusy || code == sqliteConstraint
}
