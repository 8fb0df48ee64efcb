package engine

import (
	"context"
	"net/url"
	"time"

	"github.com/holdfast/holdfast/internal/scope"
)

// Stages is a set of the things that can be done for a call. The outer stages have
// the higher bits.
type Stages uint8

// The stages, innermost first.
const (
	AttemptTimeoutStage Stages = 1 << iota
	LimitStage
	RetryStage
	KeyStage
	TimeoutStage
	BreakerStage
	FallbackStage

	AllStages = FallbackStage<<1 - 1
)

// Has reports whether s has any of stages.
func (s Stages) Has(stages Stages) bool { return s&stages != 0 }

// Inside reports whether all of s comes after all of outer.
func (s Stages) Inside(outer Stages) bool { return s < outer&-outer }

// A Request is what a guard must know to start a call.
type Request struct {
	Traits
	Now   time.Time // Start moves it on if admission takes time
	Key   string    // of its circuit, unless the caller or an enclosing call chose one
	URL   *url.URL  // nil for a plain function
	Route string    // the pattern that it matches, or empty
	// Unreported says that the call only bounds a fallback, whose own calls are reported.
	Unreported bool

	refusal *record // of a call that was refused, if anyone wants it
}

// Traits are what a call keeps of its Request.
type Traits struct {
	Overrides *Overrides
	// Enclosing is the attempt that the call is made from, on any guard, or nil.
	Enclosing *Attempt
	// Hop is the call whose redirect this one follows, or nil. Used is the time that it took.
	Hop  *Hop
	Used time.Duration

	Stages Stages
	// Continues says that the call is the request of Enclosing, on its way through
	// another layer.
	Continues bool
	// Function says that the call runs a plain function, and is not an HTTP request.
	Function bool
}

// An Admission is a call that has not begun. It is a plain value, so that a refusal
// allocates nothing.
type Admission struct {
	Traits
	Settings *Settings

	guard    *Guard
	circuit  *circuit // nil if no stage needs one
	outer    *Attempt // the nearest enclosing attempt on the same guard
	pass     pass
	admitted bool // by its own circuit, or as part of an outer call
	counted  bool // by this call, which must therefore settle
	grown    bool // from a Plain

	// Under Observe.
	imagined    Stages // those that the call would have had
	wouldRefuse bool
}

// Start picks a call's circuit and settings, and with BreakerStage asks the circuit to admit
// it. a must be zero. If the error is nil, the Call that begins from a must be finished.
//
// A call made from an attempt on the same guard is part of that attempt's call: it
// has the same settings, circuit and admission, and is not counted again.
func (g *Guard) Start(ctx context.Context, r *Request, s *Subject, a *Admission) (err error) {
	a.Traits, a.guard, a.outer = r.Traits, g, r.Enclosing.on(g)
	if a.Overrides.Circuit != nil && a.meetsChosenCircuit() {
		r.Key = *a.Overrides.Circuit
	}
	if key := g.fileForce.Load().stopping(r.URL, r.Route); key != "" {
		r.Key = g.circuit(key, r.Now).key
	}
	if a.outer != nil && a.outer.call.admitted {
		err = a.join(r, s.Label)
	} else {
		err = a.admit(ctx, r, s.Label)
	}
	if r.Hop != nil {
		r.Hop.leave(a)
	}
	switch {
	case a.Settings.Observe:
		a.observeOnly()
		a.wouldRefuse, a.admitted = a.wouldRefuse || err != nil, a.admitted || err != nil
		return nil
	case err != nil:
		a.noteRefusal(ctx, r, s, err)
		return a.refuse(ctx, err)
	default:
		return nil
	}
}

func (a *Admission) admit(ctx context.Context, r *Request, label func() Label) error {
	g := a.guard
	if r.Stages.Has(FallbackStage|BreakerStage|RetryStage|LimitStage) || (a.Overrides.Report != nil && !r.Unreported) {
		if a.circuit = g.circuit(r.Key, r.Now); r.Route != "" {
			a.circuit = a.circuit.forRoute(ctx, r.Route, r.Now)
		}
	}
	if a.Settings = g.SettingsFor(r); !r.Stages.Has(BreakerStage) || (r.Hop != nil && r.Hop.resume(a)) {
		return nil
	}
	if err := a.circuit.admit(ctx, r.Now, a.Settings, label, &a.pass); err != nil {
		a.pass = pass{}
		return err
	}
	if a.admitted, a.counted = true, true; a.pass.whole.Waited {
		r.Now = time.Now() // a wait for the store or for listeners is not the vendor's doing
	}
	return nil
}

// join makes a part of the outer call. A circuit of its own can still refuse it.
func (a *Admission) join(r *Request, label func() Label) error {
	outer := a.outer.call
	a.circuit, a.pass, a.admitted = outer.circuit, outer.pass, true
	a.wouldRefuse = outer.wouldRefuse
	if a.Settings = a.guard.SettingsFor(r); !a.Stages.Has(BreakerStage) {
		return nil
	}
	for _, key := range [...]string{r.Key, string(appendRouteKey(nil, r.Key, r.Route))} {
		if own := a.guard.circuits.find(key); own != nil && own != a.circuit {
			if _, err := own.refusing(label); err != nil {
				return err
			}
		}
	}
	return nil
}

// refuse is the one way by which the kit turns a call or an attempt away.
func (a *Admission) refuse(ctx context.Context, err error) error {
	if observer := a.guard.observer; observer != nil {
		observer.Refused(ctx, a.info(), err)
	}
	return err
}

// SettingsFor returns the settings of r's route. A call that is part of another on g
// keeps that one's, unless it is a new request with a route.
func (g *Guard) SettingsFor(r *Request) *Settings {
	if outer := r.Enclosing.on(g); outer != nil && (r.Continues || r.Route == "") {
		return outer.call.Settings
	}
	return g.settings(r.Now).For(r.Route)
}

// Nested reports whether the call is part of another on the same guard.
func (a *Admission) Nested() bool { return a.outer != nil }

// Probing reports whether the call is testing a half-open circuit.
func (a *Admission) Probing() bool { return a.pass.whole.Probing() || a.pass.part != nil }

// TotalTimeout returns the caller's total timeout, or else the policy's.
func (a *Admission) TotalTimeout() *scope.Timeout {
	if total := a.Overrides.Total; total > 0 {
		return &scope.Timeout{Guard: a.guard.name, Kind: a.Settings.Total.Kind, After: total}
	}
	return &a.Settings.Total
}

func (a *Admission) info() AttemptInfo {
	info := AttemptInfo{Guard: a.guard.name, Function: a.Function, Route: a.Settings.Route, Observed: a.Settings.Observe}
	if a.circuit != nil {
		info.Circuit = a.circuit.key
	}
	return info
}
