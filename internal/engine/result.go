package engine

import (
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redact"
)

// A Fault says whose doing a result is.
type Fault uint8

// The faults. From Account on, each counts as a failure.
const (
	NoFault     Fault = iota // the vendor answered, whatever it thought of the request
	Ours                     // the caller's or the kit's, so no sign of the vendor's health
	Throttled                // the vendor said "too many"
	Account                  // it refuses the credential that was used
	Vendor                   // it failed at this request, and may not at others
	Unavailable              // it is not serving such requests for now
	Unreachable              // there was no connection to it
)

// Failed reports whether f counts against the circuit.
func (f Fault) Failed() bool { return f >= Account }

// Outcome returns f as the breaker counts it.
func (f Fault) Outcome() breaker.Outcome {
	switch {
	case f == NoFault:
		return breaker.Success
	case f.Failed():
		return breaker.Failure
	default:
		return breaker.Neither
	}
}

// A Result is how a call or an attempt ended.
type Result struct {
	Err         error
	Status      int // the HTTP status, if there was one
	Fault       Fault
	Timeout     bool   // it failed by running out of time
	Confirmed   bool   // the vendor did the work, which is more than being up
	Rejected    bool   // it turned the request down, whatever the status says
	Unread      bool   // a success for the breaker, though the counters ignore it
	refusedLate bool   // its circuit opened while it waited for its first attempt
	cause       string // set if it is not Err or Status that counts against the vendor
}

// Abandoned is the result of work that panicked.
var Abandoned = Result{Fault: Ours, Err: redact.Plain("panic")}

// Succeeded reports whether r counts as a success.
func (r *Result) Succeeded() bool { return r.Fault == NoFault }

func (r *Result) errorInside() bool { return r.Status/100 == 2 && (r.Fault != NoFault || r.Rejected) }

// unseenCause returns the Cause, or "" if the status says all.
func (r *Result) unseenCause() string {
	if r.Err == nil && r.cause == "" && !r.errorInside() {
		return ""
	}
	return r.Cause()
}

// Cause describes r in words that hold no secret.
func (r *Result) Cause() string {
	switch {
	case r.cause != "":
		return r.cause
	case r.Err != nil:
		return redact.Cause(r.Err)
	case r.errorInside():
		return "error inside a successful response"
	default:
		return "status " + strconv.Itoa(r.Status)
	}
}

// A Verdict is the result of one attempt, and what may follow it.
type Verdict struct {
	Result
	Transient  bool // another attempt could end differently
	Repeatable bool // another attempt would be safe, and can be made
	BodyGone   bool // it would be safe, but the request body cannot be had again
	NoEffect   bool // the attempt cannot have changed anything
	Busy       bool // the vendor is still working on an earlier attempt, so waiting will help
	AllRoutes  bool // a throttle concerns every route of the credential
	Redirect   bool // it leads to another request, so it does not yet show the vendor to be well
	Free       bool // the kit itself stopped it, so its retry needs no budget
	Unstarted  bool // it came to nothing, and the Work still has the product of the one before
	HasWait    bool

	After time.Duration // the least wait that the vendor asked for
	Wait  time.Duration // replaces the backoff if HasWait

	// What the vendor said of its limits. Zero says nothing.
	Concurrency int
	Pause       time.Duration
}
