package fleet

import (
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// A Renewal asks for the next part of a shared limit.
type Renewal struct {
	Name, Key string
	Sender    string
	Serial    int64
	gate.Quota
	// New replaces Old, which is zero if the sender has none on record.
	Old, New   Lease
	Waiting    int     // attempts that have no ticket
	Pace       float64 // attempts a second, lately
	PacedUntil int64   // from the last Grant
}

// A Lease is what one instance wants and holds of a shared limit. It lasts a few seconds.
type Lease struct {
	Expires      int64   // a stamp, which the backend sets
	Demand       float64 // attempts a second
	Wanted, Held int     // places
}

// A Grant answers a Renewal.
type Grant struct {
	Now     int64
	Expires int64 // of the new lease
	Held    int   // by that lease
	Places  int   // how many attempts may run at once

	Tickets []Tickets
	Slack   time.Duration // how long a ticket may be kept, for a burst
	// PacedUntil is the stamp up to which tickets have been given at the sender's share of the
	// rate. It is zero if the sender should ask for each as it needs it.
	PacedUntil int64

	// These are sums over the fleet's leases, with the new one.
	Members int
	Demand  float64
	Wanted  int

	Unreadable bool // the backend found its record damaged, and discarded it
}

// Tickets let so many attempts start at a stamp.
type Tickets struct {
	At    int64
	Count int
}
