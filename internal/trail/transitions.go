package trail

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
)

// A circuit keeps maxTransitions, and always the latestTransitions.
const maxTransitions, latestTransitions = 10, 4

// A Transition is one change of a circuit's state.
type Transition struct {
	Time     time.Time
	From, To breaker.State
	Cause    string
	Part     string // empty for the whole circuit
	Observed bool
}

// Changed adds t. periodEnd is the end of the open period that went before, if that is known.
func (h *History) Changed(t Transition, periodEnd time.Time) {
	// An idle circuit notices late that its period has ended.
	if (t.To == breaker.HalfOpen || t.Cause == breaker.PeriodEnded) && !periodEnd.IsZero() && periodEnd.Before(t.Time) {
		t.Time = periodEnd
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.To == breaker.Closed {
		h.atClosing = h.outcomesSoFar()
		h.lastFault.Store(uint32(call.NoFault))
	}
	if len(h.transitions) == maxTransitions {
		i := leastTelling(h.transitions)
		h.transitions = slices.Delete(h.transitions, i, i+1)
	}
	at := len(h.transitions)
	for at > 0 && h.transitions[at-1].Part != t.Part && h.transitions[at-1].Time.After(t.Time) {
		at--
	}
	h.transitions = slices.Insert(h.transitions, at, t)
}

// leastTelling returns which of a full list to drop, so that an outage keeps its start:
// the oldest probe, or else the oldest of an outage that is over.
func leastTelling(list []Transition) int {
	older := list[:len(list)-latestTransitions]
	if i := slices.IndexFunc(older, func(t Transition) bool { return t.From != breaker.Closed && t.To != breaker.Closed }); i >= 0 {
		return i
	}
	for i, t := range older {
		if slices.ContainsFunc(list[i:], func(later Transition) bool { return later.Part == t.Part && later.To == breaker.Closed }) {
			return i
		}
	}
	return 0
}
