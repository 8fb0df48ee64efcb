package fleet

import (
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
)

// A Guard is what a Syncer needs from the owner of its circuits.
type Guard interface {
	// Name is the same in every process that shares the circuits.
	Name() string
	// Rule returns the breaker's rule at now. A circuit may have another.
	Rule(now time.Time) *breaker.Rule
	// Observing reports whether the guard must keep its state to itself.
	Observing() bool
	// Calls returns how many calls have ever begun, and how many have not ended.
	Calls() (begun, underWay int64)
	// UnderWay returns how many calls have not ended on the circuit for key.
	UnderWay(key string) int64
	// Waiting reports whether any of those calls is waiting out an outage.
	Waiting(key string) bool
	// Prepare makes the circuits that change names, and has later ones start with
	// its guard-wide setting, if it has one. The Syncer then applies it.
	Prepare(change ManualChange)
	// Report passes on an event without blocking.
	Report(Event)
}

// Sharing says whose outcomes a circuit goes by. policy.Sharing describes the values.
type Sharing string

// The kinds of Sharing.
const (
	Local    Sharing = "local"
	Shared   Sharing = "shared"
	Degraded Sharing = "degraded"
)

// EventKind says what an Event reports. policy.EventKind describes the values.
type EventKind string

// The kinds of Event.
const (
	StoreDown          EventKind = "store-down"
	StoreUp            EventKind = "store-up"
	StoreUnreadable    EventKind = "store-unreadable"
	StoreMisconfigured EventKind = "store-misconfigured"
)

// An Event is news of the store.
type Event struct {
	Kind    EventKind
	Circuit string
	Cause   string
	Logged  bool // by another guard already
}
