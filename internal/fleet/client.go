package fleet

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Client is one process's place in a fleet. It refers only to the syncers that
// are running, and listens to the store only while there are any.
type Client struct {
	backend  Backend
	timeout  time.Duration // of each round trip
	interval time.Duration // between polls
	instance string
	ctx      context.Context
	cancel   context.CancelFunc
	closed   atomic.Bool
	closing  chan struct{}
	// noticesLost says that a call for a recount would not be heard.
	noticesLost atomic.Bool
	allowances  sync.Map // its keys are those that are not idle

	mu            sync.Mutex
	running       map[*Syncer]<-chan struct{} // each with a channel that is closed when it stops
	keepers       map[string]*Syncer          // by guard name; see keep
	misconfigured map[string]bool             // the causes that have been reported
	stopListening context.CancelFunc
	downSince     time.Time // zero unless an outage has been logged, and its end has not
}

// NewClient returns a Client that has not yet used backend.
func NewClient(backend Backend, timeout, interval time.Duration) *Client {
	c := &Client{
		backend: backend, timeout: timeout, interval: interval, instance: newID(),
		closing: make(chan struct{}), running: map[*Syncer]<-chan struct{}{},
		keepers: map[string]*Syncer{}, misconfigured: map[string]bool{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func newID() string { return rand.Text()[:16] }

// Close gives the guards one timeout to store what they hold, and leaves them local.
func (c *Client) Close() {
	c.mu.Lock()
	if !c.closed.Swap(true) {
		close(c.closing)
	}
	running := slices.Collect(maps.Values(c.running))
	c.mu.Unlock()
	defer time.AfterFunc(c.timeout, c.cancel).Stop()
	var returns sync.WaitGroup
	for key := range c.allowances.Range {
		if a, ok := key.(*Allowance); ok {
			returns.Go(a.giveBack)
		}
	}
	go func() {
		for _, stopped := range running {
			<-stopped
		}
		returns.Wait()
		c.cancel()
	}()
	<-c.ctx.Done() // a backend may outlast it
	for _, stopped := range running {
		<-stopped
	}
}

// register notes that s is about to run. It returns false if c is closed.
func (c *Client) register(s *Syncer, stopped <-chan struct{}) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return false
	}
	if len(c.running) == 0 {
		ctx, cancel := context.WithCancel(c.ctx)
		c.stopListening = cancel
		go c.backend.Listen(ctx, c.notify)
	}
	c.running[s] = stopped
	return true
}

func (c *Client) unregister(s *Syncer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if name := s.guard.Name(); c.keepers[name] == s {
		delete(c.keepers, name)
	}
	if delete(c.running, s); len(c.running) == 0 {
		c.stopListening()
	}
}

// keep reports whether s is the one syncer of its name that stays awake, to put a
// manual setting back if the store loses it. Others rest, so that a program which
// makes many guards does not pile them up.
func (c *Client) keep(s *Syncer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := s.guard.Name()
	if c.keepers[name] == nil {
		c.keepers[name] = s
	}
	return c.keepers[name] == s
}

// reportMisconfigured has s report cause, unless it is empty or has been reported.
func (c *Client) reportMisconfigured(s *Syncer, cause string) {
	if cause == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.misconfigured[cause] {
		c.misconfigured[cause] = true
		s.guard.Report(Event{Kind: StoreMisconfigured, Cause: cause})
	}
}

// notify passes a notice to the syncers that it concerns.
func (c *Client) notify(n Notice) {
	c.mu.Lock()
	syncers := slices.Collect(maps.Keys(c.running))
	c.mu.Unlock()
	c.noticesLost.Store(n.Lost)
	for _, s := range syncers {
		switch {
		case n.Lost:
			c.reportMisconfigured(s, n.Misconfigured)
		case n.Name != "" && (n.Name != s.guard.Name() || n.Sender == s.id):
		case n.HasCircuit:
			s.reread(n.Circuit)
		default:
			s.wakeUp()
		}
	}
}

// noteDown reports whether an outage is yet to be logged. It is a new one if the
// guard that met it has written successfully since the last was logged.
func (c *Client) noteDown(lastGoodWrite time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.downSince.IsZero() && lastGoodWrite.Before(c.downSince) {
		return false
	}
	c.downSince = time.Now()
	return true
}

// noteUp reports whether the end of an outage is yet to be logged.
func (c *Client) noteUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	news := !c.downSince.IsZero()
	c.downSince = time.Time{}
	return news
}
