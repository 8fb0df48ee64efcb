package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

// An Allowance is one gate's part of a limit that the fleet shares. It implements
// gate.Allowance. While its gate is idle it has no timer, no goroutine and no lease.
//
// Its lock is taken inside the gate's.
type Allowance struct {
	syncer *Syncer
	key    string
	gate   *gate.Gate

	renewing sync.Mutex // held for a whole round trip; taken before mu
	mu       sync.Mutex
	share    *share // nil while idle
}

// ShareLimit has g share the limit for key with the fleet, whenever its Config is Shared. The
// key is stored as it is. A nil Syncer does nothing.
func (s *Syncer) ShareLimit(key string, g *gate.Gate) {
	if s != nil {
		g.Share(&Allowance{syncer: s, key: key, gate: g})
	}
}

// Take implements gate.Allowance.
func (a *Allowance) Take(now time.Time, need gate.Need) (retryAt time.Time, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.share
	if s == nil {
		s = newShare(now, int(a.syncer.limitMembers.Load()))
		s.timer = time.AfterFunc(time.Hour, a.renew)
		a.share = s
		a.syncer.client.allowances.Store(a, nil)
	}
	s.note(now, need)
	if !a.syncer.usable() && (s.members == 0 || a.syncer.client.closed.Load()) {
		s.goAlone(now)
	}
	if need.LastChance {
		s.lastChance(now)
	}
	retryAt, ok = s.take(now)
	a.schedule(now)
	return retryAt, ok
}

// Done implements gate.Allowance.
func (a *Allowance) Done(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.share.done(now)
	a.schedule(now)
}

// schedule brings the next renewal forward, if it is now due sooner.
func (a *Allowance) schedule(now time.Time) {
	s := a.share
	if due := s.due(); !s.asking && (s.alarm.IsZero() || due.Before(s.alarm)) {
		s.alarm = due
		s.timer.Reset(due.Sub(now))
	}
}

// renew makes one round trip, if one is due, or else lets an idle share go.
func (a *Allowance) renew() {
	a.renewing.Lock()
	defer a.renewing.Unlock()
	queued, now := a.gate.Queued(), time.Now()
	a.mu.Lock()
	defer a.gate.Wake()
	defer a.mu.Unlock()
	s := a.share
	if s == nil {
		return
	}
	s.alarm, s.queued = time.Time{}, queued
	switch {
	case s.finished(now):
		s.timer.Stop()
		a.share = nil
		a.syncer.client.allowances.Delete(a)
		return
	case a.syncer.client.closed.Load():
		s.fail(now, a.syncer.client.interval)
	case !now.Before(s.due()):
		a.ask(s.request(now))
	}
	a.schedule(time.Now())
}

// giveBack returns the places that are not in use, as the Client closes.
func (a *Allowance) giveBack() {
	a.renewing.Lock()
	defer a.renewing.Unlock()
	a.mu.Lock()
	defer a.gate.Wake()
	defer a.mu.Unlock()
	s := a.share
	if s == nil {
		return
	}
	if s.lease.Held > s.running {
		s.peak, s.queued = 0, 0
		a.ask(s.request(time.Now()))
	}
	s.goAlone(time.Now())
	a.schedule(time.Now())
}

// ask sends req with the lock released. If the answer is late, attempts stop waiting for it.
func (a *Allowance) ask(req *Renewal) {
	s, client := a.share, a.syncer.client
	req.Name, req.Key, s.asking = a.syncer.guard.Name(), a.key, true
	late := time.AfterFunc(maxTrips*client.timeout, func() {
		defer a.gate.Wake()
		a.mu.Lock()
		defer a.mu.Unlock()
		if s.asking && s.serial == req.Serial {
			s.goAlone(time.Now())
			a.syncer.noteTrouble(errSlow)
		}
	})
	defer late.Stop()
	ctx, cancel := context.WithTimeout(client.ctx, 2*client.timeout+abandonAfter)
	defer cancel()

	a.mu.Unlock()
	asked := time.Now()
	grant, err := client.backend.Renew(ctx, req)
	answered := time.Now()
	a.mu.Lock()

	if s.asking = false; err != nil {
		s.fail(answered, client.interval)
		a.syncer.noteTrouble(err)
		return
	}
	s.apply(req, grant, asked, answered)
	a.syncer.limitMembers.Store(int64(grant.Members))
	if grant.Unreadable {
		a.syncer.guard.Report(Event{Kind: StoreUnreadable, Cause: "the state of a shared limit"})
	}
}

// noteTrouble has the Syncer report a failed renewal as it would a failure of its own.
func (s *Syncer) noteTrouble(err error) {
	if s.usable() {
		s.trouble.Store(&err)
		s.keepTrying(time.Now())
		s.wakeUp()
	}
}
