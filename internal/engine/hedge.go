package engine

import (
	"context"
	"time"
)

const (
	// callsPerHedge keeps hedges to a tenth of calls.
	callsPerHedge = 10
	// maxHedgeCredit bounds the burst of hedges that a quiet spell can save up.
	maxHedgeCredit = 100 * callsPerHedge
)

// EarnHedge counts a call that could be hedged.
func (c *Call) EarnHedge() {
	if credit := &c.circuit.hedgeCredit; credit.Load() < maxHedgeCredit {
		credit.Add(1)
	}
}

// Hedge returns the context for an attempt that races the one under ctx, or nil
// if the vendor should not be sent one.
func (c *Call) Hedge(ctx context.Context) context.Context {
	circuit := c.circuit
	if !c.hasTimeAfter(0) || circuit.scouting.inOutage() || !circuit.gate.HasRoom(time.Now()) || circuit.refusing() != nil {
		return nil
	}
	if circuit.hedgeCredit.Add(-callsPerHedge) < 0 {
		circuit.hedgeCredit.Add(callsPerHedge)
		return nil
	}
	circuit.count(Hedges)
	a, _ := AttemptIn(ctx)
	a.Resend, a.Wait, a.Hedge = a.Resend+1, c.Settings.Retry.HedgeAfter, true
	return context.WithValue(ctx, attemptKey{}, a)
}
