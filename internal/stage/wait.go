package stage

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
)

// shutdownPatience is how long a wait lasts once its guard is shutting down. It is time enough to
// ask a store for a place, or to try a dropped connection again.
const shutdownPatience = 100 * time.Millisecond

// wait runs one of the kit's own waits: in a hold, in a queue, or before a retry. f must return when
// its context ends. wait reports whether a shutdown ended that context.
func (c *Call) wait(ctx context.Context, f func(context.Context)) (shutDown bool) {
	w := &waiting{Context: ctx, call: c.Record}
	defer w.end()
	c.Outer.OwnWait(func() { f(w) })
	return w.begun != nil && ctx.Err() == nil && errors.Is(context.Cause(w.begun), call.ErrShutdown)
}

// pause sleeps, and says what cut that short, if anything did. asked is the part of the wait that
// the vendor asked for.
func (c *Call) pause(ctx context.Context, wait, asked time.Duration) call.Stop {
	if wait > 0 {
		began, reason := time.Now(), call.BackoffWait
		if asked > 0 {
			reason = call.VendorWait
		}
		shutDown := c.wait(ctx, func(ctx context.Context) { sleep(ctx.Done(), wait) })
		c.noteWait(ctx, reason, began, "")
		if shutDown {
			return call.ShuttingDown
		}
	}
	if ctx.Err() != nil {
		return call.Interrupted
	}
	return call.NoStop
}

// cutShort returns the result of an attempt whose wait was ended by a shutdown, or by its context.
func (c *Call) cutShort(ctx context.Context, why call.Stop) call.Result {
	if why == call.ShuttingDown {
		return c.refuse(ctx, call.ErrShutdown, why)
	}
	return call.Refused(call.MarkDelivery(call.ContextError(ctx), true), why)
}

// waiting is the context of a wait, for its own goroutine only. It watches for a shutdown once it
// is first asked about its end, since most attempts find room at once and never ask.
type waiting struct {
	context.Context
	call   *Record
	begun  context.Context
	cancel context.CancelCauseFunc
	stops  []func()
}

func (w *waiting) Done() <-chan struct{} { return w.begin().Done() }
func (w *waiting) Err() error            { return w.begin().Err() }

func (w *waiting) begin() context.Context {
	if w.begun == nil {
		w.begun, w.cancel = context.WithCancelCause(w.Context)
		w.watch(w.call.Guard)
		// This wait is also one of the calls that enclose it, as when it is a fallback's.
		for outer := w.call.Outer; outer != nil; outer = outer.Call.Outer {
			w.watch(outer.Call.Guard)
		}
	}
	return w.begun
}

func (w *waiting) watch(g *circuit.Guard) {
	w.stops = append(w.stops, g.OnShutdown(func() {
		sleep(w.begun.Done(), shutdownPatience)
		w.cancel(call.ErrShutdown)
	}))
}

func (w *waiting) end() {
	for _, stop := range w.stops {
		stop()
	}
	if w.begun != nil {
		w.cancel(nil)
	}
}

// sleep waits for d, or until done.
func sleep(done <-chan struct{}, d time.Duration) {
	if d <= 0 {
		return // under synctest, timers that are due at once can crash the race detector
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-done:
	}
}
