package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// fetchCooldown is the least time between two fetches. River's own 100 ms would cap a kind
// at ten messages a second for each worker.
const fetchCooldown = 5 * time.Millisecond

// ErrFull is the error of a store whose disk is full.
var ErrFull = errors.New("the disk is full")

// A store is a River client, whatever its type of transaction.
type store interface {
	Start(context.Context) error
	Stop(context.Context) error
	StopAndCancel(context.Context) error
	Queues() *river.QueueBundle
	QueueGet(context.Context, string) (*rivertype.Queue, error)
	Insert(context.Context, river.JobArgs, *river.InsertOpts) (*rivertype.JobInsertResult, error)
	JobGet(context.Context, int64) (*rivertype.JobRow, error)
	JobList(context.Context, *river.JobListParams) (*river.JobListResult, error)
	JobUpdate(context.Context, int64, *river.JobUpdateParams) (*rivertype.JobRow, error)
	JobRetry(context.Context, int64) (*rivertype.JobRow, error)
	JobDeleteMany(context.Context, *river.JobDeleteManyParams) (*river.JobDeleteManyResult, error)

	insertTx(context.Context, pgx.Tx, river.InsertManyParams) (*rivertype.JobInsertResult, error)
	editQueue(ctx context.Context, queue string, edit func(metadata []byte) ([]byte, error)) error
	count(ctx context.Context, queue, where string) (n int, firstID int64, err error)
}

type riverStore[Tx any] struct{ *river.Client[Tx] }

func (s riverStore[Tx]) insertTx(ctx context.Context, tx pgx.Tx, job river.InsertManyParams) (*rivertype.JobInsertResult, error) {
	own, ok := any(tx).(Tx)
	if !ok {
		return nil, errors.New("EnqueueTx needs a transaction that is not nil, and a Box on Postgres through pgx")
	}
	return s.InsertTx(ctx, own, job.Args, job.InsertOpts)
}

// editQueue changes a queue's metadata, and loses no other process's change.
func (s riverStore[Tx]) editQueue(ctx context.Context, queue string, edit func([]byte) ([]byte, error)) error {
	executor, err := s.Driver().GetExecutor().Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = executor.Rollback(context.WithoutCancel(ctx)) }() // it fails after a commit
	tx := s.Driver().UnwrapTx(executor)
	row, err := s.QueueUpdateTx(ctx, tx, queue, &river.QueueUpdateParams{}) // locks the row
	if err != nil {
		return err
	}
	metadata, err := edit(row.Metadata)
	if err != nil {
		return err
	}
	if _, err := s.QueueUpdateTx(ctx, tx, queue, &river.QueueUpdateParams{Metadata: metadata}); err != nil {
		return err
	}
	return executor.Commit(ctx)
}

// count is SQL because River's client cannot count. River has checked the names of the
// schema and the queue, so they are safe to quote.
func (s riverStore[Tx]) count(ctx context.Context, queue, where string) (n int, firstID int64, err error) {
	table := "river_job"
	if s.Schema() != "" {
		table = `"` + s.Schema() + `".` + table
	}
	query := fmt.Sprintf("SELECT count(*), coalesce(min(id), 0) FROM %s WHERE queue = '%s' AND %s", table, queue, where)
	err = s.Driver().GetExecutor().QueryRow(ctx, query).Scan(&n, &firstID)
	return n, firstID, err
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
