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
	w := &waiting{Context: ctx, guard: c.Guard}
	defer w.end()
	c.Outer.OwnWait(func() { f(w) })
	return w.begun != nil && ctx.Err() == nil && errors.Is(context.Cause(w.begun), call.ErrShutdown)
}

// waiting is the context of a wait, for its own goroutine only. It watches for a shutdown once it
// is first asked about its end, since most attempts find room at once and never ask.
type waiting struct {
	context.Context
	guard  *circuit.Guard
	begun  context.Context
	cancel context.CancelCauseFunc
	stop   func()
}

func (w *waiting) Done() <-chan struct{} { return w.begin().Done() }
func (w *waiting) Err() error            { return w.begin().Err() }

func (w *waiting) begin() context.Context {
	if w.begun == nil {
		w.begun, w.cancel = context.WithCancelCause(w.Context)
		w.stop = w.guard.OnShutdown(func() {
			sleep(w.begun.Done(), shutdownPatience)
			w.cancel(call.ErrShutdown)
		})
	}
	return w.begun
}

func (w *waiting) end() {
	if w.begun != nil {
		w.stop()
		w.cancel(nil)
	}
}
