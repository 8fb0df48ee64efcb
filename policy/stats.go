package policy

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/outage"
)

// State is the state of a circuit.
type State string

// The states of a circuit.
const (
	Closed   State = "CLOSED"    // calls go through
	Open     State = "OPEN"      // calls are refused
	HalfOpen State = "HALF_OPEN" // only probes go through
)

// Sharing says whose calls decide the state of a circuit.
type Sharing string

// The kinds of [Sharing].
const (
	Local    Sharing = "local"    // this process's: the guard has no store, or a closed one
	Shared   Sharing = "shared"   // those of every process that uses the store
	Degraded Sharing = "degraded" // this process's, until the store can be reached again
)

// Health says whether calls to a dependency are succeeding now, whether or not its policy has a
// breaker or a hold. It is for a status page. A readiness probe that used it would take every
// instance out of service at once, for a fault that none of them can mend.
type Health string

// The kinds of [Health].
const (
	Working  Health = "working"  // calls succeed
	Impaired Health = "impaired" // some do: others, such as one route's or one tenant's, fail, hang, or are throttled
	Failing  Health = "failing"  // none has since the trouble began, or all are refused
	Unknown  Health = "unknown"  // no call has ended for five minutes, or none since the start or the last outage
)

// Stats is a guard's state at one moment.
type Stats struct {
	Name  string `json:"name"`
	State State  `json:"state"` // the worst of its circuits
	// Health is that of its circuits where they agree, and otherwise [Impaired]. [Unknown] ones do not count.
	Health Health `json:"health"`
	// Sharing is [Shared] only while the store answers and has every manual setting
	// made on this guard. Check it after [Guard.ForceOpen] and the like.
	Sharing Sharing `json:"sharing"`
	// Observing says that Policy.Observe is on. The states, and the counts of refusals,
	// holds, retries and timeouts, then show what would have been done.
	Observing bool `json:"observing,omitzero"`
	Counters
	Circuits []CircuitStats `json:"circuits"` // sorted by key
}

// CircuitStats is one circuit's state at one moment.
type CircuitStats struct {
	Key     string     `json:"key"`
	State   State      `json:"state"` // the worst of the whole circuit and its Parts
	Health  Health     `json:"health"`
	Forced  bool       `json:"forced,omitzero"` // set by hand, not by the breaker
	Until   time.Time  `json:"until,omitzero"`  // the end of the open period, if it has one
	Sharing Sharing    `json:"sharing"`
	Limit   LimitStats `json:"limit,omitzero"`
	// Waiting is how many calls Retry.Hold is holding now.
	Waiting int `json:"waiting,omitzero"`
	// Parts lists the calls that are held, or refused apart from the others, sorted by name.
	Parts []PartStats `json:"parts,omitempty"`
	// Outages lists those that are going on, oldest first, and then the last five others, latest first.
	Outages []Outage `json:"outages,omitempty"`
	Counters
}

// An Outage lasts from when some of a circuit's calls are found to be failing until one like them
// succeeds, or if their circuit has opened, until that closes.
type Outage struct {
	// Part names those calls, as in [PartStats]. It is empty for all. See also [Fingerprint].
	Part    string    `json:"part,omitempty"`
	Cause   string    `json:"cause"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`    // zero while it is going on
	EndedBy string    `json:"endedBy,omitempty"` // such as "a call succeeded"
	// NextTry is when a call may next probe, and GiveUp when the call that has been held longest
	// stops waiting. Each is zero if there is no such time.
	NextTry time.Time `json:"nextTry,omitzero"`
	GiveUp  time.Time `json:"giveUp,omitzero"`
	// These are its share of the [Counters] Held, Saved, Lost, Rejects and RejectsSucceeded.
	Held             int64 `json:"held"`
	Saved            int64 `json:"saved"`
	Lost             int64 `json:"lost"`
	Refused          int64 `json:"refused"`
	RefusedSucceeded int64 `json:"refusedSucceeded,omitzero"`
	// Observed says that the guard was only observing when it began.
	Observed bool `json:"observed,omitzero"`
}

func publicOutage(o circuit.OutageSnapshot) Outage {
	return Outage{
		Part: o.String(), Cause: o.Cause, Began: o.Began, Ended: o.Ended, EndedBy: o.EndedBy, NextTry: o.NextTry, GiveUp: o.GiveUp,
		Held: o.Held, Saved: o.Saved, Lost: o.Lost, Refused: o.Refused, RefusedSucceeded: o.RefusedSucceeded, Observed: o.Observed,
	}
}

// Fingerprint returns the six characters that stand for a tenant wherever calls are named, as
// in "credential 1a2b3c". A subject shows the first three of its own, as in "subject 1a2". For a
// credential that was read from the request, see [Call].Part.
func Fingerprint(name string) string { return outage.Fingerprint(name) }

// PartStats is the state of some of a circuit's calls: those of one route, of one
// credential or tenant, of both, or all of them.
type PartStats struct {
	// Name is such as "GET /v1/reports/REDACTED, credential 1a2b3c". It is empty if the part is
	// the whole circuit.
	Name  string    `json:"name"`
	State State     `json:"state"`          // of the part's own breaker; [Closed] if Name is empty
	Until time.Time `json:"until,omitzero"` // the end of the open period
	// HeldSince is when the outage began. It is zero unless calls are being held.
	HeldSince time.Time `json:"heldSince,omitzero"`
	Waiting   int       `json:"waiting,omitzero"`
	Cause     string    `json:"cause,omitempty"` // of the hold
}

// LimitStats is the state of a circuit's [Limit].
type LimitStats struct {
	Concurrency int       `json:"concurrency"` // the limit in force; zero is none
	InFlight    int       `json:"inFlight"`
	Queued      int       `json:"queued"`
	PausedUntil time.Time `json:"pausedUntil,omitzero"`
}

// Counters count from the start and never reset. Each call is one of Fires and,
// once it has ended, one of Successes, Failures, Ignored or Rejects.
type Counters struct {
	Fires     int64 `json:"fires"`
	Successes int64 `json:"successes"`
	Failures  int64 `json:"failures"`
	// Ignored calls say nothing of the dependency's health: a 429, a
	// cancellation, a malformed request, a refusal by the Limit.
	Ignored int64 `json:"ignored"`
	// Rejects were refused by an open circuit. A call that the vendor turned down ([CallRejected])
	// is not one of them, but one of Successes.
	Rejects int64 `json:"rejects"`
	// Timeouts are the Failures that ran out of time.
	Timeouts int64 `json:"timeouts"`
	// Retries are attempts after a call's first.
	Retries int64 `json:"retries"`
	// RetriesDenied were not made because the budget was empty.
	RetriesDenied int64 `json:"retriesDenied"`
	// RetriesHeld waited for a dependency that looked down.
	RetriesHeld int64 `json:"retriesHeld"`
	// Hedges are attempts that raced a slow one.
	Hedges int64 `json:"hedges"`
	// Limited are attempts that the Limit refused.
	Limited int64 `json:"limited"`
	// Fallbacks are calls that a fallback answered. Each is also counted by how it ended, as one
	// of Failures or Rejects, for instance.
	Fallbacks int64 `json:"fallbacks"`
	// Held are calls that waited for a dependency that looked down. Each is also counted by how
	// it ended.
	Held int64 `json:"held"`
	// Slow are the Successes that took longer than Breaker.Slow.
	Slow int64 `json:"slow"`
	// Saved are calls that succeeded after a retry or a hold.
	Saved int64 `json:"saved"`
	// Lost are calls that the dependency failed or throttled to the end, or that were held in
	// vain, apart from Rejects and Fallbacks.
	Lost int64 `json:"lost"`
	// RejectsSucceeded are the Rejects that went out and succeeded, under Policy.Observe.
	RejectsSucceeded int64 `json:"rejectsSucceeded"`
	// FailureRate is Failures over Successes plus Failures, such as "5.00%".
	FailureRate string `json:"failureRate"`
}

// Stats returns the guard's state now. Its counters include circuits that the guard has since
// forgotten. A guard with a [Store] that has been idle reads the store first, and waits no
// longer than a call would.
func (g *Guard) Stats() Stats {
	if g.inner() == nil {
		return Stats{}
	}
	snapshot := g.inner().Snapshot()
	s := Stats{
		Name:      g.inner().Name(),
		State:     State(snapshot.State.String()),
		Health:    Health(snapshot.Health.String()),
		Sharing:   Sharing(snapshot.Sharing),
		Observing: snapshot.Settings.Observe,
		Counters:  publicCounters(snapshot.Counts),
		Circuits:  make([]CircuitStats, len(snapshot.Circuits)),
	}
	for i := range snapshot.Circuits {
		s.Circuits[i] = publicCircuit(&snapshot.Circuits[i])
	}
	return s
}

func publicCircuit(c *circuit.CircuitSnapshot) CircuitStats {
	s := CircuitStats{
		Key:      c.Key,
		State:    State(c.State.String()),
		Health:   Health(c.Health.String()),
		Forced:   c.Forced != circuit.Released,
		Until:    c.Until,
		Sharing:  Sharing(c.Sharing),
		Limit:    LimitStats(c.Limits),
		Waiting:  c.Held,
		Counters: publicCounters(c.Counts),
	}
	for _, o := range c.Outages {
		s.Outages = append(s.Outages, publicOutage(o))
		switch {
		case o.State != breaker.Closed && !o.IsAll():
			s.Parts = append(s.Parts, PartStats{Name: o.String(), State: State(o.State.String()), Until: o.NextTry})
		case !o.HeldSince.IsZero():
			s.Parts = append(s.Parts, PartStats{Name: o.String(), State: Closed, HeldSince: o.HeldSince, Waiting: o.Waiting, Cause: o.Cause})
		}
	}
	slices.SortFunc(s.Parts, func(a, b PartStats) int { return strings.Compare(a.Name, b.Name) })
	for _, o := range c.Past {
		s.Outages = append(s.Outages, publicOutage(circuit.OutageSnapshot{Outage: o}))
	}
	return s
}

func publicCounters(n circuit.Counts) (c Counters) {
	for i, count := range n {
		reflect.ValueOf(&c).Elem().Field(i).SetInt(count) // they are in the same order
	}
	c.FailureRate = fmt.Sprintf("%.2f%%", 100*float64(c.Failures)/float64(max(c.Successes+c.Failures, 1)))
	return c
}
