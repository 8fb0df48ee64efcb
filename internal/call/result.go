// Package call is the words that the other packages share: how a call ended, whose fault that
// was, its settings and its errors. It holds no state.
package call

import (
	"strconv"
	"time"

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

// A Result is how an attempt ended, or a call. It is made once, at the bottom, and travels up
// through the stages.
type Result struct {
	Answer Answer // nil if there is nothing for the caller but Err
	Err    error
	Status int    // the HTTP status; zero if there was none
	Reason string // set if it is not Err or Status that counts against the vendor

	Took  time.Duration // the vendor's time, up to its answer
	After time.Duration // the least wait that the vendor asked for
	Wait  time.Duration // replaces the backoff if HasWait

	// What the vendor said of its limits. Zero says nothing.
	Concurrency, Remaining int
	Pause                  time.Duration

	Stop      Stop // why there was no further attempt; zero if none was wanted
	Fault     Fault
	Timeout   bool // it failed by running out of time
	Confirmed bool // the vendor did the work, which is more than being up
	Rejected  bool // it turned the request down, whatever the status says
	Unread    bool // the caller let the body time out: a success for the breaker alone
	Stream    bool // the body may go on without end
	Redirect  bool // it leads to another request, so it does not yet show the vendor to be well
	FellBack  bool // a fallback gave the answer

	Transient bool // another attempt could end differently
	Outage    bool // the failure may be that of other calls too, and waiting could mend it
	InBody    bool // it is such a failure, and came after good headers
	Harmless  bool // the answer shows that a repeat does no harm
	NoEffect  bool // nothing can have been changed
	Unsent    bool // the kit did not let the attempt start
	Busy      bool // the vendor is still working on an earlier attempt
	FreeRetry bool // the attempt was no load on the vendor, so a retry needs no budget
	AllRoutes bool // a throttle concerns every route of the credential
	HasWait   bool
}

// An Answer is what the work gives its caller. For HTTP it lasts until its body ends.
type Answer interface {
	// OnEnd has f called once with the final result, which it must not change: now, if the answer has ended.
	OnEnd(f func(*Result))
	// Whole reports whether all of it is in memory, so that it holds no connection.
	Whole() bool
	// Discard ends an answer that no caller will get.
	Discard()
}

// Abandoned is the result of work that panicked.
var Abandoned = Result{Fault: Ours, Err: redact.Plain("panic")}

// Refused returns the result of an attempt that err kept from starting.
func Refused(err error, why Stop) Result {
	return Result{Err: err, Stop: why, Fault: Ours, NoEffect: true, Unsent: true}
}

// Succeeded reports whether r counts as a success.
func (r *Result) Succeeded() bool { return r.Fault == NoFault }

// Good reports whether nothing at all was found wrong.
func (r *Result) Good() bool { return r.Fault == NoFault && !r.Rejected && !r.Transient }

// OnEnd has f called once with the final result, which is r itself if it has no Answer.
func (r *Result) OnEnd(f func(*Result)) {
	if r.Answer == nil {
		f(new(*r)) // a copy, so that r can stay on the stack
		return
	}
	r.Answer.OnEnd(f)
}

// Discard ends r's Answer, if it has one.
func (r *Result) Discard() {
	if r.Answer != nil {
		r.Answer.Discard()
	}
}

// Cause describes r in words that hold no secret.
func (r *Result) Cause() string {
	if detail := r.Detail(); detail != "" {
		return detail
	}
	return "status " + strconv.Itoa(r.Status)
}

// Detail is Cause, but empty if the status says all.
func (r *Result) Detail() string {
	switch {
	case r.Reason != "":
		return r.Reason
	case r.Err != nil:
		return redact.Cause(r.Err)
	case r.Status/100 == 2 && (r.Fault != NoFault || r.Rejected):
		return "error inside a successful response"
	default:
		return ""
	}
}

// A Stop is the reason why a call made no further attempt.
type Stop uint8

// The reasons to stop.
const (
	NoStop Stop = iota
	NotTransient
	NotRepeatable
	BodyGone
	CameToNothing
	NoAttempts
	IsProbe
	WaitTooLong
	NoTime
	CircuitOpen
	NoBudget
	Limits
	BadCost
	StillDown
	FellBack
	Interrupted
	ShuttingDown
)

func (s Stop) String() string {
	return [...]string{
		NotTransient:  "another attempt would end the same way",
		NotRepeatable: "the request is not safe to repeat",
		BodyGone:      "the request's body cannot be sent again",
		CameToNothing: "its retry was refused, or ran out of time",
		NoAttempts:    "it has used all its attempts",
		IsProbe:       "it was the probe of a half-open circuit",
		WaitTooLong:   "the vendor asked for a longer wait than the policy allows",
		NoTime:        "too little time was left for a retry",
		CircuitOpen:   "the circuit was open",
		NoBudget:      "the retry budget is spent",
		Limits:        "the limits refused it",
		BadCost:       "the limits could never make room for its cost",
		StillDown:     "the vendor was still down when it had to give up",
		FellBack:      "the vendor was down, so it went to a fallback",
		Interrupted:   "its time ran out, or it was cancelled",
		ShuttingDown:  "the program was shutting down",
	}[s]
}
