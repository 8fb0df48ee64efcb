package fleet

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redact"
)

// The goroutine rests (ends) when the guard goes unused, so that a guard that the
// program has dropped can be collected. It stays while the store lacks a manual
// setting, or might lose one.
const (
	// restSoon applies to a guard with nothing pending, unless it has been used
	// again after a rest, which shows that the program keeps it.
	restSoon  = 5 * time.Second
	restAfter = 5 * time.Minute
)

// run sends a request at each poll, and whenever it is woken.
func (s *Syncer) run(stopped chan<- struct{}) {
	defer close(stopped)
	s.cursor, s.manual.log, s.manual.restore = Unknown, &ManualLog{Stamp: Unknown}, false
	s.markAllStale()
	ticker := time.NewTicker(s.client.interval)
	defer ticker.Stop()
	uses, usedAt := int64(0), time.Now()
	for poll := true; ; {
		backendClosed := s.exchange(poll)
		resting := backendClosed && s.rest(s.degraded.Load())
		if resting {
			return
		}
		select {
		case <-s.wake:
			poll = false
		case <-ticker.C:
			poll = true
			calls, _ := s.guard.Calls()
			if n := calls + s.otherUses.Load(); n != uses {
				uses, usedAt = n, time.Now()
			}
			resting = s.mayRest(time.Since(usedAt)) && s.rest(false)
			if resting {
				return
			}
		case <-s.client.closing:
			s.finish()
			return
		}
	}
}

func (s *Syncer) mayRest(unused time.Duration) bool {
	idle := unused >= restAfter || (unused >= restSoon && !s.hasRested && !s.pending())
	return idle && !s.manual.unstored.Load() && (!s.manual.log.forces() || !s.client.keeper(s))
}

// pending reports whether the guard has something to store, or an open period or a
// call that has yet to end.
func (s *Syncer) pending() bool {
	_, underWay := s.guard.Calls()
	return underWay > 0 || s.GuardSharing() != Shared || s.hasWork() ||
		slices.ContainsFunc(s.all(), func(c *Circuit) bool {
			return c.local.LastStatus().State != breaker.Closed
		})
}

// rest marks the goroutine as gone, unless it has just been given something to do.
// Unless it stays degraded, the guard's next use reads the store first, since an
// outage may be long over by then.
func (s *Syncer) rest(stayDegraded bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.urgent) > 0 || s.nextDone != nil || len(s.wake) > 0 {
		return false
	}
	s.running, s.hasRested = false, true
	if !stayDegraded {
		s.freshFor.Store(0)
	}
	s.setDegraded(stayDegraded)
	s.client.unregister(s)
	return true
}

// finish stores what is left as the Client closes.
func (s *Syncer) finish() {
	for !s.degraded.Load() && !s.guard.Observing() && s.client.ctx.Err() == nil && s.hasWork() {
		backendClosed := s.exchange(true)
		if backendClosed {
			break
		}
	}
	s.failQueued()
	s.client.unregister(s)
}

func (s *Syncer) hasWork() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.urgent)+len(s.later) > 0 || s.nextDone != nil
}

// degrade leaves the circuits to their own breakers, and reports the outage.
func (s *Syncer) degrade(err error) {
	s.mu.Lock()
	s.setDegraded(true)
	s.mu.Unlock()
	news := !s.outageReported && !s.client.closed.Load() && s.outageReports.Allow()
	if news {
		s.outageReported = true
		s.guard.Report(Event{Kind: StoreDown, Cause: redact.Cause(err), Logged: !s.client.noteDown(s.lastGoodWrite)})
	}
}

// markAllStale has every circuit read again: at once if it is open, here or in the
// fleet, and otherwise by a poll or before its next call.
func (s *Syncer) markAllStale() {
	for _, c := range s.all() {
		l := c.local.Lock()
		c.markStale()
		if status := l.Status(); status.Forced == breaker.Released && (c.period != 0 || status.State != breaker.Closed) {
			s.sendNow(c)
		} else {
			s.sendLater(c)
		}
		l.UnlockNoWait()
	}
}
