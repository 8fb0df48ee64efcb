package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

const (
	// outageRun failed attempts in a row look like an outage, not like bad luck.
	outageRun = 10
	// scoutPatience is how long a silent scout holds up the next.
	scoutPatience = time.Second
)

// scouting keeps retries off a vendor that looks dead: one at a time goes ahead,
// and the others take its result for their own.
type scouting struct {
	run atomic.Int64 // failed attempts in a row

	mu    sync.Mutex
	next  time.Time // when another scout may go
	watch *watch    // nil while no one waits, so no channel outlives its callers
}

// A watch is the callers that are waiting for the next scout's result.
type watch struct {
	done    chan struct{}
	waiters int
	failed  bool
}

// A turn is what a retry may do.
type turn uint8

const (
	goAhead turn = iota
	goAsScout
	sitOut // a scout has just failed in its place
	stop   // its time or its context ran out
)

func (s *scouting) inOutage() bool { return s.run.Load() >= outageRun }

// note counts any attempt's outcome.
func (s *scouting) note(o breaker.Outcome) {
	switch {
	case o == breaker.Failure:
		s.run.Add(1)
	case o == breaker.Success && s.run.Load() != 0:
		s.end()
	}
}

// end lets every retry go again.
func (s *scouting) end() {
	if s.run.Swap(0) >= outageRun {
		s.report(time.Time{}, false)
	}
}

// report tells the waiters of a scout's result, and sets when the next may go.
func (s *scouting) report(next time.Time, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = next
	if s.watch != nil {
		s.watch.failed = failed
		close(s.watch.done)
		s.watch = nil
	}
}

// await returns a retry's turn. giveUp is its latest useful start, or zero.
func (s *scouting) await(ctx context.Context, giveUp time.Time) turn {
	for s.inOutage() {
		now := time.Now()
		if ctx.Err() != nil || (!giveUp.IsZero() && !now.Before(giveUp)) {
			return stop
		}
		w, alarm := s.join(now)
		if w == nil {
			return goAsScout
		}
		if !giveUp.IsZero() && giveUp.Before(alarm) {
			alarm = giveUp
		}
		timer := time.NewTimer(alarm.Sub(now))
		select {
		case <-w.done:
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
		if s.leave(w) && s.inOutage() {
			return sitOut
		}
	}
	return goAhead
}

// join returns the watch to wait on and when to look again, or nil to the caller
// that is to be the scout.
func (s *scouting) join(now time.Time) (*watch, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !now.Before(s.next) {
		s.next = now.Add(scoutPatience)
		return nil, time.Time{}
	}
	if s.watch == nil {
		s.watch = &watch{done: make(chan struct{})}
	}
	s.watch.waiters++
	return s.watch, s.next
}

func (s *scouting) leave(w *watch) (scoutFailed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.waiters--; w.waiters == 0 && s.watch == w {
		s.watch = nil
	}
	return w.failed
}
