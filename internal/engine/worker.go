package engine

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redact"
)

// The worker ends when the guard goes unused, so that one that is dropped is garbage.
const (
	// restSoon is for a guard that has nothing to wait for. One that is used again
	// after a rest is not the kind that is dropped, and gets restAfter from then on.
	restSoon  = 5 * time.Second
	restAfter = 5 * time.Minute
)

// worker is the state of the goroutine that talks to a link's backend.
type worker struct {
	*link
	serial    int64
	cursor    int64
	ledger    *Ledger   // as last read
	restore   bool      // the backend has lost some of it
	rested    bool      // at any time
	lastGood  time.Time // when the last write that went well began
	announced bool      // the present outage
	// announcements keeps a store that comes and goes from flooding the log.
	announcements *rate.Limiter
}

func newWorker(l *link) worker {
	return worker{link: l, announcements: rate.NewLimiter(rate.Every(time.Minute), 3)}
}

func (w *worker) run(done chan<- struct{}) {
	defer close(done)
	w.cursor, w.ledger, w.restore = Unknown, &Ledger{Stamp: Unknown}, false
	w.distrustAll()
	ticker := time.NewTicker(w.fleet.interval)
	defer ticker.Stop()
	uses, usedAt := int64(0), time.Now()
	for poll := true; ; {
		if clientClosed := w.exchange(poll); clientClosed && w.rest(w.degraded.Load()) {
			return
		}
		select {
		case <-w.wake:
			poll = false
		case <-ticker.C:
			poll = true
			if n := w.guard.totals[Fires].Load() + w.looks.Load(); n != uses {
				uses, usedAt = n, time.Now()
			} else if w.mayRest(time.Since(usedAt)) && w.rest(false) {
				return
			}
		case <-w.fleet.closing:
			w.finish()
			return
		}
	}
}

func (w *worker) mayRest(unused time.Duration) bool {
	return unused >= restAfter || (unused >= restSoon && !w.rested && !w.expecting())
}

// expecting reports whether the guard has something to store, to put back if the
// store loses it, or to hear the end of.
func (w *worker) expecting() bool {
	circuits, forced := w.guard.circuits.all()
	return forced != Released || w.guardSharing() != Shared || w.hasWork() || slices.ContainsFunc(circuits, func(c *circuit) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.state != breaker.Closed || c.forced != Released || c.inFlight() > 0
	})
}

// rest marks the worker as gone, unless it has just been given something to do.
// If the link is not left degraded, the next use reads the store first: an outage
// may be long over by then.
func (w *worker) rest(degraded bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.urgent) > 0 || w.next != nil {
		return false
	}
	if w.running, w.rested = false, true; !degraded {
		w.freshFor.Store(0)
	}
	w.setDegraded(degraded)
	w.fleet.leave(w.link)
	return true
}

// finish stores what is left as the fleet closes.
func (w *worker) finish() {
	for !w.degraded.Load() && w.fleet.ctx.Err() == nil && w.hasWork() {
		if clientClosed := w.exchange(true); clientClosed {
			break
		}
	}
	w.dismiss()
	w.fleet.leave(w.link)
}

func (w *worker) hasWork() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.urgent)+len(w.later) > 0 || w.next != nil
}

func (w *worker) degrade(err error) {
	w.mu.Lock()
	w.setDegraded(true)
	w.mu.Unlock()
	if !w.announced && !w.fleet.closed.Load() && w.announcements.Allow() {
		now := time.Now()
		w.announced = true
		w.guard.owner.Publish(Event{
			Kind: StoreDown, Time: now, Cause: redact.Cause(err), Logged: !w.fleet.noteDown(now, w.lastGood),
		})
	}
}

// distrustAll has each circuit read before its next call, or else by some poll.
// Those that are open, here or in the fleet, do not wait for either.
func (w *worker) distrustAll() {
	circuits, _ := w.guard.circuits.all()
	for _, c := range circuits {
		c.mu.Lock()
		c.shared.distrust()
		if c.forced == Released && (c.shared.period != 0 || c.state != breaker.Closed) {
			w.soon(c)
		} else {
			w.sometime(c)
		}
		c.mu.Unlock()
	}
}
