package transport

import (
	"context"
	"errors"
	"net/http"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
)

// bound is the transport of a client from ClientFor.
type bound struct {
	httpx.Next
	ctx context.Context
}

func (b *bound) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	if req.Context() == context.Background() {
		return sendAs(b.Next, req, req.WithContext(b.ctx))
	}
	ctx, cancel := merge(req.Context(), b.ctx)
	watching := false
	defer func() {
		if !watching {
			cancel()
		}
	}()
	resp, err := sendAs(b.Next, req, req.WithContext(ctx))
	watching = err == nil && !httpx.Finished(ctx, req, resp) && !httpx.Whole(resp)
	if watching {
		// The body may never be closed, and b.ctx may last as long as the program.
		end := ctx
		if inner := httpx.Find[*responseBody](resp.Body); inner != nil {
			end = inner.attempt
		}
		context.AfterFunc(end, cancel)
		body := &cancelAtEnd{cancel: cancel}
		body.Watch(resp, body)
	}
	return resp, err
}

type cancelAtEnd struct {
	httpx.Watched
	cancel context.CancelFunc
}

func (c *cancelAtEnd) BodyEnded(error) { c.cancel() }

// merge returns a context that ends with either of two, and has the values of
// both: own's first.
func merge(own, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(mergedValues{call.Inherit(own, other), other})
	stopTimer := func() {}
	if deadline, ok := other.Deadline(); ok {
		ctx, stopTimer = context.WithDeadline(ctx, deadline)
	}
	forward := func() {
		if errors.Is(other.Err(), context.Canceled) { // a deadline has its own timer
			cancel(context.Cause(other))
		}
	}
	forward()
	unhook := context.AfterFunc(other, forward)
	return ctx, func() {
		unhook()
		stopTimer()
		cancel(nil)
	}
}

type mergedValues struct {
	context.Context
	other context.Context
}

func (c mergedValues) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.other.Value(key)
}
