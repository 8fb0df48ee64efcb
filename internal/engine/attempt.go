package engine

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/scope"
)

// An Attempt describes one try at a call, for tracing.
type Attempt struct {
	Guard   string
	Circuit string
	Resend  int           // how many attempts went before
	Wait    time.Duration // the pause before this one
	Hedge   bool          // it races the one before
}

type attemptKey struct{}

// AttemptIn returns the attempt that ctx belongs to, if it belongs to a call.
func AttemptIn(ctx context.Context) (Attempt, bool) {
	switch v := ctx.Value(attemptKey{}).(type) {
	case *Call:
		return v.firstAttempt(), true
	case Attempt:
		return v, true
	default:
		return Attempt{}, false
	}
}

func (t *Ticket) firstAttempt() Attempt {
	a := Attempt{Guard: t.guard.name}
	if t.circuit != nil {
		a.Circuit = t.circuit.key
	}
	return a
}

// nextAttempt returns the context of an attempt after the first.
func (c *Call) nextAttempt(resend int, wait time.Duration) context.Context {
	a := c.firstAttempt()
	a.Resend, a.Wait = resend, wait
	return new(scope.NewRelay(context.WithValue(c, attemptKey{}, a), c))
}
