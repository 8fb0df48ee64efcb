package engine

import (
	"time"

	"github.com/holdfast/holdfast/internal/scope"
)

// A Queue is where an attempt may wait on our side once it has begun: the pool of connections.
type Queue interface {
	// Queued returns how long the attempt has waited there, and whether it still does.
	Queued() (took time.Duration, still bool)
}

func (a *Attempt) queued() (took time.Duration, still bool) {
	if a.Queue == nil {
		return 0, false
	}
	return a.Queue.Queued()
}

// MayRetry reports whether the policy allows another attempt after a.
func (a *Attempt) MayRetry() bool {
	c := a.call
	return c.Stages.Has(RetryStage) && a.Resend+1 < c.Settings.Retry.Attempts && !c.Probing()
}

// DialTime returns how long a may spend on a dial before another attempt has the better
// chance, or zero if none could follow.
func (a *Attempt) DialTime() time.Duration {
	if !a.MayRetry() {
		return 0
	}
	return a.call.Settings.dialTime(a.call.Root, a.began, a.Resend)
}

// dialTime is DialTime for an attempt that began at the given age of its call.
func (s *Settings) dialTime(call *scope.Root, began time.Duration, resend int) time.Duration {
	const (
		first    = 3 * time.Second // the system has repeated a lost SYN by then
		shortest = 250 * time.Millisecond
	)
	limit := first << min(resend, 3)
	if allowed, ok := call.TimeAllowed(); ok {
		limit = min(limit, (allowed-began-s.minTime())/3)
	}
	if limit < shortest {
		return 0
	}
	return limit
}
