package engine

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// heldEarnings is what a good attempt pays back under Retry.Hold, where a call goes on
	// trying. It sees calls through a vendor at which three attempts in four fail.
	heldEarnings = 3
	// Calls to thousands of dead hosts must not each get a full budget. So circuits that have
	// never had a success also share one, this many times as large. Each call earns it half a retry.
	sharedBudgets = 10
)

// budget limits retries to what has been earned. It counts what is spent, so it starts
// full and survives a change of limit.
type budget struct{ spent atomic.Int64 }

// take spends n. A negative limit is no limit.
func (b *budget) take(n, limit int) bool {
	for limit >= 0 {
		spent := b.spent.Load()
		if spent+int64(n) > int64(limit) {
			return false
		}
		if b.spent.CompareAndSwap(spent, spent+int64(n)) {
			break
		}
	}
	return true
}

func (b *budget) earn(n int) {
	for {
		spent := b.spent.Load()
		if spent == 0 || b.spent.CompareAndSwap(spent, max(spent-int64(n), 0)) {
			return
		}
	}
}

func (b *budget) refill() { b.spent.Store(0) }

// earn pays the budgets for an attempt that has ended.
func (c *Call) earn(a *Attempt, v *Verdict) {
	if v.Succeeded() {
		c.circuit.budget.earn(c.Settings.Retry.earnings())
	} else if a.Resend == 0 {
		c.guard.budget.earn(1)
	}
}

// earnings returns what a good attempt pays back.
func (r *Retry) earnings() int {
	if r.Hold > 0 {
		return heldEarnings
	}
	return 1
}

// pay takes a retry from the budgets. A retry that cannot flood the vendor is free: one that
// went through a hold, and one that follows a 429 or Retry.Waits, unless the outage is a long one.
func (c *Call) pay(a *Attempt, last *Verdict, held bool) bool {
	circuit, retry := c.circuit, &c.Settings.Retry
	paced := (last.Free || last.Fault == Throttled || len(retry.Waits) > 0) && !c.outlook().outlasted
	if !held && !paced {
		if !circuit.budget.take(1, retry.Budget) {
			circuit.count(RetriesDenied)
			return false
		}
		a.extras().paid = true
	}
	if !paced && !c.VendorKnown() && !c.guard.budget.take(2, 2*sharedBudgets*min(retry.Budget, math.MaxInt32/100)) {
		circuit.count(RetriesDenied)
		c.guard.warnOfBudget(last.Cause())
		return false
	}
	return true
}

// refund gives back what was paid for a retry that was not sent.
func (c *Call) refund(a *Attempt) {
	if e := a.extras(); e.paid {
		e.paid = false
		c.circuit.budget.earn(1)
	}
}

// warnOfBudget raises BudgetSpent, at most once a minute.
func (g *Guard) warnOfBudget(cause string) {
	now := time.Now()
	if last := g.budgetWarned.Load(); now.UnixNano()-last >= int64(time.Minute) && g.budgetWarned.CompareAndSwap(last, now.UnixNano()) {
		g.owner.Publish(Event{Kind: BudgetSpent, Time: now, Cause: cause})()
	}
}
