package transport

import (
	"time"

	"github.com/holdfast/holdfast/internal/engine"
)

// This file watches an attempt that has no answer yet. Most are answered before anything
// could be done about them, so an attempt sets one alarm, and works out the rest if that rings.

// watch sets the alarm for the soonest that a could need a hedge, a new dial or a second
// attempt. It reports whether it could need any.
func (a *attempt) watch() bool {
	call := &a.x.call
	if !call.Stages.Has(engine.RetryStage) {
		return false
	}
	hedge, dial := a.hedgeTime(), a.DialTime()
	if hedge > 0 && a.Resend == 0 {
		call.EarnHedge()
	}
	if hedge == 0 && dial == 0 && call.Settings.Retry.Hold == 0 {
		return false
	}
	a.SetAlarm(a, firstLook(sooner(hedge, dial)))
	return true
}

// firstLook returns the age for an attempt's alarm, given its soonest need other than being stuck.
func firstLook(need time.Duration) time.Duration { return sooner(need, engine.MinStuckTime) }

// hedgeTime returns how long a goes unanswered before it is hedged, or zero if it never is.
func (a *attempt) hedgeTime() time.Duration {
	if after := a.x.call.Settings.Retry.HedgeAfter; after > 0 && a.x.mayOverlap() {
		return after
	}
	return 0
}

// sooner returns the shorter of two times, of which zero is never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

// Ring implements scope.Alarm.
func (a *attempt) Ring() {
	r := &race{first: a}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !a.race.CompareAndSwap(nil, r) {
		return // the answer has just come
	}
	a.NoteUnanswered()
	if limit := a.DialTime(); limit > 0 && a.x.upload.replayable() {
		r.checkDial(limit)
	}
	r.schedule(a.hedgeTime(), a.FirstStuckTime())
}

// checkDial stops a first attempt whose dial has gone unanswered for limit, so that the next
// dials again. The caller holds the lock.
func (r *race) checkDial(limit time.Duration) {
	again := r.first.out.trace.StopConnecting(limit)
	if again == 0 {
		return
	}
	r.dialTimer = time.AfterFunc(again, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.over {
			r.checkDial(limit)
		}
	})
}

// noRace stands for the race of an attempt that was answered just as its alarm rang.
var noRace = race{over: true}

// endWatch lets no second attempt start. It returns the race if one may have, and otherwise nil.
func (a *attempt) endWatch() *race {
	if a.race.CompareAndSwap(nil, &noRace) {
		return nil
	}
	if r := a.race.Load(); r.close() {
		return r
	}
	return nil
}
