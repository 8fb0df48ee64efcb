package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redact"
)

// ErrBackendClosed says that a Backend's owner has shut it down.
const ErrBackendClosed = redact.Plain("the client is closed")

// A Backend keeps a fleet's state. It counts, and changes state atomically by
// its own clock; whether a count opens a circuit is for the Syncer to say.
//
// Its clock shows only as stamps. Those are compared with each other, never with
// this process's clock.
type Backend interface {
	// Exchange applies a request, once at most, and returns the state after it.
	// It may outlast ctx.
	Exchange(ctx context.Context, req *Request) (*Reply, error)
	// Listen passes on notices until ctx ends. It may miss some.
	Listen(ctx context.Context, notify func(Notice))
}

// A Notice says that something changed. The zero Notice says that anything may have.
type Notice struct {
	Name       string // the guard's
	Sender     string
	Circuit    string
	HasCircuit bool
}

// A Request is all that one guard has to tell and ask at one moment.
type Request struct {
	Name     string
	Instance string
	Sender   string // one guard of the Instance
	Serial   int64  // rises with each of the Sender's requests
	// Test asks for a write although there is nothing to store: a backend can
	// answer reads and still be of no use.
	Test bool
	Rule *breaker.Rule
	// Cursor and ManualStamp are those last read, or Unknown.
	Cursor, ManualStamp int64
	// Restore, if set, has settings that the backend may have lost. It takes those
	// that are later than its own.
	Restore *ManualLog
	Change  ManualChange // the circuits that it covers start again
	Entries []Entry
}

// Writes reports whether r does more than read.
func (r *Request) Writes() bool {
	return r.Test || r.Restore != nil || !r.Change.Empty() || slices.ContainsFunc(r.Entries, func(e Entry) bool {
		return e.Outcomes != Outcomes{} || e.Proven || e.Recovered || e.OpenFor > 0 || len(e.Verdicts)+len(e.Claims) > 0
	})
}

// Unknown stands for a stamp that has not been read.
const Unknown = -1

// An Entry is the part of a Request about one circuit.
type Entry struct {
	Key string
	// Epoch is that of the last View. If the circuit has closed since, Outcomes
	// (except under the alert rule) and OpenFor are ignored.
	Epoch    int64
	Outcomes Outcomes
	// SuccessAge is how long ago the last success of the Outcomes was.
	SuccessAge time.Duration
	// Proven says that a call succeeded, ProofAge ago, without a lease. That closes the
	// circuit if it was after the open period ended, or under the alert rule after it began.
	Proven   bool
	ProofAge time.Duration
	// Recovered withdraws the Instance's failures, if no other has any.
	Recovered bool
	OpenFor   time.Duration // if positive, opens the circuit
	Cause     string        // of that opening
	Verdicts  []ProbeVerdict
	Claims    []string // the names of the probe leases wanted
}

// Outcomes sums up a series of calls.
type Outcomes struct {
	Successes, Failures int
	Run                 int // failures after the last success
}

// A ProbeVerdict is the outcome of a leased probe.
type ProbeVerdict struct {
	Lease   breaker.Lease
	Outcome breaker.Outcome
	Cause   string
}

// A Reply answers a Request.
type Reply struct {
	Cursor     int64
	Changed    []string   // circuits, since the request's Cursor
	AllChanged bool       // or may have: the list is incomplete
	Manual     *ManualLog // nil if its stamp is the request's
	Unreadable []Unreadable
	Views      []View // one for each Entry
}

// Unreadable names a value that the backend found damaged, and discarded.
type Unreadable struct{ Circuit, What string }

// A View is the fleet's state of one circuit.
type View struct {
	Epoch     int64         // the stamp of its latest closing; zero if none is on record
	Period    int64         // the stamp of its latest opening; zero while closed
	Length    time.Duration // of that open period
	Remaining time.Duration // of that period; negative once it is over
	Cause     string        // of that period
	Busy      time.Duration // no lease is to be had for this long, barring a change
	Granted   int           // how many of the Entry's Claims, from the first
	Tally     breaker.FleetTally
}
