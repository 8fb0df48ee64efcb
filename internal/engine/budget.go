package engine

import "sync/atomic"

// budget limits a circuit's retries to what its good attempts have earned. It
// counts what is spent, so it starts full and survives a change of cap.
type budget struct{ spent atomic.Int64 }

// take spends one retry. A negative limit is no limit.
func (b *budget) take(limit int) bool {
	for limit >= 0 {
		spent := b.spent.Load()
		if spent >= int64(limit) {
			return false
		}
		if b.spent.CompareAndSwap(spent, spent+1) {
			break
		}
	}
	return true
}

func (b *budget) earn() {
	for {
		spent := b.spent.Load()
		if spent == 0 || b.spent.CompareAndSwap(spent, spent-1) {
			return
		}
	}
}

func (b *budget) refill() { b.spent.Store(0) }

// pay takes a retry from the budget, unless the vendor or the policy, and not the
// kit, sets its pace.
func (c *Call) pay(a *Attempt, last *Verdict) bool {
	if last.Fault == Throttled || len(c.Settings.Retry.Waits) > 0 {
		return true
	}
	if a.paid = c.circuit.budget.take(c.Settings.Retry.Budget); !a.paid {
		c.circuit.count(RetriesDenied)
	}
	return a.paid
}

// refund gives back what was paid for a retry that was not sent.
func (c *Call) refund(a *Attempt) {
	if a.paid {
		a.paid = false
		c.circuit.budget.earn()
	}
}
