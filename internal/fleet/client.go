package fleet

import (
	"context"
	"crypto/rand"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// A Client is one process's place in a fleet. It keeps only the running syncers from being
// collected. Once one has run, it listens to the store for as long as any exists.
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
	asking      sync.WaitGroup // the gates that are; it grows only under mu, until closed

	mu            sync.Mutex
	running       map[*Syncer]<-chan struct{}       // each with a channel that is closed when it stops
	syncers       map[weak.Pointer[Syncer]]struct{} // running or not
	keepers       map[string]*Syncer                // by guard name; see keeper
	misconfigured map[string]bool                   // the causes that have been reported
	listening     bool
	downSince     time.Time // zero unless an outage has been logged, and its end has not
}

// NewClient returns a Client that has not yet used backend.
func NewClient(backend Backend, timeout, interval time.Duration) *Client {
	c := &Client{
		backend: backend, timeout: timeout, interval: interval, instance: newID(),
		closing: make(chan struct{}), running: map[*Syncer]<-chan struct{}{},
		syncers: map[weak.Pointer[Syncer]]struct{}{}, keepers: map[string]*Syncer{}, misconfigured: map[string]bool{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func newID() string { return rand.Text()[:16] }

// Close gives the guards one timeout to store what they hold, and leaves them local.
func (c *Client) Close() {
	c.mu.Lock()
	closed := c.closed.Swap(true)
	if !closed {
		close(c.closing)
	}
	running, syncers := slices.Collect(maps.Values(c.running)), c.living()
	c.mu.Unlock()
	defer time.AfterFunc(c.timeout, c.cancel).Stop()
	go func() {
		for _, stopped := range running {
			<-stopped
		}
		c.asking.Wait() // a question that arrived later would have the instance counted again
		var leaving sync.WaitGroup
		for _, s := range syncers {
			leaving.Go(s.leave)
		}
		leaving.Wait()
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
	if !c.listening {
		c.listening = true
		go c.listen()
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
	delete(c.running, s)
}

// remember adds s to the syncers, without keeping it from being collected.
func (c *Client) remember(s *Syncer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := weak.Make(s)
	c.syncers[p] = struct{}{}
	runtime.AddCleanup(s, c.forget, p)
}

func (c *Client) forget(p weak.Pointer[Syncer]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.syncers, p)
}

// living returns the syncers that have not been collected. The caller holds mu.
func (c *Client) living() (list []*Syncer) {
	for p := range c.syncers {
		if s := p.Value(); s != nil {
			list = append(list, s)
		}
	}
	return list
}

// listen passes on notices until no syncer is left. Even one at rest must hear of a manual
// setting, or no one might be there to put it back when the store loses it.
func (c *Client) listen() {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go func() {
		defer cancel()
		c.backend.Listen(ctx, c.notify)
	}()
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for wanted := true; wanted; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		c.mu.Lock()
		c.listening = len(c.living()) > 0
		wanted = c.listening
		c.mu.Unlock()
	}
}

// keeper reports whether s is the one syncer of its name that stays awake, to put a
// manual setting back if the store loses it. Others rest, so that a program which
// makes many guards does not pile them up.
func (c *Client) keeper(s *Syncer) bool {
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
	syncers, running := c.living(), maps.Clone(c.running)
	c.mu.Unlock()
	c.noticesLost.Store(n.Lost)
	for _, s := range syncers {
		switch {
		case n.Lost:
			c.reportMisconfigured(s, n.Misconfigured)
		case n.Name != "" && (n.Name != s.guard.Name() || n.Sender == s.id):
		case n.HasCircuit && running[s] != nil:
			s.reread(n.Circuit)
		case n.HasCircuit: // it will read before its next call
		default:
			s.Start()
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
