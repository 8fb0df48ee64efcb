package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

// outgoing is what the layers below see of an attempt: a copy of the request, and its context.
type outgoing struct {
	scope.Context
	trace httpx.SendTrace
	req   http.Request
}

// copy makes the copy of req, for an attempt that began at the given age of its call. values is
// the context in which layers below find the attempt, and ends with o's.
func (o *outgoing) copy(values context.Context, req *http.Request, began time.Duration, s *stack, plan httpx.Plan) {
	o.trace.Follow(values, &o.Context, began, s.pool, plan)
	o.req = *req.WithContext(&o.trace)
}

// send passes the copy of original down, and returns at the response headers.
func (o *outgoing) send(s *stack, original *http.Request) (*http.Response, error) {
	if o.trace.Once() {
		httpx.ForbidReplay(&o.req)
	}
	if s.stages.Has(engine.RetryStage) {
		s.pool.RetireBadConn(&o.req)
	}
	return o.trace.End(sendAs(s.Next, original, &o.req))
}
