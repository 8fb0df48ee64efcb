package fleet

import (
	"context"
	"time"
)

// A request that is abandonAfter past its timeout is given up, so that another can be tried.
const abandonAfter = 3 * time.Second

// A trip is one request on its way. It has a goroutine, because a backend may outlast its context.
type trip[Reply any] struct {
	timeout time.Duration
	ended   context.Context // by the answer, or by giving up
	answer  chan answer[Reply]
}

type answer[Reply any] struct {
	reply *Reply
	err   error
}

func startTrip[Request, Reply any](c *Client, req *Request, send func(context.Context, *Request) (*Reply, error)) trip[Reply] {
	ctx, cancel := context.WithTimeout(c.ctx, 2*c.timeout+abandonAfter)
	t := trip[Reply]{c.timeout, ctx, make(chan answer[Reply], 1)}
	go func() {
		defer cancel()
		reply, err := send(ctx, req)
		t.answer <- answer[Reply]{reply, err}
	}()
	return t
}

// inTime waits for the trip to end, and reports whether it did so within the timeout.
func (t trip[Reply]) inTime() bool {
	began := time.Now()
	if t.endsWithin(t.timeout) {
		return true
	}
	// If the timer itself was late, this process was paused: give the store more time.
	return time.Since(began) > t.timeout+t.timeout/2 && t.endsWithin(t.timeout)
}

func (t trip[Reply]) endsWithin(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-t.ended.Done():
		return true
	case <-timer.C:
		return false
	}
}

// result waits for the trip to end.
func (t trip[Reply]) result() (*Reply, error) {
	<-t.ended.Done()
	select {
	case a := <-t.answer:
		return a.reply, a.err
	default:
		return nil, errSlow
	}
}
