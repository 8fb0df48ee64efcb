package policy

import (
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/redact"
)

// EventKind says what an [Event] reports.
type EventKind string

// The kinds of [Event], with the level at which each is logged.
const (
	Opened     EventKind = "opened"      // ERROR: a circuit opened
	HalfOpened EventKind = "half-opened" // INFO: its open period ended, and it awaits a probe
	Recovered  EventKind = "closed"      // INFO: it closed
	Refused    EventKind = "refused"     // WARN: the first refusal of an open period
	GaveUp     EventKind = "gave-up"     // ERROR: a call failed for good under Retry.ReportGiveUp
	Updated    EventKind = "updated"     // INFO: the policy changed; Cause lists how

	// A hold that lasts a second or less raises neither of these two.
	Holding   EventKind = "holding"    // WARN: the dependency looks down, and calls wait for it
	HoldEnded EventKind = "hold-ended" // INFO: the last of those calls has ended; Cause says why the hold did
	// BudgetSpent is raised at most once a minute.
	BudgetSpent EventKind = "budget-spent" // ERROR: circuits that have never had a success have used the retries that they share

	// A store's outage is raised by each guard that meets it, and logged by the first.
	StoreDown       EventKind = "store-down"       // WARN: the [Store] failed or was too slow; circuits are [Degraded]
	StoreUp         EventKind = "store-up"         // INFO: they are [Shared] again
	StoreUnreadable EventKind = "store-unreadable" // WARN: a stored value made no sense, and was discarded

	StoreMisconfigured EventKind = "store-misconfigured" // WARN: the store forbids pub/sub
)

// An Event is something that a guard logs and tells its listeners. No timer
// marks the end of an open period: the next call or [Guard.Stats] notices it.
type Event struct {
	Kind    EventKind
	Name    string // the policy's
	Circuit string // the key; empty for a guard's only circuit
	// Part names the route or credential that the event concerns. It is empty for a whole circuit.
	Part string
	Time time.Time
	// Until is the end of the open period, for Opened and Refused, if it has one. For
	// Holding it is when the hold runs out.
	Until time.Time
	// Cause says why, such as "status 503". It never quotes an error or a
	// response, which could hold secrets.
	Cause string
	// Err is the last error, for GaveUp. Its text is Cause; it unwraps to the original.
	Err error
	// For HoldEnded and Recovered, these are the totals of the [Outage], and how long it has lasted.
	Held, Saved, Lost, Refused int64
	Lasted                     time.Duration
	// Observed says that the guard is only observing: no call was held or refused.
	Observed bool
	// Attempts is how many were made, for GaveUp.
	Attempts int
}

func publicEvent(name string, e circuit.Event) Event {
	if e.Err != nil {
		e.Err = redact.Error(e.Cause, e.Err)
	}
	return Event{
		Kind: EventKind(e.Kind), Name: name, Circuit: e.Circuit, Part: e.Part, Time: e.Time, Until: e.Until,
		Cause: e.Cause, Err: e.Err, Observed: e.Observed, Attempts: e.Attempts,
		Held: e.Totals.Held, Saved: e.Totals.Saved, Lost: e.Totals.Lost, Refused: e.Totals.Refused, Lasted: e.Lasted,
	}
}
