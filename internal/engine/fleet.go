package engine

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Fleet is one process's membership of a store. It refers only to the guards
// that are in use, and listens only while there are any.
type Fleet struct {
	backend  Backend
	timeout  time.Duration // of each wait
	interval time.Duration // between polls
	instance string
	ctx      context.Context
	cancel   context.CancelFunc
	closed   atomic.Bool
	closing  chan struct{}

	mu        sync.Mutex
	links     map[*link]<-chan struct{} // each with the channel that its worker closes last
	stopEar   context.CancelFunc
	downSince time.Time // zero unless an outage has been logged, and its end has not
}

// NewFleet returns a Fleet that has not yet used backend.
func NewFleet(backend Backend, timeout, interval time.Duration) *Fleet {
	f := &Fleet{
		backend: backend, timeout: timeout, interval: interval, instance: newID(),
		closing: make(chan struct{}), links: map[*link]<-chan struct{}{},
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

func newID() string { return rand.Text()[:16] }

// Close gives the guards one timeout to store what they hold, and leaves them local.
func (f *Fleet) Close() {
	f.mu.Lock()
	if !f.closed.Swap(true) {
		close(f.closing)
	}
	workers := slices.Collect(maps.Values(f.links))
	f.mu.Unlock()
	defer time.AfterFunc(f.timeout, f.cancel).Stop()
	for _, done := range workers {
		<-done
	}
	f.cancel()
}

// enter registers a link whose worker is about to start, unless f is closed.
func (f *Fleet) enter(l *link, done <-chan struct{}) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed.Load() {
		return false
	}
	if len(f.links) == 0 {
		ctx, cancel := context.WithCancel(f.ctx)
		f.stopEar = cancel
		go f.backend.Listen(ctx, f.notify)
	}
	f.links[l] = done
	return true
}

func (f *Fleet) leave(l *link) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.links, l); len(f.links) == 0 {
		f.stopEar()
	}
}

func (f *Fleet) notify(n Notice) {
	f.mu.Lock()
	links := slices.Collect(maps.Keys(f.links))
	f.mu.Unlock()
	for _, l := range links {
		switch {
		case n.Name != "" && (n.Name != l.guard.name || n.Sender == l.id):
		case n.HasCircuit:
			l.changed(n.Circuit)
		default:
			l.nudge()
		}
	}
}

// noteDown reports whether an outage is news, given when the guard that met it
// last began a write that went well.
func (f *Fleet) noteDown(now, lastGood time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.downSince.IsZero() && lastGood.Before(f.downSince) {
		return false
	}
	f.downSince = now
	return true
}

// noteUp reports whether the end of an outage is news.
func (f *Fleet) noteUp() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	news := !f.downSince.IsZero()
	f.downSince = time.Time{}
	return news
}
