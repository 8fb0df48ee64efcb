package scope

import (
	"math"
	"time"
)

const (
	never = time.Duration(math.MaxInt64)
	// firstTick is the latest that a Root's timer first fires. An alarm that is no sooner
	// costs no reset of the timer.
	firstTick = 2 * time.Second
)

// An Alarm is told that a time has passed, on a goroutine of its own.
type Alarm interface{ Ring() }

// dueAt returns when t passes if it starts at now.
func (t *Timeout) dueAt(now time.Duration) time.Duration { return now + min(t.After, never-now) }

// ReplaceTimeout replaces the timeout with t, counted from now.
func (r *Root) ReplaceTimeout(t *Timeout) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Ended() {
		return
	}
	if r.stopTimer(); t.After > 0 {
		now := r.Elapsed()
		r.timeout, r.due = t, t.dueAt(now)
		r.arm(now, r.due)
	}
}

// SetAlarm has a rung when after has passed from now, in place of any other alarm.
func (r *Root) SetAlarm(a Alarm, now, after time.Duration) {
	r.mu.Lock()
	r.alarm, r.alarmDue = a, now+after
	r.arm(now, r.alarmDue)
	r.mu.Unlock()
}

// StopAlarm reports whether the alarm was stopped before it could ring.
func (r *Root) StopAlarm() bool {
	r.mu.Lock()
	stopped := r.alarm != nil
	r.alarm = nil
	r.mu.Unlock()
	return stopped
}

func (r *Root) stopTimer() {
	if r.timeout, r.fires = nil, 0; r.timer != nil {
		r.timer.Stop()
	}
	r.idle.Load().uncover()
}

// arm makes the timer fire no later than at. An earlier firing is left alone:
// wake sets it again, which is cheaper than a reset for every read.
func (r *Root) arm(now, at time.Duration) {
	if r.fires == 0 || r.fires > at {
		r.reset(now, at)
	}
}

func (r *Root) reset(now, at time.Duration) {
	switch r.fires = at; {
	case r.Ended():
	case r.timer == nil:
		r.timer = time.AfterFunc(at-now, r.wake)
	default:
		r.timer.Reset(at - now)
	}
}

// wake runs when the timer fires, and when the parent ends.
func (r *Root) wake() {
	if r.Err() != nil {
		return
	}
	switch passed, alarm := r.takeDue(); {
	case passed != nil:
		r.end(expired, passed)
	case alarm != nil:
		alarm.Ring()
	}
}

// takeDue returns the timeout or else the alarm whose time has come, and arms the
// timer for the rest.
func (r *Root) takeDue() (passed *Timeout, alarm Alarm) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.Elapsed()
	next, due := r.timeout, r.due
	r.fires = 0
	if idle, waitDue := r.timeWait(now); idle != nil && (next == nil || waitDue < due) {
		next, due = idle, waitDue
	}
	switch {
	case r.Ended():
		return nil, nil
	case next != nil && now >= due:
		return next, nil
	case next != nil:
		r.arm(now, due)
	}
	if r.alarm != nil && now >= r.alarmDue {
		alarm, r.alarm = r.alarm, nil
	} else if r.alarm != nil {
		r.arm(now, r.alarmDue)
	}
	return nil, alarm
}
