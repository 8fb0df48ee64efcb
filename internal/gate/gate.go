// Package gate is the queue in which attempts wait for a circuit's limits (so many at once, so
// many a second), or for the end of a pause that the vendor asked for. After a pause it lets them
// go by degrees.
package gate

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

// Config mirrors policy.Limit, which describes the fields.
type Config struct {
	Concurrency int
	Adaptive    bool
	Queue       int
	Rate        float64
	Burst       int
	Per         time.Duration
	Pause       bool
	PerTenant   bool
	Shared      bool
}

// On reports whether c limits anything.
func (c *Config) On() bool { return c.CountsSlots() || c.Rate > 0 || c.Pause }

// CountsSlots reports whether c limits how many attempts run at once.
func (c *Config) CountsSlots() bool { return c.Concurrency > 0 || c.Adaptive }

// A Refusal is the reason why an attempt was not let through.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// TooSoon is a Refusal that names the earliest time at which there could be room.
type TooSoon struct {
	Refusal
	Until time.Time
}

func (e TooSoon) Unwrap() error { return e.Refusal }

// BadCost is a Refusal that no wait would change.
type BadCost struct{ Refusal }

func (e BadCost) Unwrap() error { return e.Refusal }

// The reasons for a refusal.
const (
	QueueFull Refusal = "the queue is full"
	NoTime    Refusal = "its turn would come too late for its deadline"
)

// A Gate is the limits of one circuit. The zero Gate limits nothing. Unless its limits
// are shared it has no timer: the attempt at the head of the queue keeps time for all.
type Gate struct {
	mu         sync.Mutex
	config     Config
	inFlight   int
	queue      list.List     // of *waiter
	lastAhead  *list.Element // of the waiters that went ahead of the others; nil if there is none
	queuedCost float64       // of those that have no grant
	bucket     bucket        // the rate, without Per
	window     window        // the rate, with Per
	adaptive   adaptive
	paused     time.Time // the end of the latest pause
	ramp       ramp
	store      Store  // nil if there is none
	share      *share // nil until the limits are first shared
}

// A Request is one attempt's wish to go.
type Request struct {
	Now      time.Time
	GiveUp   time.Time // the latest useful start; zero is any
	Deadline time.Time // of its call; zero is none
	Cost     float64   // how much of the rate it takes
	Ahead    bool      // it has queued before, for the same call
	NoWait   bool      // it is of use only now
	Check    Checker   // may be nil
	// ConfigAt is set if the Config follows a schedule, which changes on the minute.
	ConfigAt func(time.Time) *Config
}

// A Checker can turn a waiting attempt away. It is asked as the wait begins, and at each Recheck.
type Checker interface{ Check() error }

// A Permit is an attempt's place in a Gate, to be given to Release once.
type Permit struct {
	// Load is the share of its timeout that the attempt took to be answered. Its
	// holder sets it; zero is unknown.
	Load float64
	// Remaining is how many more attempts the vendor said that it would take. Its holder sets it;
	// zero is unknown.
	Remaining int
	// Refund says that the attempt never reached the vendor. Its holder sets it.
	Refund  bool
	granted bool // by the store
	crowded bool // it started beside more than a few others
	round   int32
	spent   Spend // of a quota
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
	g.bucket.add(now, &g.config, 0) // the time so far counts at the old rate
	if g.config.Rate == 0 {
		g.bucket = bucket{}
	}
	g.config = *c
	if g.share != nil {
		g.share.nextAsk = time.Time{}
	} else if g.shared() {
		g.share = &share{owed: window{g.window.zero, slices.Clone(g.window.slots)}}
	}
	if !c.Pause && !g.paused.IsZero() {
		g.paused = time.Time{}
		g.ramp.end()
	}
	g.wakeHead()
}

// Acquire waits for r's turn under c. It fails with a Refusal, or with ctx's error.
func (g *Gate) Acquire(ctx context.Context, c *Config, r Request) (_ Permit, waited bool, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.configure(r.Now, c)
	if err := c.checkCost(r.Cost); err != nil {
		return Permit{}, false, err
	}
	before := g.queuedCost
	if r.Ahead {
		before = 0
	}
	if g.shared() {
		return g.acquireShared(ctx, r, before)
	}
	if r.Ahead || g.queue.Len() == 0 {
		permit, _, ok := g.admit(r.Now, r.Cost, false)
		if ok {
			return permit, false, nil
		}
	}
	if r.NoWait || g.queue.Len() >= g.config.Queue {
		return Permit{}, false, QueueFull
	}
	if err := g.hopeless(r.Now, &r, before); err != nil {
		return Permit{}, false, err
	}
	permit, err := g.wait(ctx, r)
	return permit, true, err
}

// admit takes a place if every limit allows, with no grant. If not, retryAt is when time alone
// could change that, or zero if only a Release can.
func (g *Gate) admit(now time.Time, cost float64, lastChance bool) (_ Permit, retryAt time.Time, ok bool) {
	if room, until := g.room(now, 1, lastChance); room == 0 {
		return Permit{}, until, false
	}
	if g.shared() {
		if until, free := g.ownPlaceFree(now); !free {
			return Permit{}, until, false
		}
	}
	instances := float64(g.instances())
	if at := g.rateAt(now, cost, instances); at.After(now) {
		return Permit{}, at, false
	}
	return g.enter(g.spend(now, cost, instances)), time.Time{}, true
}

// room returns how many attempts, up to most, could start but for the rate and the fleet. If
// that is fewer, retryAt is as for admit. An attempt at its last chance is not stopped by a
// limit that is only our guess.
func (g *Gate) room(now time.Time, most int, lastChance bool) (_ int, retryAt time.Time) {
	if g.paused.After(now) {
		return 0, g.paused
	}
	if g.config.CountsSlots() {
		limit := g.limit()
		if lastChance && g.config.Adaptive {
			limit = g.adaptive.proven(g.config.Concurrency)
		}
		most = min(most, max(limit-g.inFlight, 0))
	}
	g.ramp.expire(now, g.queue.Len())
	if !g.ramp.active() || lastChance {
		return most, time.Time{}
	}
	trial := g.ramp
	for n := range most {
		if until, full := trial.full(now); full {
			return n, until
		}
		trial.enter()
	}
	return most, time.Time{}
}

func (g *Gate) enter(spent Spend) Permit {
	g.inFlight++
	atOnce := min(g.inFlight+g.queue.Len(), g.limit()) // those that wait may start at once, and overtake it
	return Permit{round: g.ramp.enter(), spent: spent, crowded: atOnce > startLimit}
}

// hopeless returns why r cannot go in time, after others that cost before, or nil if it may.
func (g *Gate) hopeless(now time.Time, r *Request, before float64) error {
	if r.GiveUp.IsZero() {
		return nil
	}
	last := latest(r.GiveUp, now)
	if g.paused.After(last) {
		return TooSoon{NoTime, g.paused}
	}
	if at := g.rateAt(now, before+r.Cost, 1); at.After(last) {
		return TooSoon{g.config.noTime(at.Sub(now)), at}
	}
	return nil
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
	g.mu.Lock()
	defer g.mu.Unlock()
	if concurrency > 0 {
		g.adaptive.setStated(concurrency)
	}
	if until := time.Now().Add(pause); pause > 0 && g.config.Pause && until.After(g.paused) {
		g.paused = until
		g.ramp.begin(until)
	}
	g.wakeHead()
}

// Release gives back p's place, and learns from how its attempt went.
func (g *Gate) Release(p Permit, s Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s == Unsent || p.Refund {
		g.refund(p)
	}
	if s == Unsent {
		s = Silent
	}
	if g.config.Adaptive {
		if s == Served && p.Load > 0 {
			g.adaptive.observe(p.Load, p.crowded)
		}
		g.adaptive.learn(s, g.config.Concurrency, g.inFlight, g.queue.Len())
	}
	g.inFlight--
	g.ramp.leave(p, s)
	if g.shared() {
		g.consult(time.Now())
	}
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
	if g.paused.After(now) {
		s.PausedUntil = g.paused
	}
	return s
}
