// Package stage is what can be done for a call, one file for each stage. A stage is a function
// that does its part and calls the next. It knows nothing of its neighbours, or of HTTP.
//
// A Call goes down through the stages by value, and a call.Result comes back up. At the bottom,
// the call's Work makes an Attempt.
package stage

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/trail"
)

// A Stage does one thing for a call.
type Stage func(ctx context.Context, c Call, next Next) call.Result

// Next is the stages below one.
type Next func(ctx context.Context, c Call) call.Result

// Chain puts stages on top of last, outermost first.
func Chain(last Next, stages ...Stage) Next {
	for _, stage := range slices.Backward(stages) {
		next := last
		last = func(ctx context.Context, c Call) call.Result { return stage(ctx, c, next) }
	}
	return last
}

// Work is what a call attempts: an HTTP request, or a plain function.
type Work interface {
	// Traits says what the work is about. credential is zero unless the caller named a tenant.
	Traits(credential uint64, withSubject bool) outage.Traits
	// RouteName returns the method and the path, in words that hold no secret.
	RouteName() string
	// Shape says which other requests take as long. It is false if there is no telling.
	Shape() (outage.Shape, bool)
	// Reads reports whether the work claims to change nothing.
	Reads() bool

	// WillRepeat readies the work for further attempts.
	WillRepeat()
	// Repeatable reports whether it may take effect twice, given what its caller said.
	Repeatable(said call.Repeat) bool
	// CanResend reports whether all that another attempt needs is still there.
	CanResend() bool
	// CanOverlap reports whether two attempts can run at once, and end in either order. hedge says
	// that the policy asks for that.
	CanOverlap(hedge bool) bool
}

// A Record is what all the stages of one call share.
type Record struct {
	Guard     *circuit.Guard
	Settings  *call.Settings
	Overrides *call.Overrides
	Began     time.Time
	Repeat    call.Repeat // what the caller said of this very call
	Function  bool        // it runs a plain function
	Outer     *Attempt    // that the call is made from, on any guard; nil if none

	caller     context.Context
	work       Work           // as the caller gave it
	key, route string         // that pick its circuit
	keyedGuard *circuit.Guard // the one that Overrides.Circuit is for: the first to meet it
	before     *Record        // the call whose redirect this one follows; nil if none
	ofFallback bool           // it only bounds a fallback, whose own calls are reported

	ownPass circuit.Pass // what pass points to, unless it came from the call before

	circuit atomic.Pointer[circuit.Circuit]
	traits  atomic.Pointer[outage.Traits] // nil until they are needed
	story   atomic.Pointer[trail.Story]   // nil until there is something to tell
	pass    atomic.Pointer[circuit.Pass]  // nil once it has been settled, or if there is none
	retried atomic.Bool                   // it has reached the Retry stage
	held    atomic.Bool                   // it has waited for a vendor that was down
	probed  atomic.Bool                   // its latest attempt was a hold's probe
	fate    fate
	savable atomic.Bool // under Observe, a retry or a hold might have saved it
}

// A Call is one call as a stage sees it. A stage changes its copy, for the stages below.
type Call struct {
	*Record
	Work    Work
	Circuit *circuit.Circuit
	url     *url.URL // nil for a plain function

	// From Breaker.
	admitted, probing bool
	wouldRefuse       bool          // under Observe
	delay             time.Duration // that admission took

	// From Timeout and AttemptTimeout. nil is no limit.
	total, attemptLimit *call.Timeout

	// From Retry and Race.
	series  *series // nil if there is no Retry above
	retry   *retry  // nil for the first attempt
	watcher Watcher // may be nil

	// From Hold and Limit.
	ticket *outage.Ticket
	place  *place

	early *earlyFallback // from Fallback
}

// A Start is what Begin must know.
type Start struct {
	Guard *circuit.Guard
	Work  Work
	Route string   // the pattern that the request matches, or empty
	Outer *Attempt // from AttemptIn
	// SameRequest says that the call is the request of Outer, on its way through another guard.
	SameRequest bool
	Function    bool
	Before      *Record // see Record
}

// Begin starts a call under ctx, with r as its record. r must be zero.
//
// A call made from an attempt on the same guard is part of that attempt's call: it has the same
// circuit and admission, is not counted again, and keeps the settings unless it has a route.
func (r *Record) Begin(ctx context.Context, s Start) Call {
	r.Guard, r.Function, r.Outer, r.Overrides = s.Guard, s.Function, s.Outer, call.OverridesIn(ctx)
	r.Began, r.caller, r.work, r.route, r.before = time.Now(), ctx, s.Work, s.Route, s.Before
	r.Settings = s.Guard.Plan().At(r.Began).For(s.Route)
	c := Call{Record: r, Work: s.Work, Circuit: s.Guard.Unlisted()}
	if outer := r.outerOnGuard(); outer != nil {
		if s.Route == "" {
			r.Settings = outer.Settings
		}
		if outer.admitted {
			c.Circuit, c.admitted, c.probing, c.wouldRefuse = outer.Circuit, true, outer.probing, outer.wouldRefuse
		}
	}
	if s.Outer != nil {
		s.Outer.enclosing.Store(true)
	}
	r.circuit.Store(c.Circuit)
	r.readOverrides(s.SameRequest)
	if s.Before != nil {
		r.Began = s.Before.Began
		r.fate.takeOver(&s.Before.fate)
		r.story.Store(s.Before.tell())
		r.tell().Edit(func(rec *trail.Record) { rec.Ended = false })
	} else if r.Overrides.Reports != nil {
		r.tell()
	}
	return c
}

// readOverrides works out which of the caller's choices are for this call. A circuit's key is for
// the first guard that meets it. A request that is made while another is being sent, by a hook
// say, is not safe to repeat because that one is.
func (r *Record) readOverrides(sameRequest bool) {
	said := r.Overrides
	r.keyedGuard = r.Guard
	if said.Repeat != nil {
		r.Repeat = *said.Repeat
	} else if r.Settings.Repeatable {
		r.Repeat = call.RepeatSafe
	}
	if r.Outer == nil {
		return
	}
	outer := r.Outer.Call.Record
	if outer.Overrides.Circuit == said.Circuit {
		r.keyedGuard = outer.keyedGuard
	}
	if said.Repeat != nil && said.Repeat == outer.Overrides.Repeat && r.Repeat == call.RepeatSafe {
		r.Repeat = outer.Repeat
		if !outer.Function && !sameRequest {
			r.Repeat = call.RepeatByRules
		}
	}
}

// WithCircuit returns c on the circuit with the given key, unless it has one, or its caller chose
// another. u is nil for a plain function.
func (c Call) WithCircuit(ctx context.Context, key string, u *url.URL) Call {
	c.url = u
	if c.Circuit != c.Guard.Unlisted() && c.Outer == nil {
		return c
	}
	if c.Overrides.Circuit != nil && c.keyedGuard == c.Guard {
		key = *c.Overrides.Circuit
	}
	if c.key == "" && key != "" { // other attempts may be reading it
		c.key = key
	}
	if c.Circuit != c.Guard.Unlisted() {
		return c
	}
	c.Circuit = c.Guard.Find(ctx, c.Began, key, c.route, u)
	c.circuit.Store(c.Circuit)
	if c.before != nil && c.before.circuit.Load() == c.Circuit {
		c.traits.Store(c.before.Traits()) // it is the first request that callers make, and that is held
	}
	if story := c.story.Load(); story != nil {
		story.Edit(func(r *trail.Record) { r.Circuit = c.Circuit.Key() })
	}
	return c
}

// Run sends a call that has just begun through its stages.
func (c Call) Run(ctx context.Context, stages Next) call.Result {
	r := call.Abandoned
	defer c.finish(&r)
	r = stages(ctx, c)
	return r
}

// outerOnGuard returns the nearest call on the same guard that r is made from, or nil.
func (r *Record) outerOnGuard() *Call {
	for a := r.Outer; a != nil; a = a.Call.Outer {
		if a.Call.Guard == r.Guard && !a.ended.Load() {
			return &a.Call
		}
	}
	return nil
}

// Nested reports whether the call is part of another on the same guard.
func (r *Record) Nested() bool { return r.outerOnGuard() != nil }

// Traits implements circuit.Caller.
func (r *Record) Traits() *outage.Traits {
	if r.traits.Load() == nil {
		r.traits.Store(new(r.work.Traits(circuit.TenantHash(r.Overrides.Tenant), true)))
	}
	return r.traits.Load()
}

// Outline implements circuit.Caller.
func (r *Record) Outline() outage.Traits {
	return r.work.Traits(circuit.TenantHash(r.Overrides.Tenant), false)
}

// RouteName implements circuit.Caller.
func (r *Record) RouteName() string { return r.work.RouteName() }

func (r *Record) age() time.Duration { return time.Since(r.Began) }

// Deadline returns when the call must end, by its total timeout or by ctx, if it must.
func (c *Call) Deadline(ctx context.Context) (time.Time, bool) {
	deadline, ok := ctx.Deadline()
	if c.total == nil || c.total.After == 0 {
		return deadline, ok
	}
	if own := c.Began.Add(c.delay + c.total.After); !ok || own.Before(deadline) {
		return own, true
	}
	return deadline, true
}

// lastStart returns the latest time at which an attempt that has had to wait still has time to
// finish. It is zero if the call has no deadline. No stage waits beyond it.
func (c *Call) lastStart(ctx context.Context) time.Time {
	deadline, ok := c.Deadline(ctx)
	if !ok {
		return time.Time{}
	}
	allowed, needed := deadline.Sub(c.Began), c.Settings.MinTime()
	if advised := cmp.Or(c.Settings.Total.After, 2*needed); needed > 0 && allowed < advised {
		// The caller chose to allow less than the policy does.
		needed = time.Duration(float64(needed) * float64(allowed) / float64(advised))
	}
	return deadline.Add(-max(needed, allowed/10, c.Circuit.Latency.Needed(c.Began, allowed)))
}
