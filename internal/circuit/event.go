package circuit

import (
	"time"

	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/trail"
)

// EventKind says what an Event reports.
type EventKind string

// The kinds of Event, which policy.EventKind describes.
const (
	Opened     EventKind = "opened"
	HalfOpened EventKind = "half-opened"
	Closed     EventKind = "closed"
	Refused    EventKind = "refused"
	GaveUp     EventKind = "gave-up"
	Updated    EventKind = "updated"

	Holding     EventKind = "holding"
	HoldEnded   EventKind = "hold-ended"
	BudgetSpent EventKind = "budget-spent"

	StoreDown       = EventKind(fleet.StoreDown)
	StoreUp         = EventKind(fleet.StoreUp)
	StoreUnreadable = EventKind(fleet.StoreUnreadable)

	StoreMisconfigured = EventKind(fleet.StoreMisconfigured)
)

// An Event is the inner form of a policy.Event.
type Event struct {
	Kind     EventKind
	Circuit  string
	Part     string
	Time     time.Time
	Until    time.Time
	Cause    string
	Err      error
	Totals   trail.Totals
	Lasted   time.Duration
	Attempts int
	Message  string // replaces the usual log message
	Observed bool
	Logged   bool // by another guard already
	Old      bool // the fleet had opened the circuit before this guard was made
}
