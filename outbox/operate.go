package outbox

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/riverqueue/river/rivertype"
)

var (
	// ErrNotAside is the error for an ID that is not of a message which its queue has set aside.
	ErrNotAside = errors.New("no such message is set aside")
	// ErrNotWaiting is the error for an ID that is not of a message which waits in its queue.
	ErrNotWaiting = errors.New("no such message is waiting")
	// ErrTooLate is the error for a message that is being sent, or may have taken effect.
	ErrTooLate = errors.New("it is too late")
)

// Each of these is one statement, so that no worker or other operator can come between a check and a change.
const (
	whereIdle  = "(" + whereWaiting + " AND state <> 'running')"
	oneMessage = " AND id = $1 AND queue = $2 RETURNING coalesce(args ->> 'holdfast_line', '')"

	resendMessage = `
UPDATE {jobs} SET state = CASE WHEN state = 'pending' THEN state ELSE 'available' END,
	scheduled_at = {now}, finalized_at = NULL, metadata = {metadata, progress $3}
WHERE attempted_at IS NOT DISTINCT FROM $4 AND ` + whereAside + oneMessage
	dropMessage    = "DELETE FROM {jobs} WHERE " + whereAside + oneMessage
	deliverMessage = `
UPDATE {jobs} SET state = 'completed', scheduled_at = {now}, finalized_at = {now}, metadata = {metadata, progress $3}
WHERE (` + whereAside + " OR " + whereIdle + ")" + oneMessage
	stopMessage = `
UPDATE {jobs} SET state = CASE WHEN state = 'pending' THEN state ELSE 'scheduled' END, scheduled_at = '2200-01-01 00:00:00+00:00'
WHERE ` + whereIdle + oneMessage
)

// edit runs one of those statements. missing is the error if it finds no such message.
func (q *Queue[T]) edit(ctx context.Context, statement string, id int64, missing error, more ...any) error {
	var line string
	err := q.box.db.row(ctx, statement, append([]any{id, q.name}, more...)...).Scan(&line)
	if errors.Is(err, sql.ErrNoRows) {
		return missing
	}
	q.box.recorder.advance(line)
	return err
}

// Resend sends a message that is set aside, as if it were new and had no expiry. If it was
// [InDoubt] or [Unfinished] it keeps its idempotency keys, but may take effect twice.
func (q *Queue[T]) Resend(ctx context.Context, id int64) error {
	return q.box.explain(fmt.Sprint("resending message ", id), q.resend(ctx, id, ""))
}

// ResendAll resends the messages that are set aside and match, oldest first, and returns how
// many. Each is resent once, even if it is set aside again meanwhile.
func (q *Queue[T]) ResendAll(ctx context.Context, match func(Message[T]) bool) (resent int, err error) {
	if match == nil {
		return 0, errors.New("outbox: ResendAll needs a function that says which messages to resend")
	}
	for m, err := range q.SetAside(ctx) {
		if err != nil {
			return resent, err
		}
		if !match(m) {
			continue
		}
		err = q.resend(ctx, m.ID, m.Reason)
		if err == nil {
			resent++
		} else if !errors.Is(err, ErrNotAside) {
			return resent, q.box.explain(fmt.Sprint("resending message ", m.ID), err)
		}
	}
	return resent, nil
}

// resend needs the message to have the reason for which it was listed, if that is not "": someone
// else may have resent it since, and it may now be in doubt.
func (q *Queue[T]) resend(ctx context.Context, id int64, listed Reason) error {
	job, err := q.box.store.JobGet(ctx, id)
	if errors.Is(err, rivertype.ErrNotFound) {
		return ErrNotAside
	}
	if err != nil {
		return err
	}
	var m Message[T]
	m.explain(job)
	if m.Reason == "" || (listed != "" && m.Reason != listed) {
		return ErrNotAside
	}
	// Only by a stored reason does its next run know of the resend. Cancel and River store none.
	p := progressAtRest(job)
	p.Aside, p.Detail = m.Reason, m.Detail
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	var lastRun any
	if job.AttemptedAt != nil {
		lastRun = q.box.db.time(*job.AttemptedAt)
	}
	return q.edit(ctx, resendMessage, id, ErrNotAside, string(text), lastRun)
}

// Drop deletes a message that is set aside, and forgets its [Key].
func (q *Queue[T]) Drop(ctx context.Context, id int64) error {
	return q.box.explain(fmt.Sprint("dropping message ", id), q.edit(ctx, dropMessage, id, ErrNotAside))
}

// MarkDelivered ends a message that is set aside or waiting as if it had been sent. So its [Key]
// keeps duplicates out for Config.Remember. It returns [ErrTooLate] if the message is being sent,
// and [ErrNotAside] if it is done or gone.
func (q *Queue[T]) MarkDelivered(ctx context.Context, id int64) error {
	err := q.edit(ctx, deliverMessage, id, ErrNotAside, `{"done": true}`)
	return q.box.explain(fmt.Sprint("marking message ", id, " as delivered"), q.orRunning(ctx, id, err))
}

// Cancel deletes a message that is waiting, and forgets its [Key]. If it returns nil, the message
// has had no effect and never will. It returns [ErrTooLate] for one that is being sent, which goes
// on, and for one that an earlier run may have delivered, which it sets aside.
func (q *Queue[T]) Cancel(ctx context.Context, id int64) error {
	return q.box.explain(fmt.Sprint("cancelling message ", id), q.cancel(ctx, id))
}

func (q *Queue[T]) cancel(ctx context.Context, id int64) error {
	if err := q.edit(ctx, stopMessage, id, ErrNotWaiting); err != nil {
		return q.orRunning(ctx, id, err)
	}
	job, err := q.box.store.JobGet(ctx, id)
	if err != nil {
		return err
	}
	var m Message[T]
	m.explain(job)
	if m.Reason.harmless() {
		return q.edit(ctx, dropMessage, id, ErrNotWaiting)
	}
	return fmt.Errorf("%w: it may have taken effect, and is now set aside", ErrTooLate)
}

// orRunning returns err, unless the reason for it is that a worker has the message.
func (q *Queue[T]) orRunning(ctx context.Context, id int64, err error) error {
	if !errors.Is(err, ErrNotAside) && !errors.Is(err, ErrNotWaiting) {
		return err
	}
	job, getErr := q.box.store.JobGet(ctx, id)
	if getErr == nil && job.Queue == q.name && job.State == rivertype.JobStateRunning {
		return fmt.Errorf("%w: it is being sent", ErrTooLate)
	}
	return err
}
