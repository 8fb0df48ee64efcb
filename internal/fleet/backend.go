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

// A Backend keeps a fleet's state. It counts outcomes, applies the rule to them, and
// changes state atomically by its own clock. A stamp is a time on that clock, in
// microseconds, and is never compared with this process's clock.
type Backend interface {
	// Exchange applies a request, once at most, and returns the state after it.
	// It may outlast ctx.
	Exchange(ctx context.Context, req *Request) (*Reply, error)
	// Take answers a question about a shared limit, and acts on it once at most. It may outlast ctx.
	Take(ctx context.Context, req *LimitRequest) (*LimitReply, error)
	// Listen passes on notices until ctx ends or the backend is closed. It may miss some.
	Listen(ctx context.Context, notify func(Notice))
}

// A Notice says that something changed. The zero Notice says that anything may have.
type Notice struct {
	Name       string // the guard's
	Sender     string
	Circuit    string
	HasCircuit bool
	// Lost says instead that no notices will come until the next zero Notice.
	Lost          bool
	Misconfigured string // why they were lost, if an operator must act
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
	// RecountFor is how long instances get to answer a recount that this request starts.
	RecountFor time.Duration
	// Cursor and ManualStamp are those last read, or Unknown.
	Cursor, ManualStamp int64
	Forced              bool // the log that ManualStamp belongs to forces some circuit
	// Restore, if set, has settings that the backend may have lost. It takes those
	// that are later than its own.
	Restore *ManualLog
	// Settings are new, and oldest first. The backend takes those that were made after
	// its own, and starts the circuits that they cover again.
	Settings []Setting
	// ArriveBy is the stamp after which a request with Settings is answered with Resend.
	ArriveBy int64
	Entries  []Entry
}

// Writes reports whether r is of no use unless the backend can write.
func (r *Request) Writes() bool {
	return r.Test || r.Restore != nil || len(r.Settings) > 0 || slices.ContainsFunc(r.Entries, func(e Entry) bool {
		return e.Outcomes != Outcomes{} || e.Proven || e.Recovered || e.Judge || len(e.Verdicts)+len(e.Claims) > 0
	})
}

// Unknown stands for a stamp that has not been read.
const Unknown = -1

// An Entry is the part of a Request about one circuit.
type Entry struct {
	Key string
	// Epoch is that of the last View. If the circuit has closed since, Outcomes are
	// ignored, except under the alert rule.
	Epoch    int64
	Outcomes Outcomes
	// SuccessAge is how long ago the last success of the Outcomes was.
	SuccessAge time.Duration
	Cause      string // of their last failure
	// Hold and FailingFor are from the breaker.Result of that failure.
	Hold, FailingFor time.Duration
	// Proven says that a call succeeded, ProofAge ago, without a lease. That closes the
	// circuit if it was after the open period ended, or under the alert rule after it began.
	Proven   bool
	ProofAge time.Duration
	// Recovered withdraws the Instance's failures, if no other has any.
	Recovered bool

	UnderWay int64         // calls that have not ended, in case there is a recount
	Answered RecountAnswer // the last one, which UnderWay replaces
	Judge    bool          // the time for that recount is up

	// LastFailure is NoFailure, CallFailed, or the Period that followed the sender's
	// failed probe. A failed probe does not hold back senders with a lower one.
	LastFailure int64
	Verdicts    []ProbeVerdict
	Claims      []string // the names of the probe leases wanted
}

// The lowest values of Entry.LastFailure. A success sets it back to NoFailure.
const (
	NoFailure  = 0
	CallFailed = 1
)

// A RecountAnswer is how many calls a sender said that it had under way.
type RecountAnswer struct{ Recount, UnderWay int64 }

// Outcomes sums up a series of calls.
type Outcomes struct {
	Successes, Failures int
	Run                 int // failures after the last success
	// These are what the breaker.Result.Kind of the successes have in common, and that of the last failure.
	SuccessKind, FailureKind [12]uint16
}

// A ProbeVerdict is the outcome of a leased probe.
type ProbeVerdict struct {
	Lease   breaker.Lease
	Outcome breaker.Outcome
	Cause   string
}

// A Reply answers a Request.
type Reply struct {
	Now int64 // the backend's stamp for this moment
	// Resend says that the request came after its ArriveBy. Nothing was done, and only Now is set.
	Resend bool
	// WriteError says why nothing could be written. The rest is what was read.
	WriteError    error
	Misconfigured string // what an operator must put right, although the request worked
	Cursor        int64
	Changed       []string   // since the request's Cursor
	AllChanged    bool       // or may have: the list is incomplete
	Manual        *ManualLog // nil if its stamp is the request's, and that had no Restore or Settings
	Unreadable    []Unreadable
	Views         []View // one for each Entry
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
	Own       bool          // the sender began it
	Busy      time.Duration // no lease is to be had for this long, barring a change
	Granted   int           // how many of the Entry's Claims, from the first

	// The rest is for a closed circuit.
	InRun     bool          // the last outcome stored was a failure
	Recount   int64         // the stamp of a recount that wants answers; zero if there is none
	VerdictIn time.Duration // until that recount is judged; zero once it has been
}
