package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/breaker"
)

const (
	// maxTrips is the most round trips in one wait: the one in flight, the
	// caller's own, and the verdict of a recount that it starts.
	maxTrips = 3
	// A wait may take the caller's remaining time divided by deadlineShare.
	deadlineShare = 10
)

// A Syncer keeps one guard's circuits in step with the store. This file is the
// callers' side: they queue a circuit, and wait if they must. One goroutine, in
// loop.go, sends a request at a time, so that replies cannot overtake each other.
type Syncer struct {
	guard  Guard
	client *Client
	id     string
	born   time.Time
	wake   chan struct{}
	manual manual

	degraded atomic.Bool
	// freshFor is how long after born the circuits can be trusted without a further
	// reply. It runs out if the goroutine rests or the process is suspended.
	freshFor  atomic.Int64
	otherUses atomic.Int64 // uses of the guard that are not calls

	trouble atomic.Pointer[error] // with a limit, until it has been reported
	census  census

	mu        sync.Mutex
	circuits  map[string]*Circuit
	running   bool
	hasRested bool                  // only the goroutine sets it
	urgent    map[*Circuit]struct{} // for the next request
	later     map[*Circuit]struct{} // for a poll
	nextDone  chan struct{}         // closed after the next request; nil if no one waits
	down      chan struct{}         // closed while degraded

	// Only the goroutine uses the rest.
	serial         int64
	cursor         int64
	clock          storeClock
	outageLasted   bool      // the store has failed a test since it was last in use
	satOut         bool      // the last request was skipped, because the guard was observing
	lastGoodWrite  time.Time // when it began
	outageReported bool
	outageReports  *rate.Limiter // keeps a store that comes and goes from flooding the log
}

// Join returns the Syncer for g. Call Start once g is ready for it.
func (c *Client) Join(g Guard) *Syncer {
	s := &Syncer{
		guard: g, client: c, id: newID(), born: time.Now(), wake: make(chan struct{}, 1),
		circuits: map[string]*Circuit{}, urgent: map[*Circuit]struct{}{}, later: map[*Circuit]struct{}{},
		down: make(chan struct{}), outageReports: rate.NewLimiter(rate.Every(time.Minute), 3),
	}
	c.remember(s)
	return s
}

// Share ties local to the fleet's circuit for key. From then on its calls must be
// admitted and settled through the result.
func (s *Syncer) Share(key string, local *breaker.Circuit, rule func(now time.Time) *breaker.Rule) *Circuit {
	c := &Circuit{syncer: s, key: key, local: local, rule: rule, epoch: Unknown, storeNextSuccess: true}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.circuits[key] = c
	return c
}

// Forget drops the circuit for key, with whatever it has not yet stored. A nil
// Syncer has none.
func (s *Syncer) Forget(key string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.circuits[key]; c != nil {
		s.unqueue(c)
	}
	delete(s.circuits, key)
}

// unqueue takes c out of the queues. The caller holds mu.
func (s *Syncer) unqueue(c *Circuit) {
	delete(s.urgent, c)
	delete(s.later, c)
}

func (s *Syncer) find(key string) *Circuit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.circuits[key]
}

func (s *Syncer) all() []*Circuit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.circuits))
}

// CircuitSharing says whose outcomes the circuits go by. A nil Syncer is Local.
func (s *Syncer) CircuitSharing() Sharing {
	switch {
	case s == nil || s.client.closed.Load() || s.guard.Observing():
		return Local
	case s.degraded.Load():
		return Degraded
	default:
		return Shared
	}
}

// GuardSharing is CircuitSharing, but Degraded while the store lacks a manual setting.
func (s *Syncer) GuardSharing() Sharing {
	sharing := s.CircuitSharing()
	if sharing == Shared && s.manual.unstored.Load() {
		return Degraded
	}
	return sharing
}

func (s *Syncer) usable() bool { return s.CircuitSharing() == Shared }

// setDegraded(true) also ends every wait for the store. The caller holds mu.
func (s *Syncer) setDegraded(degraded bool) {
	was := s.degraded.Swap(degraded)
	switch {
	case was == degraded:
	case degraded:
		close(s.down)
	default:
		s.down = make(chan struct{})
	}
}

func (s *Syncer) fresh(now time.Time) bool { return int64(now.Sub(s.born)) < s.freshFor.Load() }

func (s *Syncer) setFreshUntil(t time.Time) { s.freshFor.Store(int64(t.Sub(s.born))) }

// sendNow queues c for the next request.
func (s *Syncer) sendNow(c *Circuit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urgent[c] = struct{}{}
	s.start()
	s.wakeUp()
}

// sendLater queues c for a poll.
func (s *Syncer) sendLater(c *Circuit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.later[c] = struct{}{}
	s.start()
}

// start runs the goroutine, unless it is running. The caller holds mu.
func (s *Syncer) start() {
	if s.running {
		return
	}
	stopped := make(chan struct{})
	s.running = s.client.register(s, stopped)
	if s.running {
		go s.run(stopped)
	}
}

// keepTrying makes sure that a degraded Syncer is trying to recover. Calls need
// not check that again for an interval.
func (s *Syncer) keepTrying(now time.Time) {
	s.setFreshUntil(now.Add(s.client.interval))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.start()
}

// Start has the manual settings read, even if the guard is at rest or has never been used.
func (s *Syncer) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running {
		s.wakeUp()
	} else {
		s.start()
	}
}

// wakeUp has the goroutine send a request without waiting for the next poll.
func (s *Syncer) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// reread has a circuit read again, if the guard has it.
func (s *Syncer) reread(key string) {
	if c := s.find(key); c != nil && s.usable() {
		defer c.local.Lock().UnlockNoWait()
		c.markStale()
		s.sendNow(c)
	}
}

// await waits for done, unless the store is too slow or the caller runs short of time.
func (s *Syncer) await(caller context.Context, done <-chan struct{}) {
	limit := maxTrips * s.client.timeout
	if deadline, ok := caller.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/deadlineShare)
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	s.mu.Lock()
	down := s.down
	s.mu.Unlock()
	select {
	case <-done:
	case <-down:
	case <-timer.C:
	case <-caller.Done():
	case <-s.client.ctx.Done():
	}
}

// Refresh brings a guard that has been at rest up to date. A nil Syncer does nothing.
func (s *Syncer) Refresh() {
	if s == nil {
		return
	}
	s.otherUses.Add(1)
	if !s.fresh(time.Now()) {
		s.roundTrip()
	}
}

// roundTrip has a request sent, and waits for it unless the store is degraded.
func (s *Syncer) roundTrip() {
	if !s.usable() {
		s.keepTrying(time.Now())
		return
	}
	s.mu.Lock()
	if s.nextDone == nil {
		s.nextDone = make(chan struct{})
	}
	done := s.nextDone
	s.start()
	s.wakeUp()
	s.mu.Unlock()
	s.await(context.Background(), done)
}
