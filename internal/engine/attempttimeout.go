package engine

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/scope"
)

// An attemptTimeout bounds one attempt's wait for its response headers.
type attemptTimeout struct {
	*scope.Timeout // nil if there is none
	timer          *time.Timer
	began          time.Duration // the call's age when the timer started
	passed         atomic.Pointer[scope.Timeout]
}

// startTimeout gives a the timeout that it was cut to, or else the policy's.
func (a *Attempt) startTimeout() {
	t := &a.extras().timeout
	if c := a.call; t.Timeout == nil && c.Settings.Attempt.After > 0 && c.Stages.Has(AttemptTimeoutStage) {
		t.Timeout = &c.Settings.Attempt
	}
	if t.Timeout != nil {
		t.began = a.Elapsed()
		t.timer = time.AfterFunc(t.After, func() { a.ExpireWith(t.Timeout) })
	}
}

// LiftTimeout stops a's timeout. It returns false if that has passed already, so that the body
// cannot be read.
func (a *Attempt) LiftTimeout() bool {
	if e := a.more.Load(); e != nil && e.timeout.timer != nil {
		if !e.timeout.timer.Stop() {
			<-a.Done() // it has ended, or is about to
		}
		e.timeout.timer = nil
	}
	return !a.ExpiredAlone()
}

// ExpireWith ends a now, as if t had passed.
func (a *Attempt) ExpireWith(t *scope.Timeout) {
	a.extras().timeout.passed.CompareAndSwap(nil, t)
	a.Expire()
}

// Passed returns the timeout that ended a, or nil. Those of its call do not count.
func (a *Attempt) Passed() *scope.Timeout {
	if !a.ExpiredAlone() {
		return nil
	}
	return a.extras().timeout.passed.Load()
}

// Deadline implements context.Context. It keeps its answer after LiftTimeout, as that
// interface requires.
func (a *Attempt) Deadline() (time.Time, bool) {
	deadline, ok := a.Context.Deadline()
	if e := a.more.Load(); e != nil && e.timeout.Timeout != nil {
		if own := a.call.at(e.timeout.began).Add(e.timeout.After); !ok || own.Before(deadline) {
			return own, true
		}
	}
	return deadline, ok
}
