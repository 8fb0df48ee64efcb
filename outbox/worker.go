package outbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// worker is where River hands messages over. A run that does not finish its
// message gives the attempt back. So River's attempts count crashes, and nothing else.
type worker struct {
	river.WorkerDefaults[envelope]
	box *Box
}

// Timeout also keeps River from rescuing a job that may still be running.
func (w *worker) Timeout(*river.Job[envelope]) time.Duration { return w.box.cfg.recoverAfter() }

// NextRetry is for a job that River has rescued, which has waited long enough.
func (w *worker) NextRetry(*river.Job[envelope]) time.Time { return time.Now().Add(w.box.cfg.Backoff) }

func (w *worker) Work(ctx context.Context, job *river.Job[envelope]) error {
	q, ok := w.box.queues.Load(strings.TrimPrefix(job.Queue, queuePrefix))
	if !ok { // its job has been moved to another queue
		return river.JobCancel(fmt.Errorf("outbox: no kind is registered for the queue %q", job.Queue))
	}
	return q.(anyQueue).work(ctx, job)
}

func (q *Queue[T]) work(ctx context.Context, job *river.Job[envelope]) error {
	stored, cancelled, err := readProgress(job.JobRow)
	if err != nil {
		return river.JobCancel(fmt.Errorf("outbox: the job's metadata cannot be read: %w", err))
	}
	cfg := &q.box.cfg
	r := &run[T]{Queue: q, job: job, p: stored, lease: &lease{claimed: *job.AttemptedAt, began: time.Now(), cfg: cfg}}
	p := &r.p
	if p.Aside != "" { // only a resend makes it run
		p.resend(job.ScheduledAt)
	}
	p.noteCrashes(job.Attempt-1, job.JobRow)

	var wait time.Duration
	if !p.Done && !cancelled {
		wait = r.step(context.WithValue(ctx, messageIDKey{}, job.Args.Nonce))
	}
	if !p.Done && (cancelled || errors.Is(context.Cause(ctx), rivertype.ErrJobCancelledRemotely)) {
		p.Detail = "its River job was cancelled"
		r.setAside(Failed)
	}
	if r.lease.lapsed() {
		cfg.Logger.WarnContext(ctx, "outbox run outlasted its time: the process was frozen, or its clock is ahead of the database's", "kind", q.kind.Name, "id", job.ID)
	}
	if p.Aside != "" && r.stillOurs(ctx) {
		q.announce(ctx, Event{Kind: q.kind.Name, ID: job.ID, Reason: p.Aside, Detail: tidy(p.Detail), Err: r.err})
	}
	return r.finish(ctx, r.result(wait))
}

// finish stores the run's result, and returns what to tell River.
func (r *run[T]) finish(ctx context.Context, c *change) error {
	// Postgres can fetch the next messages while it stores the last, so a worker need not wait.
	if r.p.Done && r.box.db.postgres && !r.lease.lapsed() {
		select {
		case r.unstored <- struct{}{}:
			c.stored = func() { <-r.unstored }
			r.box.recorder.add(c)
			return r.completed()
		case <-ctx.Done():
		}
	}
	// A shutdown cancels the sending, and still waits a little for the result to be stored.
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(r.box.cfg.grace(), cancel) })
	defer stop()
	_ = r.box.recorder.record(patient, c) // the recorder goes on trying, and logs it
	return errRecorded
}

// completed lets the hooks and subscribers of a user's own client see a success.
func (r *run[T]) completed() error {
	if r.box.attached {
		return nil
	}
	return errRecorded
}

// stillOurs reports whether the run's result will count, as far as can be told.
func (r *run[T]) stillOurs(ctx context.Context) bool {
	if !r.lease.lapsed() {
		return true
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.box.cfg.grace())
	defer cancel()
	job, err := r.box.store.JobGet(ctx, r.job.ID)
	return err != nil || (job.State == rivertype.JobStateRunning && job.AttemptedAt.Equal(r.lease.claimed))
}

// schedulerInterval is how often River's leader makes scheduled jobs available. A job with a
// shorter wait is available at once, and still is not fetched before its time.
const schedulerInterval = 5 * time.Second

// result returns the change that ends the run.
func (r *run[T]) result(wait time.Duration) *change {
	p, now := &r.p, time.Now()
	if p.Done {
		c := r.change(rivertype.JobStateCompleted, now)
		c.frees = r.job.Args.Line
		if !p.Saved.IsZero() { // what is stored would have River's JobRetry send it again
			c.Progress = &progress{Done: true}
		}
		return c
	}
	p.Saved, p.Detail = now, tidy(p.Detail)
	var c *change
	switch {
	case p.Aside != "" && r.leavesLine():
		c = r.change(rivertype.JobStatePending, never)
		c.frees = r.job.Args.Line
	case p.Aside != "":
		c = r.change(rivertype.JobStateScheduled, never)
	case wait > schedulerInterval:
		c = r.change(rivertype.JobStateScheduled, now.Add(wait))
	default:
		c = r.change(rivertype.JobStateAvailable, now.Add(wait))
	}
	c.Attempt--
	c.Progress = p
	return c
}

// leavesLine reports whether a message that is set aside lets those behind it go.
func (r *run[T]) leavesLine() bool {
	return r.job.Args.Line != "" && r.expired() && (r.p.Aside == Expired || r.kind.AtLeastOnce)
}

func (r *run[T]) change(state rivertype.JobState, at time.Time) *change {
	db := r.box.db
	return &change{claim: claim{r.job.ID, db.time(r.lease.claimed)}, State: state, At: db.time(at), Attempt: r.job.Attempt}
}

func (q *Queue[T]) announce(ctx context.Context, e Event) {
	cfg := &q.box.cfg
	cfg.Logger.ErrorContext(ctx, "outbox message set aside", "kind", e.Kind, "id", e.ID, "reason", e.Reason, "detail", e.Detail)
	if cfg.Listener == nil {
		return
	}
	// It gets only the grace, so that a listener which blocks holds up no message.
	err := q.box.contain(ctx, 0, func(context.Context) error {
		cfg.Listener(e)
		return nil
	})
	if err != nil {
		cfg.Logger.WarnContext(ctx, "outbox listener panicked or is slow", "kind", e.Kind, "id", e.ID)
	}
}

var (
	errPanic     = errors.New("outbox: panic")
	errAbandoned = errors.New("outbox: the function ignored the end of its context, and may still be running")
)

// contain runs a function of the user's, and returns soon after the timeout whatever that does.
// The function's context has ended by then, so it can start no further call under it.
func (b *Box) contain(ctx context.Context, timeout time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		err := errPanic // stands after runtime.Goexit
		defer func() {
			if v := recover(); v != nil {
				b.cfg.Logger.ErrorContext(ctx, "outbox function panicked", "stack", string(debug.Stack()))
				err = fmt.Errorf("%w: %v", errPanic, v)
			}
			done <- err
		}()
		growStack(0)
		err = f(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	const steps = 8 // a process that is frozen meanwhile loses one of them, and not the whole grace
	for range steps {
		select {
		case err := <-done:
			return err
		case <-time.After(b.cfg.grace() / steps):
		}
	}
	return errAbandoned
}

// growStack makes room for an HTTP call while a new goroutine's stack is still cheap to move.
// That makes a drain on Postgres about 8% faster.
//
//go:noinline
func growStack(i int) byte {
	var room [12 << 10]byte
	return room[i]
}
