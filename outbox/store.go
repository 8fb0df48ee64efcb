package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// fetchCooldown is the least time between two fetches. River's own 100 ms would cap a kind
// at ten messages a second for each worker.
const fetchCooldown = 5 * time.Millisecond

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

	insertTx(context.Context, pgx.Tx, river.InsertManyParams) (*rivertype.JobInsertResult, error)
}

type riverStore[Tx any] struct{ *river.Client[Tx] }

func (s riverStore[Tx]) insertTx(ctx context.Context, tx pgx.Tx, job river.InsertManyParams) (*rivertype.JobInsertResult, error) {
	own, ok := any(tx).(Tx)
	if !ok {
		return nil, errors.New("EnqueueTx needs a transaction that is not nil, and a Box on Postgres through pgx")
	}
	return s.InsertTx(ctx, own, job.Args, job.InsertOpts)
}
