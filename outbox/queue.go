package outbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// A Queue holds the messages of one [Kind].
type Queue[T any] struct {
	box    *Box
	kind   Kind[T]
	name   string // River's
	habits *habits
	warn   sync.Once
	// slowRuns has a place for each worker that may be given to a message whose last run was slow to fail.
	slowRuns chan struct{}
	// unstored has a place for each message that is done, and whose worker has gone on before that was stored.
	unstored chan struct{}
}

// queuePrefix comes before a kind's name in that of its River queue.
const queuePrefix = "outbox-"

// anyQueue is a Queue, whatever its type of arguments.
type anyQueue interface {
	work(context.Context, *river.Job[envelope]) error
}

// An envelope is a message as it is stored. All kinds are one kind of job to River, whose
// leader would discard a crashed job of a kind that it does not know. Their queues tell them apart.
type envelope struct {
	Key string `json:"key,omitempty" river:"unique"` // hashed
	// Args is JSON within a string, since Postgres would rewrite its numbers and refuse a NUL.
	Args    string    `json:"args"`
	Nonce   string    `json:"nonce"` // the source of its idempotency keys
	Expires time.Time `json:"expires,omitzero"`
	// Line is its kind's name and the hash of its InOrder key. The name in JSON is one that no job of the user's has.
	Line string `json:"holdfast_line,omitempty"`
}

// Kind implements river.JobArgs.
func (envelope) Kind() string { return jobKind }

const jobKind = "holdfast_outbox"

// An Option applies to one message.
type Option func(*options) error

type options struct {
	envelope
	progress
	kind string
}

// Key keeps duplicates out. While a message of the same kind and key is waiting, set aside
// or remembered (see Config.Remember), Enqueue stores nothing, and returns that one's ID.
func Key(key string) Option {
	return func(o *options) error {
		if key == "" {
			return errors.New("its Key is empty")
		}
		o.Key = fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
		return nil
	}
}

// Expires sets the message aside if it has not been sent by t. A send that is under way
// then may finish. The zero time means never.
func Expires(t time.Time) Option {
	return func(o *options) error {
		o.Expires = t
		return nil
	}
}

// Aside stores the message as set aside. Use it to import the failed messages of another
// queue. With [InOrder], it takes its place in line only once it is resent.
func Aside(reason Reason, detail string) Option {
	return func(o *options) error {
		if reason == "" {
			return errors.New("its Reason is empty")
		}
		o.Aside, o.Detail, o.Saved = reason, tidy(detail), time.Now()
		return nil
	}
}

// Enqueue stores a message, and returns its ID once it is on the disk. If ctx ends or a
// connection breaks meanwhile, it may be stored despite the error: a [Key] makes it safe to try again.
// It refuses arguments that JSON would not bring back whole.
func (q *Queue[T]) Enqueue(ctx context.Context, args T, opts ...Option) (int64, error) {
	return q.enqueue(args, opts, func(job river.InsertManyParams, line string) (*rivertype.JobInsertResult, error) {
		defer q.box.recorder.advance(line)
		return q.box.store.Insert(ctx, job.Args, job.InsertOpts)
	})
}

// EnqueueTx stores a message in your Postgres transaction, so it is sent only if that commits.
func (q *Queue[T]) EnqueueTx(ctx context.Context, tx pgx.Tx, args T, opts ...Option) (int64, error) {
	return q.enqueue(args, opts, func(job river.InsertManyParams, line string) (*rivertype.JobInsertResult, error) {
		if line != "" {
			// Most transactions have ended by then. The sweep finds the messages of the others.
			time.AfterFunc(50*time.Millisecond, func() { q.box.recorder.advance(line) })
		}
		return q.box.store.insertTx(ctx, tx, job)
	})
}

func (q *Queue[T]) enqueue(args T, opts []Option, insert func(job river.InsertManyParams, line string) (*rivertype.JobInsertResult, error)) (int64, error) {
	if q.box.closed.Load() {
		return 0, ErrClosed
	}
	job, err := q.Job(args, opts...)
	if err != nil {
		return 0, err
	}
	result, err := insert(job, job.Args.(envelope).Line)
	if err != nil {
		return 0, q.box.explain("storing a message of kind "+q.kind.Name, err)
	}
	return result.Job.ID, nil
}

// Job returns a message as a River job, for the client that was given to [Attach] to insert:
// many at once, say, or in a database/sql transaction. Insert it only once.
func (q *Queue[T]) Job(args T, opts ...Option) (river.InsertManyParams, error) {
	text, err := encodeArgs(args)
	o := options{envelope: envelope{Args: text, Nonce: rand.Text()}, kind: q.kind.Name}
	for _, opt := range opts {
		if opt != nil {
			err = errors.Join(err, opt(&o))
		}
	}
	// River counts only crashes, and work sets a message aside long before it has had this many.
	insert := &river.InsertOpts{Queue: q.name, MaxAttempts: math.MaxInt16, Pending: o.Line != ""}
	if o.Key != "" {
		insert.UniqueOpts = river.UniqueOpts{ByArgs: true, ByQueue: true, ByState: rivertype.JobStates()}
	}
	if err == nil && o.Aside != "" {
		insert.ScheduledAt = never
		insert.Metadata, err = json.Marshal(map[string]progress{"outbox": o.progress})
	}
	return river.InsertManyParams{Args: o.envelope, InsertOpts: insert}, explain("making a message of kind "+q.kind.Name, err)
}
