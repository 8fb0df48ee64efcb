package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

var (
	// ErrOpen matches the refusal of an open circuit, an [*OpenError].
	ErrOpen = errOpen
	// ErrLimit matches the refusal of a [Limit], a [*LimitError].
	ErrLimit = errLimit
	// ErrHeld matches the error of a call that Retry.Hold held until it gave up, a [*HeldError].
	ErrHeld = errHeld
	// ErrShutdown matches the error of a call that was waiting to be sent at [Guard.Shutdown].
	ErrShutdown = errShutdown
	// ErrTimeout matches the end of any [Timeout]. Those errors also match
	// context.DeadlineExceeded, and their Timeout method reports true.
	ErrTimeout = errTimeout
)

// Internal packages make these errors. The second names keep them out of godoc.
var (
	errOpen, errLimit, errHeld = call.ErrOpen, call.ErrLimit, call.ErrHeld
	errShutdown, errTimeout    = call.ErrShutdown, call.ErrTimeout
)

// An OpenError is the refusal of an open circuit. Like the other refusals, it tells
// aws-sdk-go-v2 not to retry. Callers share one, and must not change it.
type OpenError struct {
	Name    string // the policy's
	Circuit string // the key; empty for a guard's only circuit
	// Part names the route or credential whose calls are refused. It is empty if all are.
	Part string
	// Until is when the circuit next lets a call through. It is zero if the
	// circuit was forced open, or is waiting for a probe.
	Until time.Time
}

func (e *OpenError) Error() string {
	text := describeCircuit(e.Name, e.Circuit) + " open"
	if !e.Until.IsZero() {
		text += " until " + e.Until.Format(time.RFC3339)
	}
	return text + describePart(e.Part)
}

// Unwrap returns [ErrOpen].
func (e *OpenError) Unwrap() error { return ErrOpen }

// A LimitError says that the policy's [Limit] did not let an attempt start. It is
// no failure of the dependency.
type LimitError struct {
	Name    string // the policy's
	Circuit string // the key; empty for a guard's only circuit
	Reason  string
	// Until is the earliest that the rate, the quota or a pause could have let it go. It is zero if
	// that is unknown, as when the queue is full.
	Until time.Time
}

func (e *LimitError) Error() string {
	return describeCircuit(e.Name, e.Circuit) + " is at its limit, and refused a call: " + e.Reason
}

// Unwrap returns [ErrLimit].
func (e *LimitError) Unwrap() error { return ErrLimit }

// A HeldError says that the dependency looked down for as long as the call could wait for
// it. Nothing was sent. A call that had an attempt of its own gets that result instead.
type HeldError struct {
	Name    string // the policy's
	Circuit string // the key; empty for a guard's only circuit
	Part    string // the route or credential whose calls were held; empty if all were
	Cause   string // the latest failure of another call, such as "status 503"
	// NotBefore is the end of the wait that the dependency asked for, or zero.
	NotBefore time.Time
}

func (e *HeldError) Error() string {
	text := describeCircuit(e.Name, e.Circuit) + " held a call, unsent, while the vendor was down" + describePart(e.Part)
	if e.Cause != "" {
		text += ": " + e.Cause
	}
	return text
}

// Unwrap returns [ErrHeld].
func (e *HeldError) Unwrap() error { return ErrHeld }

func init() { call.NotBefore = notBefore }

// notBefore returns the time that a refusal names, or zero.
func notBefore(err error) time.Time {
	if open, ok := errors.AsType[*OpenError](err); ok {
		return open.Until
	}
	if held, ok := errors.AsType[*HeldError](err); ok {
		return held.NotBefore
	}
	if limit, ok := errors.AsType[*LimitError](err); ok {
		return limit.Until
	}
	return time.Time{}
}

func describePart(part string) string {
	if part == "" {
		return ""
	}
	return fmt.Sprintf(" for %q", part)
}

func describeCircuit(name, key string) string {
	if key == "" {
		return fmt.Sprintf("holdfast: %q: circuit", name)
	}
	return fmt.Sprintf("holdfast: %q: circuit %q", name, key)
}

// NotSent reports whether the call that returned err cannot have taken effect,
// so that it is safe to queue and send again. False means that it may have.
// Once [Do] has run its function, the answer for its error is false.
//
// It knows of one call only. An SDK that retries by itself makes several and
// returns the last one's error, so turn those retries off. It is false for an error that
// an SDK makes from a response, even a 429: ask [Report.TryAgain] about those.
func NotSent(err error) bool { return call.NotSent(err) }
