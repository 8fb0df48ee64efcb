package engine

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/scope"
)

// A Plain stands for a Call and its first Attempt for as long as nothing happens to them. Most
// calls go at once to a healthy vendor and succeed, and all that they need is to be counted.
// At the first sign of anything else, Grow makes the Call and the Attempt.
type Plain struct {
	Settings *Settings
	circuit  *circuit
	pass     pass
	number   uint64 // of its attempt
	atStart  circuitPast
	took     time.Duration
}

// PlainWork is what a context gives in place of the attempt of a Plain.
type PlainWork interface {
	Reviewer
	Info() AttemptInfo
	// Attempt grows the call. It returns nil if that has ended.
	Attempt() *Attempt
}

// AsksForAttempt reports whether key is the one that a context answers with its PlainWork.
func AsksForAttempt(key any) bool { return key == attemptKey{} }

// InfoIn describes the running attempt that ctx belongs to, if any.
func InfoIn(ctx context.Context) (info AttemptInfo) {
	if plain, ok := ctx.Value(attemptKey{}).(PlainWork); ok {
		return plain.Info()
	}
	if a := AttemptIn(ctx); a != nil {
		info = a.Info()
	}
	return info
}

// IsPlain reports whether the call that a admitted can begin as a Plain: it has nothing to wait
// for, to join or to report, and no timeout but the total.
func (a *Admission) IsPlain() bool {
	const needed = BreakerStage | TimeoutStage | RetryStage
	s := a.Settings
	return a.Stages&(needed|FallbackStage) == needed && a.Overrides == &noOverrides && a.Enclosing == nil && a.Used == 0 && a.Hop == nil &&
		!a.Probing() && !a.circuit.parts.inUse.Load() &&
		s.Retry.Attempts > 1 && s.Retry.HedgeAfter == 0 && s.Attempt.After == 0 && s.Idle.After == 0 && s.Breaker.Slow == 0 && !s.Limit.On()
}

// Begin starts the call that a admitted at now, with root as its context.
func (p *Plain) Begin(ctx context.Context, root *scope.Root, now time.Time, a *Admission) {
	c := a.circuit
	p.Settings, p.circuit, p.pass = a.Settings, c, a.pass
	p.number, p.atStart = c.parts.started.Add(1), c.past()
	root.Begin(ctx, now, &p.Settings.Total, 0)
}

// DialTime is Attempt.DialTime.
func (p *Plain) DialTime(root *scope.Root) time.Duration { return p.Settings.dialTime(root, 0, 0) }

// Info is Attempt.Info.
func (p *Plain) Info() AttemptInfo {
	return AttemptInfo{Guard: p.circuit.guard.name, Circuit: p.circuit.key, Route: p.Settings.Route}
}

// Answered is Attempt.End for a success. It does nothing and returns false if other calls have
// failed, because a success may then end an outage, which takes the whole Call.
func (p *Plain) Answered(root *scope.Root) bool {
	c := p.circuit
	if c.parts.inUse.Load() || c.history.lastFault.Load() != uint32(NoFault) {
		return false
	}
	p.took = root.Elapsed()
	c.latency.noteAnswer(root.UnixNano(p.took), p.took)
	c.budget.earn(p.Settings.Retry.earnings())
	return true
}

// MaySucceed reports whether Succeed can stand for Call.Settle.
func (p *Plain) MaySucceed() bool { return !p.circuit.parts.inUse.Load() }

// Succeed counts the call as a success.
func (p *Plain) Succeed(root *scope.Root) {
	c, elapsed := p.circuit, root.Elapsed()
	now := root.Start().Add(elapsed)
	c.latency.noteCompletion(root.UnixNano(elapsed), elapsed)
	c.tally(now, elapsed, breaker.Success)
	c.succeed(root.Parent(), now, &p.pass, true)
}

// Grow makes c and a what they would be had the call been theirs from the start, up to the
// sending of a.
func (p *Plain) Grow(c *Call, a *Attempt, root *scope.Root, stages Stages, w Work) {
	c.Admission = Admission{
		Traits: Traits{Overrides: &noOverrides, Stages: stages}, Settings: p.Settings,
		guard: p.circuit.guard, circuit: p.circuit, pass: p.pass, admitted: true, counted: true, grown: true,
	}
	c.Root, c.Work, c.attempts = root, w, 1
	a.call, a.number, a.atStart, a.running = c, p.number, p.atStart, true
}

// GrowAnswered follows Grow if the caller already has the response, and marks a as ended.
func (p *Plain) GrowAnswered(a *Attempt) {
	a.running, a.took = false, p.took
	a.call.Keep(a)
	a.call.effect.Store(true)
	a.call.closed.Store(true)
}
