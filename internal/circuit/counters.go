package circuit

import "sync/atomic"

// A Counter names one of a guard's counts.
type Counter uint8

// The counters. To add one, give it a row in Counters and a field at the same place in policy.Counters.
const (
	Fires Counter = iota
	Successes
	Failures
	Ignored
	Rejects
	Timeouts
	Retries
	RetriesDenied
	RetriesHeld
	Hedges
	Limited
	Fallbacks
	Held
	Slow
	Saved
	Lost
	RejectsSucceeded
	counterCount
)

// A CounterInfo says how a Counter is shown.
type CounterInfo struct {
	Label string // on the dashboard
	// Outcome is set for the counters that make up the metric holdfast.calls.
	Outcome string
	// The metric of any other, if it has one.
	Metric, Unit, About string
}

// Counters is the one table from which the stats, the metrics and the dashboard are made.
var Counters = [counterCount]CounterInfo{
	Fires:     {Label: "Calls"},
	Successes: {Label: "Succeeded", Outcome: "success"},
	Failures:  {Label: "Failed", Outcome: "failure"},
	Ignored:   {Label: "Ignored", Outcome: "ignored"},
	Rejects:   {Label: "Refused", Outcome: "rejected"},

	Timeouts:      {"Timed out", "", "holdfast.timeouts", "{call}", "Failed calls that ran out of time."},
	Retries:       {"Retries", "", "holdfast.retries", "{attempt}", "Attempts after a call's first."},
	RetriesDenied: {"Retries denied", "", "holdfast.retries_denied", "{attempt}", "Retries not made because the budget was empty."},
	RetriesHeld:   {"Retries held", "", "holdfast.retries_held", "{attempt}", "Retries that waited for a vendor that was down."},
	Hedges:        {"Hedges", "", "holdfast.hedges", "{attempt}", "Attempts that raced a slow one."},
	Limited:       {"Refused by limits", "", "holdfast.limit.refusals", "{attempt}", "Attempts that the limits refused."},
	Fallbacks:     {"Fallbacks", "", "holdfast.fallbacks", "{call}", "Calls that a fallback answered."},
	Held:          {"Held", "", "holdfast.held", "{call}", "Calls that waited for a vendor that was down."},
	Slow:          {"Too slow", "", "holdfast.slow", "{call}", "Successes that the breaker counted as failures for being slow."},
	Saved:         {"Saved", "", "holdfast.saved", "{call}", "Calls that succeeded after a retry or a hold."},
	Lost:          {"Lost", "", "holdfast.lost", "{call}", "Calls that the vendor failed or throttled to the end, or that were held in vain."},

	RejectsSucceeded: {"Refused, but in fact succeeded", "", "holdfast.rejects_succeeded", "{call}", "Calls that succeeded, and would have been refused had the guard not been observing."},
}

// Counts holds a value for each Counter.
type Counts [counterCount]int64

// UnderWay returns how many calls have begun and not ended.
func (n *Counts) UnderWay() int64 {
	return n[Fires] - n[Successes] - n[Failures] - n[Ignored] - n[Rejects]
}

type counters [counterCount]atomic.Int64

// load reads backwards. Each counter rises after those listed before it, so a
// reader never sees more outcomes than calls, or more timeouts than failures.
func (c *counters) load() (counts Counts) {
	for i := len(c) - 1; i >= 0; i-- {
		counts[i] = c[i].Load()
	}
	return counts
}

// Count adds one to a counter.
func (c *Circuit) Count(which Counter) {
	c.counters[which].Add(1)
	c.guard.totals[which].Add(1)
}
