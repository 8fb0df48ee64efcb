package call

import (
	"context"
	"time"
)

// Info describes one attempt at a call.
type Info struct {
	Guard    string
	Circuit  string
	Route    string        // the pattern of the policy's route, or empty
	Resend   int           // how many attempts went before
	Wait     time.Duration // the pause before this one
	Hedge    bool          // it races the one before
	Function bool          // it runs a plain function, and is not an HTTP request
	Observed bool          // the guard is only observing
}

// An Observer sees the attempts of a guard's functions, and all that happens between the
// attempts of any call. A layer can see those of a request.
type Observer interface {
	// Began returns the context that the attempt runs under, made from ctx, and a
	// function that takes its result.
	Began(ctx context.Context, a Info) (context.Context, func(*Result))
	// Waited notes a wait that is over.
	Waited(ctx context.Context, a Info, wait Step)
	// Refused notes a call or an attempt that the kit turned away.
	Refused(ctx context.Context, a Info, err error)
	// Stopped notes why a call that made attempts made no more, though the last failed.
	Stopped(ctx context.Context, a Info, why Stop)
}

// A StepKind is a kind of attempt, or a reason to wait.
type StepKind string

// The kinds of Step, which policy.Step describes.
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
