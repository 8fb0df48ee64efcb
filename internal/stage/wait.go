package stage

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

// shutdownPatience is how long a wait lasts once its guard is shutting down. It is time enough to
// ask a store for a place, or to try a dropped connection again.
const shutdownPatience = 100 * time.Millisecond

// wait runs one of the kit's own waits: in a hold, in a queue, or before a retry. f must return when
// its context ends. wait reports whether a shutdown ended that context.
func (c *Call) wait(ctx context.Context, f func(context.Context)) (shutDown bool) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := c.Guard.OnShutdown(func() {
		sleep(waiting.Done(), shutdownPatience)
		cancel(call.ErrShutdown)
	})
	defer stop()
	c.Outer.OwnWait(func() { f(waiting) })
	return ctx.Err() == nil && errors.Is(context.Cause(waiting), call.ErrShutdown)
}
