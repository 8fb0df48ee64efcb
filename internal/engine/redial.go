package engine

import "time"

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
	const (
		first    = 3 * time.Second // the system has repeated a lost SYN by then
		shortest = 250 * time.Millisecond
	)
	if !a.MayRetry() {
		return 0
	}
	limit := first << min(a.Resend, 3)
	if allowed, ok := a.call.Allowed(); ok {
		limit = min(limit, (allowed-a.began-a.call.minTime())/3)
	}
	if limit < shortest {
		return 0
	}
	return limit
}
