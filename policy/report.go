package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/trail"
)

// A Report tells what became of the calls that were made under one context: their attempts
// and waits, why they stopped, and whether they took effect. It holds no secret, and keeps
// the latest 16 calls. It is safe for concurrent use, also while calls are under way.
type Report struct{ core trail.Report }

// ContextWithReport returns a context, and a report of the calls that are made under it on any
// guard.
//
// If an SDK drops the context, the report stays empty, and its Effect is [EffectNo] even if a
// write went out. Give such an SDK a client from Transport.ClientFor.
func ContextWithReport(ctx context.Context) (context.Context, *Report) {
	r := new(Report)
	return call.Override(ctx, func(o *call.Overrides) { o.Reports = append(slices.Clip(o.Reports), &r.core) }), r
}

// An Effect says whether a write took effect at its vendor.
type Effect string

// The kinds of [Effect].
const (
	EffectNo      Effect = "no"      // it was never sent, or was turned down; or it was a read
	EffectPerhaps Effect = "perhaps" // it was sent, and no answer says what came of it
	EffectYes     Effect = "yes"
)

// An Outcome says how a call ended at its vendor, whatever a fallback then did.
// It is unrelated to transport.Outcome, which is a rule's verdict on one response.
type Outcome string

// The kinds of [Outcome]. CallRejected is the vendor's no, and counts among the Successes of
// [Counters]. The Rejects there were refused by an open circuit, and here they are CallFailed.
const (
	CallSucceeded Outcome = "succeeded"
	CallRejected  Outcome = "rejected"  // the vendor is well, and turned this request down
	CallThrottled Outcome = "throttled" // it said "too many"
	CallFailed    Outcome = "failed"    // it failed, or the call was refused, cancelled or ran out of time
	CallUnderWay  Outcome = "under way"
)

// A Call is one call's entry in a [Report].
type Call struct {
	Name    string `json:"name"`              // the policy's
	Circuit string `json:"circuit,omitempty"` // the key; empty for a guard's only circuit
	Route   string `json:"route,omitempty"`   // the method and the masked path; empty for [Do]

	Began time.Time     `json:"began"`
	Took  time.Duration `json:"took"` // until the response headers, or the end of a body that failed
	// Steps are in order of starting. Past 24, some are left out of the middle, and Omitted
	// counts them.
	Steps   []Step `json:"steps,omitempty"`
	Omitted int    `json:"omitted,omitzero"`

	Outcome Outcome `json:"outcome"`
	Status  int     `json:"status,omitzero"`
	Cause   string  `json:"cause,omitempty"` // of an error, such as "total timeout"
	Stop    string  `json:"stop,omitempty"`  // why no further attempt was made
	// Part is that of the [Outage] in which the call was saved or lost.
	Part     string `json:"part,omitempty"`
	Effect   Effect `json:"effect"`
	FellBack bool   `json:"fellBack,omitzero"` // a fallback answered; Effect does not cover what it sent
	// KeyLifetime is how long the vendor remembers the idempotency key that a write went with.
	// It is zero if there was no key, or the vendor is not known to honour it.
	KeyLifetime time.Duration `json:"keyLifetime,omitzero"`
	// Transient says that the failure may pass. If NotBefore is set, the call is not worth
	// making again until then.
	Transient bool      `json:"transient,omitzero"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Would lists what the guard would have done to the call, under Policy.Observe.
	Would []string `json:"would,omitempty"`

	record *trail.Record // for String, which most callers never need
}

// A Step is one attempt of a call, or one wait.
type Step struct {
	// Kind is "attempt" or "hedge", or the reason for a wait: "backoff", "retry-after" (the
	// vendor asked for it), "hold" or "limit".
	Kind   string        `json:"kind"`
	Began  time.Time     `json:"began"`
	Took   time.Duration `json:"took"`
	Status int           `json:"status,omitzero"`
	Cause  string        `json:"cause,omitempty"`     // of an attempt's error, or of a hold
	After  time.Duration `json:"retryAfter,omitzero"` // the wait that the vendor asked for
}

func publicCall(r *trail.Record) Call {
	c := Call{
		Name: r.Guard, Circuit: r.Circuit, Route: r.Route, Began: r.Began, Took: r.Took, Omitted: r.Omitted,
		Outcome: Outcome(r.Outcome()), Status: r.Status, Cause: r.Cause, Stop: r.Stop.String(), Effect: Effect(r.Effect.String()),
		Part: r.Part, FellBack: r.FellBack, KeyLifetime: r.KeyLifetime, Would: r.Would, record: r,
	}
	c.Transient = r.Passing && r.Ended && c.Outcome != CallSucceeded
	if c.Transient {
		c.NotBefore = r.Later
	}
	for _, s := range r.Steps {
		c.Steps = append(c.Steps, Step{string(s.Kind), s.Began, s.Took, s.Status, s.Cause, s.After})
	}
	return c
}

// String describes the call in a few plain lines.
func (c Call) String() string {
	if c.record == nil {
		return ""
	}
	return c.record.String()
}

// LogValue implements [slog.LogValuer].
func (c Call) LogValue() slog.Value {
	attrs := []slog.Attr{slog.String("outcome", string(c.Outcome)), slog.Duration("took", c.Took), slog.String("effect", string(c.Effect))}
	var steps []string
	for _, s := range c.Steps {
		steps = append(steps, trail.Describe(call.Step{Kind: call.StepKind(s.Kind), Took: s.Took, Status: s.Status, Cause: s.Cause, After: s.After}))
	}
	attrs = append(attrs, nonEmpty(
		slog.String("name", c.Name), slog.String("circuit", c.Circuit), slog.String("route", c.Route),
		slog.String("cause", c.Cause), slog.String("part", c.Part), slog.String("steps", strings.Join(steps, "; ")),
		slog.String("stop", c.Stop), slog.String("would", strings.Join(c.Would, "; ")),
	)...)
	if c.Status != 0 {
		attrs = append(attrs, slog.Int("status", c.Status))
	}
	if c.FellBack {
		attrs = append(attrs, slog.Bool("fellBack", true))
	}
	return slog.GroupValue(attrs...)
}

// summary is a Report at one moment.
type summary struct {
	Effect  Effect `json:"effect"`
	Omitted int    `json:"omitted,omitzero"`
	Calls   []Call `json:"calls"`
}

func (r *Report) read() summary {
	s := summary{Effect: EffectNo, Calls: []Call{}}
	if r == nil {
		return s
	}
	records, omitted, effect := r.core.Read()
	s.Effect, s.Omitted = Effect(effect.String()), omitted
	for i := range records {
		s.Calls = append(s.Calls, publicCall(&records[i]))
	}
	return s
}

// Calls returns the calls that the report keeps, in order of starting.
func (r *Report) Calls() []Call { return r.read().Calls }

// Effect reports whether any of the calls took effect, counting those that are no longer kept.
// A 5xx, a timeout, a broken connection, a redirect, a call still under way, a fallback's answer
// and an error from the function given to [Do] all leave that in doubt.
func (r *Report) Effect() Effect { return r.read().Effect }

// TryAgain says whether the work that made these calls is worth doing again later, and how
// long to wait at least. ok is true if a call failed for a reason that may pass, and none can
// have taken effect. A wait of zero means that no time is known.
func (r *Report) TryAgain() (wait time.Duration, ok bool) {
	s := r.read()
	for _, c := range s.Calls {
		if c.FellBack || c.Outcome == CallUnderWay {
			return 0, false
		}
		if c.Transient {
			wait, ok = max(wait, time.Until(c.NotBefore)), true
		}
	}
	if s.Effect != EffectNo {
		return 0, false
	}
	return wait, ok
}

// String describes each call in a few plain lines.
func (r *Report) String() string {
	s := r.read()
	if len(s.Calls) == 0 {
		return "no calls"
	}
	var stories []string
	if s.Omitted > 0 {
		stories = append(stories, fmt.Sprintf("… %d earlier calls", s.Omitted))
	}
	for _, c := range s.Calls {
		stories = append(stories, c.String())
	}
	return strings.Join(stories, "\n")
}

// LogValue implements [slog.LogValuer]. Each call is a group, named by its number.
func (r *Report) LogValue() slog.Value {
	s := r.read()
	attrs := []slog.Attr{slog.String("effect", string(s.Effect))}
	for i, c := range s.Calls {
		attrs = append(attrs, slog.Any(strconv.Itoa(s.Omitted+i+1), c))
	}
	return slog.GroupValue(attrs...)
}

// MarshalJSON gives the effect and the calls. Durations are in nanoseconds.
func (r *Report) MarshalJSON() ([]byte, error) { return json.Marshal(r.read()) }
