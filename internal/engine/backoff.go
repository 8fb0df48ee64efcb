package engine

import (
	"math/rand/v2"
	"time"
)

const (
	// throttledBase starts the backoff after a vendor said "too many".
	throttledBase = time.Second
	// MaxRetryAfter is the longest that a vendor can make a call wait.
	MaxRetryAfter = time.Minute
)

// backoff returns how long a retry sleeps before it asks for its turn.
func (c *Call) backoff(now time.Time, t *turn) time.Duration {
	retry, last := &c.Settings.Retry, t.last
	wait := retry.backoff(c.attempts, last)
	if retry.Hold == 0 || last.HasWait || last.After > 0 || len(retry.Waits) > 0 {
		return wait
	}
	// A long backoff must not sleep through the last of the call's time.
	if left := c.lastWait(now).Sub(now); left > 2*retry.Base {
		wait = min(wait, left/2)
	}
	if c.outlook().held {
		// In the hold it will hear at once if another call finds the vendor back.
		t.ready = now.Add(wait)
		return 0
	}
	return wait
}

// backoff returns the wait after the given attempt, counted from 1.
func (r *Retry) backoff(attempt int, v *Verdict) time.Duration {
	step := r.Base
	if v.Fault == Throttled {
		step = max(step, throttledBase)
	}
	for i := 1; i < attempt && step < r.Max; i++ {
		step *= 2
	}
	step = min(step, r.Max)

	// The lower half is kept so that the retries together outlast a short blip.
	wait := step - rand.N(step/2+1)
	switch {
	case v.HasWait:
		wait = max(v.Wait, 0)
	case len(r.Waits) > 0:
		wait = r.scheduled(attempt)
	}
	if v.After > wait {
		// Callers told the same time must not all come back at it.
		return v.After + rand.N(max(step/2, v.After/10)+1)
	}
	return wait
}

func (r *Retry) scheduled(attempt int) time.Duration { return r.Waits[min(attempt, len(r.Waits))-1] }

// patience returns the longest wait that a vendor may ask for after the given attempt.
func (r *Retry) patience(attempt int) time.Duration {
	if len(r.Waits) == 0 {
		return MaxRetryAfter
	}
	return max(MaxRetryAfter, r.scheduled(attempt))
}
