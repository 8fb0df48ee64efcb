// Package gate holds attempts back until a circuit's limits let them go: so many
// at once, so many a second, and none while the vendor has asked for a pause.
// All three share one queue, so its order and its bound hold across them.
package gate

import (
	"container/list"
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Config mirrors policy.Limit, which describes the fields.
type Config struct {
	Concurrency int
	Adaptive    bool
	Queue       int
	Rate        float64
	Burst       int
	Pause       bool
}

// On reports whether c limits anything.
func (c *Config) On() bool { return c.CountsSlots() || c.Rate > 0 || c.Pause }

// CountsSlots reports whether c limits how many attempts run at once.
func (c *Config) CountsSlots() bool { return c.Concurrency > 0 || c.Adaptive }

// A Refusal is the reason why an attempt was not let through.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// The reasons for a refusal.
const (
	QueueFull Refusal = "the queue is full"
	NoTime    Refusal = "its turn would come too late for its deadline"
	Flushed   Refusal = "the circuit opened while it was waiting"
)

// A Gate is the limits of one circuit. The zero Gate limits nothing. It has no
// timer: the attempt at the head of the queue keeps time for all.
type Gate struct {
	mu       sync.Mutex
	config   Config
	inFlight int
	flushes  int
	queue    list.List // of chan struct{}
	rate     *rate.Limiter
	adaptive adaptive
	pause    pause
}

// A Request is one attempt's wish to go.
type Request struct {
	Now       time.Time
	GiveUp    time.Time // the latest useful start; zero is any
	Ahead     bool      // it has queued before, for the same call
	NoWait    bool      // it is of use only now
	Flushable bool      // Flush turns it away
	// ConfigAt is set if the Config follows a schedule, which changes on the minute.
	ConfigAt func(time.Time) *Config
}

// A Permit is an attempt's place in a Gate, to be given to Release once.
type Permit struct {
	// Load is the share of its timeout that the attempt took to be answered. Its
	// holder sets it; zero is unknown.
	Load float64
	ramp int
}

// Configure applies c to the attempts that are waiting, and to later ones.
func (g *Gate) Configure(now time.Time, c *Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.configure(now, c)
}

func (g *Gate) configure(now time.Time, c *Config) {
	if g.config == *c {
		return
	}
	g.config = *c
	switch {
	case c.Rate == 0:
		g.rate = nil
	case g.rate == nil:
		g.rate = rate.NewLimiter(rate.Limit(c.Rate), c.Burst)
	default:
		g.rate.SetLimitAt(now, rate.Limit(c.Rate))
		g.rate.SetBurstAt(now, c.Burst)
	}
	if !c.Pause {
		g.pause.clear()
	}
	g.wakeHead()
}

// Acquire waits for r's turn under c. It fails with a Refusal, or with ctx's error.
func (g *Gate) Acquire(ctx context.Context, c *Config, r Request) (_ Permit, waited bool, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.configure(r.Now, c)
	before := g.queue.Len()
	if r.Ahead {
		before = 0
	}
	if before == 0 {
		if permit, _, ok := g.admit(r.Now); ok {
			return permit, false, nil
		}
	}
	if r.NoWait || g.queue.Len() >= g.config.Queue {
		return Permit{}, false, QueueFull
	}
	if !r.GiveUp.IsZero() && g.earliest(r.Now, before).After(r.GiveUp) {
		return Permit{}, false, NoTime
	}
	permit, err := g.wait(ctx, r)
	return permit, true, err
}

// admit takes a place if every limit allows. If not, retryAt is when time alone
// could change that, or zero if only a Release can.
func (g *Gate) admit(now time.Time) (_ Permit, retryAt time.Time, ok bool) {
	if retryAt, held := g.pause.holds(now, g.queue.Len()); held {
		return Permit{}, retryAt, false
	}
	if g.config.CountsSlots() && g.inFlight >= g.limit() {
		return Permit{}, time.Time{}, false
	}
	if g.rate != nil && !g.rate.AllowN(now, 1) {
		return Permit{}, g.tokenAt(now, 0), false
	}
	g.inFlight++
	return Permit{ramp: g.pause.enter()}, time.Time{}, true
}

// HasRoom reports whether an attempt is likely to go at once.
func (g *Gate) HasRoom(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.queue.Len() == 0 && (!g.config.CountsSlots() || g.inFlight < g.limit()) && !g.earliest(now, 0).After(now)
}

// earliest returns the soonest that an attempt with so many before it could go.
func (g *Gate) earliest(now time.Time, before int) time.Time {
	if g.rate != nil {
		now = g.tokenAt(now, before)
	}
	if g.pause.until.After(now) {
		return g.pause.until
	}
	return now
}

func (g *Gate) tokenAt(now time.Time, before int) time.Time {
	const longest = float64(math.MaxInt64 / 2)
	missing := float64(before+1) - g.rate.TokensAt(now)
	return now.Add(time.Duration(min(math.Ceil(missing/g.config.Rate*float64(time.Second)), longest)))
}

func (g *Gate) limit() int {
	if g.config.Adaptive {
		return g.adaptive.limit(g.config.Concurrency)
	}
	return g.config.Concurrency
}

// Advise passes on what a response said of the vendor's limits: how many attempts
// it takes at once, and how long it wants none. Zero says nothing.
func (g *Gate) Advise(concurrency int, pause time.Duration) {
	if concurrency <= 0 && pause <= 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if concurrency > 0 {
		g.adaptive.state(concurrency)
	}
	if pause > 0 && g.config.Pause {
		g.pause.begin(time.Now().Add(pause))
	}
	g.wakeHead()
}

// Release gives back p's place, and learns from how its attempt went.
func (g *Gate) Release(p Permit, s Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.config.Adaptive {
		if s == Served && p.Load > 0 {
			g.adaptive.observe(p.Load)
		}
		g.adaptive.learn(s, g.config.Concurrency, g.inFlight, g.queue.Len())
	}
	g.inFlight--
	g.pause.leave(p.ramp, s)
	g.wakeHead()
}

// A Status is a Gate's state at one moment.
type Status struct {
	Concurrency int // the limit in force; zero is none
	InFlight    int
	Queued      int
	PausedUntil time.Time // zero unless paused
}

// Status returns g's state under c.
func (g *Gate) Status(now time.Time, c *Config) Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.configure(now, c)
	s := Status{Concurrency: g.limit(), InFlight: g.inFlight, Queued: g.queue.Len()}
	if g.pause.until.After(now) {
		s.PausedUntil = g.pause.until
	}
	return s
}
