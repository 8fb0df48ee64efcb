package outbox

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/riverqueue/river/riverdriver/riversqlite"
	"modernc.org/sqlite"
)

// SQLite's result codes.
const sqliteError, sqliteBusy, sqliteFull, sqliteConstraint = 1, 5, 13, 19

// sqliteWords fill in the statements that both databases run.
var sqliteWords = []string{
	"{now}", "datetime('now', 'subsec')",
	"{each of $1}", "json_each($1) AS item",
	"{unless locked}", "",
	"{metadata, progress $3}", "jsonb_set(jsonb_remove(metadata, '$.cancel_attempted_at'), '$.outbox', jsonb($3))",
	"{metadata, with $2}", "jsonb_patch(metadata, $2)",
}

// Open opens the SQLite file at path, which must be on a local disk. If there is none it
// makes one that only its owner can read.
func Open(ctx context.Context, path string, cfg Config) (*Box, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	db, err := openSQLite(path)
	if err != nil {
		return nil, explain("opening "+path, err)
	}
	b, err := open(ctx, riversqlite.New(db), "", cfg, func() error { return db.PingContext(ctx) })
	if err != nil {
		return nil, explain("opening "+path, errors.Join(err, db.Close()))
	}
	b.closeDB = db.Close
	return b, nil
}

func openSQLite(path string) (*sql.DB, error) {
	if path == "" || path == ":memory:" {
		return nil, errors.New("it needs the path of a file")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Only a new file is touched: to close one that SQLite has open would release its locks.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // the user chooses the file
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{
		// With less than FULL, a power cut could lose a message, or the fact that it was being sent.
		"_pragma": {"busy_timeout(30000)", "journal_mode(WAL)", "synchronous(FULL)"},
		"_txlock": {"immediate"}, // a transaction that began by reading could not wait for another process
	}.Encode()}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // as River's driver asks
	return db, nil
}

// sqliteCode returns the primary result code of err, or zero.
func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
