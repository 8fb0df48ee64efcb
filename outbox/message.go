package outbox

import (
	"cmp"
	"context"
	"encoding/json"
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
	whereAside   = "(state IN ('cancelled', 'discarded') OR (state IN ('pending', 'scheduled') AND scheduled_at > '2199-01-01'))"
	whereWaiting = "state IN ('available', 'pending', 'retryable', 'running', 'scheduled') AND scheduled_at < '2199-01-01'"
)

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

func (r Reason) harmless() bool { return r == Refused || r == Expired || r == Failed }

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

// A Message is a stored message, as [Queue.Waiting] and [Queue.SetAside] list it.
type Message[T any] struct {
	ID       int64
	Args     T
	JSON     string // the arguments as they are stored, in case they no longer fit a T
	Enqueued time.Time
	Reason   Reason // empty if it is waiting
	Detail   string // why it waits, or was set aside

	Next   time.Time // when it is due; zero if it is set aside, in line, or being sent
	Behind int64     // the ID of the message that holds up its [InOrder] line; zero if none does
}

// Waiting lists the messages that are neither done nor set aside, oldest first.
func (q *Queue[T]) Waiting(ctx context.Context) iter.Seq2[Message[T], error] {
	return q.list(ctx, whereWaiting)
}

// SetAside lists the messages that are set aside, oldest first. They stay until they are
// resent, dropped or marked as delivered, which may be done while listing.
func (q *Queue[T]) SetAside(ctx context.Context) iter.Seq2[Message[T], error] {
	return q.list(ctx, whereAside)
}

func (q *Queue[T]) list(ctx context.Context, where string) iter.Seq2[Message[T], error] {
	return func(yield func(Message[T], error) bool) {
		const pageSize = 500
		params := river.NewJobListParams().Queues(q.name).States(rivertype.JobStates()...).Where(where).First(pageSize)
		for {
			page, err := q.box.store.JobList(ctx, params)
			var messages []Message[T]
			if err == nil {
				messages, err = q.messagesOf(ctx, page.Jobs)
			}
			if err != nil {
				yield(Message[T]{}, q.box.explain("listing messages", err))
				return
			}
			for _, m := range messages {
				if !yield(m, nil) {
					return
				}
			}
			if len(messages) < pageSize {
				return
			}
			params = params.After(page.LastCursor)
		}
	}
}

func (q *Queue[T]) messagesOf(ctx context.Context, jobs []*rivertype.JobRow) ([]Message[T], error) {
	messages := make([]Message[T], len(jobs))
	out := map[string]int64{} // by line
	for i, job := range jobs {
		// What cannot be read stays empty, so that the rest is still listed.
		var e envelope
		_ = json.Unmarshal(job.EncodedArgs, &e)
		m := &messages[i]
		*m = Message[T]{ID: job.ID, JSON: e.Args, Enqueued: job.CreatedAt}
		_ = json.Unmarshal([]byte(e.Args), &m.Args)
		m.explain(job)
		if m.Reason != "" || job.State != rivertype.JobStatePending {
			continue
		}
		id, known := out[e.Line]
		if !known {
			if err := q.box.db.row(ctx, selectOut, e.Line).Scan(&id); err != nil {
				return nil, err
			}
			out[e.Line] = id
		}
		if id != 0 && id != job.ID {
			m.Behind, m.Detail = id, fmt.Sprint("it is in line behind message ", id)
		}
	}
	return messages, nil
}

// explain says why job is where it is.
func (m *Message[T]) explain(job *rivertype.JobRow) {
	p := progressAtRest(job)
	aside := job.ScheduledAt.Year() >= never.Year()-1
	switch {
	case job.FinalizedAt != nil:
		m.Reason, m.Detail = p.reason(InDoubt), "its River job was "+string(job.State)
	case aside && p.Aside != "":
		m.Reason, m.Detail = p.Aside, p.Detail
	case aside:
		m.Reason, m.Detail = p.reason(Failed), "it was cancelled"
	case job.State == rivertype.JobStateRunning:
		m.Detail = "it is being sent, or its process has ended"
	case job.State == rivertype.JobStatePending:
		m.Detail = "it is in line"
	case p.Aside != "":
		m.Next, m.Detail = job.ScheduledAt, "it has been resent, and waits for a worker"
	default:
		m.Next, m.Detail = job.ScheduledAt, cmp.Or(p.Detail, "it waits for a worker")
	}
}

// progressAtRest returns what is known of a job that no worker has.
func progressAtRest(job *rivertype.JobRow) progress {
	p, _, err := readProgress(job)
	if err != nil {
		p.suspect(mustAsk, job.CreatedAt)
	}
	if job.Attempt > p.Crashes && p.Aside != "" { // it was resent, and that run crashed
		p.resend(job.ScheduledAt)
	}
	p.noteCrashes(job.Attempt, job)
	return p
}
