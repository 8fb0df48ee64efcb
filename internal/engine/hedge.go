package engine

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

// Hedge reports whether a may race first, and if so lets it go. A hedge never waits.
func (c *Call) Hedge(a, first *Attempt) bool {
	circuit := c.circuit
	if !c.hasTimeAfter(0) || c.Check() != nil || c.outlook() != (outlook{}) {
		return false
	}
	a.Resend, a.extras().wait, a.hedge = first.Resend+1, c.Settings.Retry.HedgeAfter, true
	if circuit.hedgeCredit.Add(-callsPerHedge) < 0 || c.awaitTurn(c, &turn{attempt: a, hedge: true}) != nil {
		circuit.hedgeCredit.Add(callsPerHedge)
		return false
	}
	circuit.count(Hedges)
	return true
}
