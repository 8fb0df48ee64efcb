package engine

import "time"

// A longWait is a run of throttles that each asked for a longer wait than a call can make.
// It is kept for one route with one credential, since other calls may have their own allowance,
// unless the verdict says that it concerns the whole credential.
type longWait struct {
	answers      int // since the last success
	since, until time.Time
	nextProbe    time.Time
	cause        string
}

func (c *Call) longestWait() time.Duration { return min(c.Settings.Retry.Hold, MaxRetryAfter) }

// noteLongWait reports whether v is such a throttle, and if so adds it to its run.
func (c *Call) noteLongWait(now time.Time, v *Verdict) bool {
	if c.Settings.Retry.Hold == 0 || v.Fault != Throttled || v.After <= c.longestWait() {
		return false
	}
	t, label, route := &c.circuit.parts, c.label(), c.Work.RouteName()
	if v.AllRoutes {
		label.Route = 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.add(now, label, route); p != nil {
		w := &p.longWait
		if now.After(w.until) {
			*w = longWait{since: now}
		}
		w.answers++
		w.until, w.cause, p.lastFailure = now.Add(v.After), v.Cause(), now
		w.putOffProbe(now)
	}
	return true
}

// putOffProbe spaces the calls that check whether the vendor has relented early.
func (w *longWait) putOffProbe(now time.Time) {
	w.nextProbe = now.Add(min(max(now.Sub(w.since)/4, time.Second), MaxRetryAfter))
}

// refuseUntilReset returns an error if calls like c keep being told to come back much later.
func (c *Call) refuseUntilReset() error {
	t, label, now := &c.circuit.parts, c.label(), time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range [...]*part{t.byLabel[label], t.byLabel[Label{Credential: label.Credential}]} {
		if p == nil || p.longWait.answers < minStreak || p.longWait.until.Sub(now) <= c.longestWait() {
			continue
		}
		w := &p.longWait
		if !now.Before(w.nextProbe) {
			w.putOffProbe(now)
			return nil
		}
		c.trouble().heldFor = &Result{Fault: Throttled, cause: w.cause}
		return c.guard.owner.Held(c.circuit.key, p.name, w.cause, w.until)
	}
	return nil
}
