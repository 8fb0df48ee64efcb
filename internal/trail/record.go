// Package trail keeps what observers want to know afterwards: the story of a call, for reports and
// the log, and a circuit's outages and recent past, for stats and the dashboard.
// Nothing here affects a call.
package trail

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

// maxSteps is the most that a Record keeps: the first few, and the latest.
const maxSteps, firstSteps = 24, 8

// An Effect says whether a write took effect. A greater one says more has been done.
type Effect uint8

// The effects, which policy.Effect describes.
const (
	NoEffect Effect = iota
	PerhapsEffect
	TookEffect
)

func (e Effect) String() string { return [...]string{"no", "perhaps", "yes"}[e] }

// A Record is the story of one call. It holds no secret, and nothing else of the call.
type Record struct {
	Guard, Circuit, Route string

	Began   time.Time
	Took    time.Duration // until the response headers, or the end of a body that failed
	Ended   bool
	Steps   []call.Step
	Omitted int // steps from the middle

	Fault    call.Fault
	Status   int
	Part     string    // the name of the calls that shared its outage, unless that is all
	Rejected bool      // what NoFault means here is that the vendor turned the request down
	Cause    string    // unless it succeeded
	Stop     call.Stop // why it made no further attempt, unless it succeeded
	Effect   Effect
	Reads    bool // the request only reads
	FellBack bool
	// KeyLifetime is how long the vendor honours the key that a write went with, if that is known.
	KeyLifetime time.Duration
	// Passing says that the same call could end differently later, at Later if that is not zero.
	Passing bool
	Later   time.Time

	Observed bool
	Would    []string // what the kit would have done, had it not been observing
}

// A Story is a Record that is being written. A call has one only if its caller asked
// for a Report, or once something has happened that is worth telling.
type Story struct {
	mu     sync.Mutex
	record Record
}

// NewStory returns a Story that begins with r.
func NewStory(r Record) *Story { return &Story{record: r} }

// Edit changes the record.
func (s *Story) Edit(change func(*Record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.record)
}

// Record returns a copy that shares nothing.
func (s *Story) Record() Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.record
	r.Steps, r.Would = slices.Clone(r.Steps), slices.Clone(r.Would)
	slices.SortStableFunc(r.Steps, func(a, b call.Step) int { return a.Began.Compare(b.Began) })
	if !r.Ended {
		r.Took = time.Since(r.Began)
	}
	if !r.Ended && !r.Reads {
		r.Effect = max(r.Effect, PerhapsEffect)
	}
	return r
}

// Add adds a step.
func (r *Record) Add(s call.Step) {
	if len(r.Steps) == maxSteps {
		r.Steps = slices.Delete(r.Steps, firstSteps, firstSteps+1)
		r.Omitted++
	}
	r.Steps = append(r.Steps, s)
}

// AddAttempt adds an attempt that ended in result.
func (r *Record) AddAttempt(s call.Step, result *call.Result, function bool) {
	s.Status, s.Cause, s.After = result.Status, result.Detail(), result.After
	r.Add(s)
	r.Effect = max(r.Effect, r.effectOf(result, function))
	r.Passing, r.Later = result.Transient, time.Time{}
	if result.After > 0 {
		r.Later = time.Now().Add(result.After)
	}
}

func (r *Record) effectOf(result *call.Result, function bool) Effect {
	// A 4xx shows that nothing was done, unless it is worth a retry: a 409 may mean that an earlier attempt is running.
	turnedDown := result.Succeeded() && !result.Transient && !result.Busy && (result.Rejected || result.Status/100 == 4)
	switch {
	case result.NoEffect, r.Reads, function && result.Fault == call.Throttled && result.Rejected:
		return NoEffect
	case !function && (turnedDown || result.Fault == call.Account):
		return NoEffect
	case result.Confirmed && result.Succeeded():
		return TookEffect
	default:
		return PerhapsEffect
	}
}

// End notes how the call ended.
func (r *Record) End(result *call.Result) {
	r.Ended, r.Took = true, time.Since(r.Began)
	r.Fault, r.Status, r.Cause = result.Fault, result.Status, result.Detail()
	r.Rejected = result.Rejected || result.Status >= 400
	r.Stop = cmp.Or(result.Stop, r.Stop)
	if result.Succeeded() && result.Confirmed {
		r.Stop = call.NoStop
	}
	if result.Err == nil && (result.Fault > call.Ours || result.Rejected) {
		r.Effect = min(r.Effect, PerhapsEffect) // the body took back what the status had said
	}
	// What the kit refused may well be taken later, and so may what ran out of time.
	cutShort := errors.Is(result.Err, context.DeadlineExceeded) || errors.Is(result.Err, context.Canceled)
	r.Passing = r.Passing || result.Transient || cutShort || (call.Refusal(result.Err) && result.Stop != call.BadCost)
	r.PutOff(result.Err)
}

// PutOff notes any time before which a refusal says not to try again.
func (r *Record) PutOff(refusal error) {
	if later := call.NotBefore(refusal); later.After(r.Later) {
		r.Later = later
	}
}
