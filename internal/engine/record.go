package engine

import (
	"slices"
	"sync"
	"time"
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

// A StepKind is a kind of attempt, or a reason to wait.
type StepKind string

// The kinds of Step, which policy.StepKind describes.
const (
	AttemptStep StepKind = "attempt"
	HedgeStep   StepKind = "hedge"
	BackoffWait StepKind = "backoff"
	VendorWait  StepKind = "retry-after"
	HoldWait    StepKind = "hold"
	LimitWait   StepKind = "limit"
)

// A Step is one attempt or one wait.
type Step struct {
	Kind   StepKind
	Began  time.Time
	Took   time.Duration
	Status int
	Cause  string        // of an attempt's error, or of a hold
	After  time.Duration // the wait that the vendor asked for in its answer
}

// A Record is the story of one call. It holds no secret, and nothing else of the call.
type Record struct {
	Guard, Circuit, Route string

	Began   time.Time
	Took    time.Duration // until the response headers, or the end of a body that failed
	Ended   bool
	Steps   []Step
	Omitted int // steps from the middle

	Fault    Fault
	Status   int
	Rejected bool   // what NoFault means here is that the vendor turned the request down
	Cause    string // unless it succeeded
	Stop     Stop   // why it made no further attempt, unless it succeeded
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

// A record is a Record that is being written. A call has one only if its caller asked
// for a Report, or once something has happened that is worth telling.
type record struct {
	mu sync.Mutex
	Record
	sending int // attempts under way
}

func (r *record) edit(change func(*Record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.Record)
}

func (r *Record) add(s Step) {
	if len(r.Steps) == maxSteps {
		r.Steps = slices.Delete(r.Steps, firstSteps, firstSteps+1)
		r.Omitted++
	}
	r.Steps = append(r.Steps, s)
}

// snapshot returns a copy that shares nothing.
func (r *record) snapshot() Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	copied := r.Record
	copied.Steps, copied.Would = slices.Clone(r.Steps), slices.Clone(r.Would)
	slices.SortStableFunc(copied.Steps, func(a, b Step) int { return a.Began.Compare(b.Began) })
	if !r.Ended {
		copied.Took = time.Since(r.Began)
	}
	if r.sending > 0 {
		copied.Effect = max(copied.Effect, PerhapsEffect)
	}
	return copied
}

// MaxReported is the most calls that a Report keeps.
const MaxReported = 16

// A Report is the records of the latest calls that were made under one context.
type Report struct {
	Outer *Report // that of an enclosing context, which gets the same calls

	mu      sync.Mutex
	records []*record
	omitted int
	effect  Effect // of those omitted
}

func (r *Report) add(rec *record) {
	for ; r != nil; r = r.Outer {
		r.mu.Lock()
		if len(r.records) == MaxReported {
			oldest := r.records[0].snapshot()
			if r.effect = max(r.effect, oldest.Effect); !oldest.Ended {
				r.effect = max(r.effect, PerhapsEffect) // it will not be heard from again
			}
			r.omitted++
		}
		r.records = appendBounded(r.records, rec, MaxReported)
		r.mu.Unlock()
	}
}

// Read returns the calls that are kept, oldest first, how many came before them, and the
// greatest effect of them all.
func (r *Report) Read() (calls []Record, omitted int, effect Effect) {
	r.mu.Lock()
	defer r.mu.Unlock()
	effect = r.effect
	for _, rec := range r.records {
		calls = append(calls, rec.snapshot())
		effect = max(effect, calls[len(calls)-1].Effect)
	}
	return calls, r.omitted, effect
}
