package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/riverqueue/river"
)

// worker is where River hands messages over. Every run ends by completing its job or by
// snoozing it, which gives the attempt back. So River's attempts count crashes, and nothing else.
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
	stored, err := readMetadata(job.JobRow)
	if err != nil {
		return river.JobCancel(fmt.Errorf("outbox: the job's metadata cannot be read: %w", err))
	}
	r := &run[T]{Queue: q, job: job, began: time.Now(), p: stored.Progress, ownKeys: stored.OwnKeys}
	p := &r.p
	if p.Done { // two people resent it at once
		return nil
	}
	if p.Aside != "" { // only a resend makes it run
		*p = progress{Saved: p.Saved, Crashes: p.Crashes, Round: p.Round, Resent: true}
	}
	if crashes := job.Attempt - 1; crashes > p.Crashes {
		p.Crashes, p.Detail = crashes, "the process ended while it may have been sending"
		p.Tries++
		p.suspect(crashed, cmp.Or(p.Saved, job.CreatedAt))
	}

	wait := r.step(ctx)
	switch {
	case p.Done && stored.Progress.Saved.IsZero():
		return nil
	case p.Done:
		return river.MetadataSet(ctx, progressKey, p)
	case time.Since(r.began) >= q.box.cfg.recoverAfter():
		// The process was frozen, and another may have the job by now. An error counts as a crash.
		return errors.New("outbox: the run outlasted its time")
	case p.Aside != "":
		q.announce(ctx, Event{Kind: q.kind.Name, ID: job.ID, Reason: p.Aside, Detail: tidy(p.Detail), Err: r.err})
		wait = time.Until(never)
	}
	p.Saved, p.Detail = time.Now(), tidy(p.Detail)
	if err := river.MetadataSet(ctx, progressKey, p); err != nil {
		return err
	}
	return river.JobSnooze(wait)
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
		err = f(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(b.cfg.grace()):
		return errAbandoned
	}
}
