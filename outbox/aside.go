package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// A message is set aside by putting it off until never. A job that is cancelled or discarded
// would not do: a River client of the user's deletes those after a while. They are listed
// too, in case something else has ended a job.
var never = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	whereAside   = "(state IN ('cancelled', 'discarded') OR (state = 'scheduled' AND scheduled_at > '2199-01-01'))"
	whereWaiting = "state IN ('available', 'retryable', 'running', 'scheduled') AND scheduled_at < '2199-01-01'"
)

// ErrNotAside is the error for an ID that is not of a message which its queue has set aside.
var ErrNotAside = errors.New("no such message is set aside")

// A Reason says why a message was set aside.
type Reason string

// The kinds of [Reason].
const (
	Refused    Reason = "refused"    // the vendor, or Send, turned it down; it had no effect
	Expired    Reason = "expired"    // it had no effect
	Failed     Reason = "failed"     // its attempts ran out, or it cannot be read; it had no effect
	InDoubt    Reason = "in doubt"   // it may have taken effect
	Unfinished Reason = "unfinished" // a write took effect, but Send did not succeed
)

// An Event tells of a message that is being set aside.
type Event struct {
	Kind   string
	ID     int64
	Reason Reason
	Detail string
	// Err is what Send or Ask returned just now, if anything. It is neither stored nor
	// logged, since an SDK's error may quote a secret.
	Err error
}

// A Message is a message that has been set aside, as [Queue.SetAside] lists it.
type Message[T any] struct {
	ID       int64
	Args     T
	JSON     string // the arguments as they are stored, in case they no longer fit a T
	Enqueued time.Time
	Reason   Reason
	Detail   string
}

// SetAside lists the messages that are set aside, oldest first. They stay until they are
// resent or dropped, which may be done while listing.
func (q *Queue[T]) SetAside(ctx context.Context) iter.Seq2[Message[T], error] {
	return func(yield func(Message[T], error) bool) {
		const pageSize = 100
		for params := q.listAside().First(pageSize); ; {
			page, err := q.box.store.JobList(ctx, params)
			if err != nil {
				yield(Message[T]{}, q.box.explain("listing messages", err))
				return
			}
			for _, job := range page.Jobs {
				if !yield(messageOf[T](job), nil) {
					return
				}
			}
			if len(page.Jobs) < pageSize {
				return
			}
			params = params.After(page.LastCursor)
		}
	}
}

func (q *Queue[T]) listAside() *river.JobListParams {
	return river.NewJobListParams().Queues(q.name).Where(whereAside).
		States(rivertype.JobStateScheduled, rivertype.JobStateCancelled, rivertype.JobStateDiscarded)
}

func messageOf[T any](job *rivertype.JobRow) Message[T] {
	// What cannot be read stays empty, so that the rest is still listed.
	var e envelope
	_ = json.Unmarshal(job.EncodedArgs, &e)
	stored, _ := readMetadata(job)
	m := Message[T]{
		ID: job.ID, JSON: e.Args, Enqueued: job.CreatedAt,
		Reason: cmp.Or(stored.Progress.Aside, InDoubt), Detail: stored.Progress.Detail,
	}
	if stored.Progress.Aside == "" {
		m.Detail = "its River job was " + string(job.State)
	}
	_ = json.Unmarshal([]byte(e.Args), &m.Args)
	return m
}

// Resend sends a message that is set aside, as if it were new and had no expiry. If it was
// [InDoubt] or [Unfinished] it keeps its idempotency keys, but may take effect twice.
func (q *Queue[T]) Resend(ctx context.Context, id int64) error {
	found, err := q.box.store.JobList(ctx, q.listAside().IDs(id))
	if err == nil && len(found.Jobs) == 0 {
		err = ErrNotAside
	}
	if err == nil {
		_, err = q.box.store.JobRetry(ctx, id)
	}
	return q.box.explain(fmt.Sprint("resending message ", id), err)
}

// Drop deletes a message that is set aside, and forgets its [Key].
func (q *Queue[T]) Drop(ctx context.Context, id int64) error {
	gone, err := q.box.store.JobDeleteMany(ctx, river.NewJobDeleteManyParams().IDs(id).Queues(q.name).Where(whereAside))
	if err == nil && len(gone.Jobs) == 0 {
		err = ErrNotAside
	}
	return q.box.explain(fmt.Sprint("dropping message ", id), err)
}
