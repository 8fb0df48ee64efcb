package outbox

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/riverqueue/river/riverdriver"
)

// InOrder puts the message in line behind the others of its kind with that key. They are sent
// one at a time, in the order of enqueueing, whichever process sends them. One that waits or is
// set aside holds up the rest, unless it has expired.
//
// Transactions that overlap may enqueue in either order. If that matters, have each first lock a
// row that stands for the key.
func InOrder(key string) Option {
	return func(o *options) error {
		if key == "" {
			return errors.New("its InOrder key is empty")
		}
		o.Line = o.kind + ":" + digest(key)
		return nil
	}
}

// A message in a line is stored as a pending job, which River leaves alone, so it costs nothing
// while it waits. When a line has no message out, release makes its first one available. That
// one is out until it is done, dropped or expired, and a unique index allows no second.
//
// These give a job's line if it is in it, and if it is out. Nothing but their own indexes can
// serve a query for them, whatever the planner believes of the table.
const (
	inLine = "(CASE WHEN state = 'pending' AND scheduled_at < '2199-01-01 00:00:00+00' THEN args ->> 'holdfast_line' END)"
	isOut  = "(CASE WHEN state NOT IN ('pending', 'completed') THEN args ->> 'holdfast_line' END)"
)

var lineIndexes = []struct{ name, statement string }{
	{"holdfast_outbox_in_line", "CREATE INDEX IF NOT EXISTS holdfast_outbox_in_line ON {jobs} (" + inLine + ", id) WHERE " + inLine + " IS NOT NULL"},
	{"holdfast_outbox_out", "CREATE UNIQUE INDEX IF NOT EXISTS holdfast_outbox_out ON {jobs} (" + isOut + ") WHERE " + isOut + " IS NOT NULL"},
}

// indexLines makes the indexes. It looks first, since even IF NOT EXISTS locks the table.
func (db *database) indexLines(ctx context.Context) error {
	for _, index := range lineIndexes {
		exists, err := db.executor.IndexExists(ctx, &riverdriver.IndexExistsParams{Index: index.name, Schema: db.schema})
		if err == nil && !exists {
			err = db.exec(ctx, index.statement)
		}
		if err != nil {
			return fmt.Errorf("InOrder needs an index: %s: %w", db.text(index.statement), err)
		}
	}
	db.indexed.Store(true)
	return nil
}

// With = in place of BETWEEN, the planner could take the order from the primary key, and read the whole table.
func firstWhere(expression, line string) string {
	return fmt.Sprintf("(SELECT id FROM {jobs} WHERE %[1]s IS NOT NULL AND %[1]s BETWEEN %[2]s AND %[2]s ORDER BY %[1]s", expression, line)
}

var (
	selectOut = "SELECT coalesce(" + firstWhere(isOut, "CAST($1 AS text)") + " LIMIT 1), 0)"

	releaseFirst = `
WITH firsts AS MATERIALIZED (
	SELECT ` + firstWhere(inLine, "item.value") + `, id LIMIT 1) AS id
	FROM {each of $1} WHERE ` + firstWhere(isOut, "item.value") + ` LIMIT 1) IS NULL
)
UPDATE {jobs} SET state = 'available', scheduled_at = {now}
WHERE id IN (SELECT id FROM {jobs} WHERE id IN (SELECT id FROM firsts) AND ` + inLine + ` || '' <> '' {unless locked})
RETURNING id`
)

// release lets the first message of each line go, unless one of that line is out.
func (db *database) release(ctx context.Context, lines []string) error {
	if !db.indexed.Load() {
		return nil // the sweep makes the indexes, and then finds these
	}
	byKind := map[string][]string{}
	for _, line := range lines {
		kind, _, _ := strings.Cut(line, ":")
		byKind[kind] = append(byKind[kind], line)
	}
	var errs []error
	for kind, lines := range byKind {
		list, _ := json.Marshal(lines)
		err := db.row(ctx, releaseFirst, string(list)).Scan(new(int64))
		if err == nil {
			err = db.wakeWorkers(ctx, queuePrefix+kind)
		}
		// Another process may have released a message that this one could not yet see.
		if !errors.Is(err, sql.ErrNoRows) && postgresCode(err) != postgresDuplicate {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// wakeWorkers says what River says of a new job. Without it they would find the job at their next poll.
func (db *database) wakeWorkers(ctx context.Context, queue string) error {
	payload := fmt.Sprintf(`{"queue": %q}`, queue)
	return db.executor.NotifyMany(ctx, &riverdriver.NotifyManyParams{Topic: "river_insert", Payload: []string{payload}, Schema: db.schema})
}

const (
	selectAnyInLine = "SELECT count(*) FROM (SELECT 1 FROM {jobs} WHERE state = 'pending' AND queue LIKE '" + queuePrefix + "%' AND " + inLine + " IS NOT NULL LIMIT 1) AS found"

	// selectLines gives the next lines after $1. It hops through the index, one step for a line of any length.
	selectLines = `
WITH RECURSIVE hop(line, n) AS (
	SELECT CAST($1 AS text), 0
	UNION ALL
	SELECT (SELECT ` + inLine + ` FROM {jobs} WHERE ` + inLine + ` IS NOT NULL AND ` + inLine + ` > hop.line ORDER BY ` + inLine + ` LIMIT 1), n + 1
	FROM hop WHERE line IS NOT NULL AND n < 200
)
SELECT string_agg(line, ',' ORDER BY n) FROM hop WHERE n > 0`
)

// sweep releases what no process was there to release: after a crash, a long transaction, or a
// change made with River's tools. It returns how many lines have messages in them.
func (db *database) sweep(ctx context.Context) (count int, err error) {
	if !db.indexed.Load() {
		// The tables may be the user's own, and get no index until it is needed.
		var found int
		err := db.row(ctx, selectAnyInLine).Scan(&found)
		if err != nil || found == 0 {
			return 0, err
		}
		if err := db.indexLines(ctx); err != nil {
			return 0, err
		}
	}
	for after := ""; ; {
		lines, err := db.list(ctx, selectLines, after)
		if err == nil {
			err = db.release(ctx, lines)
		}
		if err != nil || len(lines) == 0 {
			return count, err
		}
		count += len(lines)
		after = lines[len(lines)-1]
	}
}
