package call

import "time"

// Facts are all that Blame goes by.
type Facts struct {
	// What only the work can tell.
	BadRequest  bool // the request was malformed, or its body failed
	Cancelled   bool // the caller gave up
	CallersTurn bool // the work was waiting for the caller, not for the vendor
	Unconnected bool // no connection could be made

	Refused bool // by the kit
	// OutOfTime says that the call's time ran out, by Total or by the caller's deadline.
	OutOfTime bool
	// TimedOut says that any timeout ended the work: that one, or one for a part of it.
	TimedOut bool

	Had     time.Duration // the time that the vendor had
	Silence time.Duration // the last of that time, in which no body moved
	Fair    time.Duration // the least that a healthy vendor should be given
}

// Blame says whose fault an error is.
func Blame(f Facts) Fault {
	switch {
	case f.Refused, f.BadRequest:
		return Ours
	case f.Cancelled && !f.TimedOut:
		return Ours
	case f.TimedOut && f.CallersTurn:
		return Ours
	case f.OutOfTime && f.Had < f.Fair:
		return Ours // the vendor was not given enough time
	case f.OutOfTime && f.Silence < f.Had/3:
		return Ours // a body was still flowing
	case f.Unconnected:
		return Unreachable
	default:
		return Unavailable
	}
}
