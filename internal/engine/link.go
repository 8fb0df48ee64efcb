package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxTrips is the most round trips in one wait: the one in flight, the
	// caller's own, and the opening that follows from it.
	maxTrips = 3
	// deadlineShare is the part of a caller's remaining time that a wait may take.
	deadlineShare = 10
)

// A link ties one guard to its fleet. This file is the callers' side: they leave
// work on a circuit, queue the circuit, and wait if they must. One worker does all
// the talking, a request at a time, so replies cannot overtake each other.
//
// Locks are taken in the order forcing, table, circuit, link, fleet.
type link struct {
	guard *Guard
	fleet *Fleet
	id    string
	born  time.Time
	wake  chan struct{}

	degraded atomic.Bool
	// freshFor is how long after born the circuits can be trusted without a
	// further reply. It runs out if the worker rests or the process is suspended.
	freshFor atomic.Int64
	looks    atomic.Int64 // uses that are not calls

	mu      sync.Mutex
	running bool
	urgent  map[*circuit]struct{} // for the next request
	later   map[*circuit]struct{} // for some poll
	next    chan struct{}         // closed after the next request; nil if no one waits
	down    chan struct{}         // closed while degraded

	forcing sync.Mutex
	unsent  Forces
	// unstored says that the store lacks a manual setting: it is unsent, or on its way.
	unstored atomic.Bool

	worker worker
}

// Join makes g share its circuits through f. It must come before any other use of g.
func (g *Guard) Join(f *Fleet) {
	g.link = &link{
		guard: g, fleet: f, id: newID(), born: time.Now(), wake: make(chan struct{}, 1),
		urgent: map[*circuit]struct{}{}, later: map[*circuit]struct{}{}, down: make(chan struct{}),
	}
	g.link.worker = newWorker(g.link)
}

func (l *link) sharing() Sharing {
	switch {
	case l == nil || l.fleet.closed.Load():
		return Local
	case l.degraded.Load():
		return Degraded
	default:
		return Shared
	}
}

// guardSharing is sharing for the guard as a whole, which takes in its manual settings.
func (l *link) guardSharing() Sharing {
	sharing := l.sharing()
	if sharing == Shared && l.unstored.Load() {
		return Degraded
	}
	return sharing
}

func (l *link) usable() bool { return l.sharing() == Shared }

// setDegraded also ends every wait for a store that is degraded. The caller holds mu.
func (l *link) setDegraded(degraded bool) {
	switch {
	case l.degraded.Swap(degraded) == degraded:
	case degraded:
		close(l.down)
	default:
		l.down = make(chan struct{})
	}
}

func (l *link) fresh(now time.Time) bool { return int64(now.Sub(l.born)) < l.freshFor.Load() }

func (l *link) trust(until time.Time) { l.freshFor.Store(int64(until.Sub(l.born))) }

// soon queues c for the next request.
func (l *link) soon(c *circuit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.urgent[c] = struct{}{}
	l.start()
	l.nudge()
}

// sometime queues c for a poll.
func (l *link) sometime(c *circuit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.later[c] = struct{}{}
	l.start()
}

func (l *link) forget(c *circuit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.urgent, c)
	delete(l.later, c)
}

// start makes sure of a worker. The caller holds mu.
func (l *link) start() {
	if l.running {
		return
	}
	done := make(chan struct{})
	if l.running = l.fleet.enter(l, done); l.running {
		go l.worker.run(done)
	}
}

// rouse makes sure that a degraded link is trying to recover.
func (l *link) rouse(now time.Time) {
	l.trust(now.Add(l.fleet.interval))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start()
}

func (l *link) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// changed has the circuit for key read again, if the guard has one.
func (l *link) changed(key string) {
	if c := l.guard.circuits.find(key); c != nil && l.usable() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.shared.distrust()
		l.soon(c)
	}
}

// await waits for done while the store answers each request in time, and the
// caller can spare it.
func (l *link) await(caller context.Context, done <-chan struct{}) {
	limit := maxTrips * l.fleet.timeout
	if deadline, ok := caller.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/deadlineShare)
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	l.mu.Lock()
	down := l.down
	l.mu.Unlock()
	select {
	case <-done:
	case <-down:
	case <-timer.C:
	case <-caller.Done():
	case <-l.fleet.ctx.Done():
	}
}

// refresh brings a guard that has been at rest up to date.
func (l *link) refresh() {
	l.looks.Add(1)
	if !l.fresh(time.Now()) {
		l.roundTrip()
	}
}

// roundTrip has a request sent, and waits for it unless the link is degraded.
func (l *link) roundTrip() {
	if !l.usable() {
		l.rouse(time.Now())
		return
	}
	l.mu.Lock()
	if l.next == nil {
		l.next = make(chan struct{})
	}
	done := l.next
	l.start()
	l.nudge()
	l.mu.Unlock()
	l.await(context.Background(), done)
}
