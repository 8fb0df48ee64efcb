package circuit

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

const (
	// A retry costs one token. One that succeeds earns three, and any other success a tenth. So
	// random faults get many attempts, and a dead shard few.
	token         = 10
	retryEarnings = 3 * token
	otherEarnings = token / 10

	// Calls to thousands of dead hosts must not each get a full budget. So circuits that have
	// never had a success also share one, this many times as large. Each call earns it half a retry.
	sharedBudgets = 10
)

// A budget limits retries to what has been earned. It counts what is spent, so it starts
// full and survives a change of size.
type budget struct{ spent atomic.Int64 }

// take spends a token. A negative size is no limit.
func (b *budget) take(size int) bool {
	for size >= 0 {
		spent := b.spent.Load()
		if (spent+token-1)/token >= int64(size) {
			return false
		}
		taken := b.spent.CompareAndSwap(spent, spent+token)
		if taken {
			break
		}
	}
	return true
}

func (b *budget) earn(n int64) {
	for done := false; !done; {
		spent := b.spent.Load()
		done = spent == 0 || b.spent.CompareAndSwap(spent, max(spent-n, 0))
	}
}

// Earn pays the budgets for an attempt that has ended.
func (c *Circuit) Earn(r *call.Result, isRetry bool) {
	switch {
	case r.Redirect || r.Unsent:
	case r.Succeeded() && isRetry:
		c.budget.earn(retryEarnings)
	case r.Succeeded():
		c.budget.earn(otherEarnings)
	case !isRetry:
		c.guard.budget.earn(token / 2)
	}
}

// Pay takes a retry after r from the budgets, and reports whether they allow it. One that a hold
// will pace costs the circuit nothing, and in a crowd it is unlikely to be sent before the vendor is back.
func (c *Circuit) Pay(size int, held bool, r *call.Result) bool {
	const crowd = 8
	paid := held || c.budget.take(size)
	if !paid {
		c.Count(RetriesDenied)
		return false
	}
	paid = c.VendorKnown() || (held && c.Outages.Waiting() >= crowd) || c.guard.budget.take(sharedBudgets*min(size, math.MaxInt32/100))
	if !paid {
		c.Count(RetriesDenied)
		c.guard.warnOfBudget(r.Cause())
	}
	if !paid && !held {
		c.Refund()
	}
	return paid
}

// Refund gives back what the circuit paid for a retry that was not sent.
func (c *Circuit) Refund() { c.budget.earn(token) }

// warnOfBudget raises BudgetSpent, at most once a minute.
func (g *Guard) warnOfBudget(cause string) {
	now, last := time.Now(), g.budgetWarned.Load()
	due := now.UnixNano()-last >= int64(time.Minute) && g.budgetWarned.CompareAndSwap(last, now.UnixNano())
	if due {
		g.owner.Publish(Event{Kind: BudgetSpent, Time: now, Cause: cause})()
	}
}

const (
	// callsPerHedge keeps hedges to a tenth of calls.
	callsPerHedge = 10
	// maxHedgeCredit bounds the burst of hedges that a quiet spell can save up.
	maxHedgeCredit = 100 * callsPerHedge
)

// EarnHedge counts a call that could be hedged.
func (c *Circuit) EarnHedge() {
	if c.hedgeCredit.Load() < maxHedgeCredit {
		c.hedgeCredit.Add(1)
	}
}

// TakeHedge reports whether calls have earned a hedge, and if so spends it.
func (c *Circuit) TakeHedge() bool {
	left := c.hedgeCredit.Add(-callsPerHedge)
	if left < 0 {
		c.RefundHedge()
	}
	return left >= 0
}

// RefundHedge gives back a hedge that was not sent.
func (c *Circuit) RefundHedge() { c.hedgeCredit.Add(callsPerHedge) }
