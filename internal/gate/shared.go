package gate

import (
	"cmp"
	"time"
)

// allowanceWait is how long an attempt waits for its Allowance where no queue is allowed.
const allowanceWait = 100 * time.Millisecond

// An Allowance is a Gate's part of limits that others share. The Gate calls it under its
// lock, so it must not block. It calls Wake when it has more to give.
type Allowance interface {
	// Take lets one attempt start, if it can. If not, retryAt is when time alone could
	// change that, or zero.
	Take(now time.Time, need Need) (retryAt time.Time, ok bool)
	// Done says that such an attempt has ended.
	Done(now time.Time)
}

// A Quota is the limits of all who share them. Zero is no limit.
type Quota struct {
	Rate        float64
	Burst       int
	Concurrency int
}

// A Need is what a Gate asks of its Allowance.
type Need struct {
	Quota
	Most       int  // how many attempts the Gate itself would run at once
	Queued     int  // attempts that want to start, with this one
	LastChance bool // this one cannot wait any longer
}

// Share has g take its rate and its places from a, whenever its Config is Shared. It must
// come before any other use of g.
func (g *Gate) Share(a Allowance) { g.allowance = a }

// Wake has the attempt at the head of the queue try again.
func (g *Gate) Wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeHead()
}

func (g *Gate) shared() bool {
	return g.allowance != nil && g.config.Shared && (g.config.Rate > 0 || g.config.CountsSlots())
}

// need describes an attempt that the Gate's own limit of most would let go.
func (g *Gate) need(most int, lastChance bool) Need {
	quota := Quota{Rate: g.config.Rate, Burst: g.config.Burst, Concurrency: g.config.Concurrency}
	if g.config.Adaptive { // a limit that the vendor states is the account's
		quota.Concurrency = min(cmp.Or(g.adaptive.stated, quota.Concurrency), quota.Concurrency)
	}
	return Need{Quota: quota, Most: most, Queued: max(g.queue.Len(), 1), LastChance: lastChance}
}

// Queued returns how many attempts are waiting.
func (g *Gate) Queued() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.queue.Len()
}
