package fleet

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/redact"
)

const (
	// maxEntries keeps each request short. With the interval it also caps the load
	// of healthy traffic, however many circuits that is spread over.
	maxEntries = 64
	// After missedPolls polls without a reply, the circuits are stale.
	missedPolls = 3

	// Instances get half of the timeout to answer a recount, up to maxRecount. Where calls wait out
	// an outage, a late answer would lose them all, and there is no hurry.
	maxRecount, maxRecountInHold = 50 * time.Millisecond, time.Second

	// veto is added to the calls under way while some wait out an outage. So many outweigh
	// any tally, until the instance withdraws them or the outage outlasts the hold.
	veto = 1_000_000

	errSlow = redact.Plain("no answer in time")
)

// An outgoing is a Request with what is needed to apply its reply.
type outgoing struct {
	Request
	circuits []*Circuit    // one for each Entry
	done     chan struct{} // closed afterwards; may be nil
	awaited  bool          // by some caller
	trial    bool          // it only tests a degraded store
}

// exchange makes one round trip, and reports whether it found the backend closed.
func (s *Syncer) exchange(poll bool) (backendClosed bool) {
	if s.guard.Observing() {
		s.sitOut()
		return false
	}
	s.satOut = false
	trouble := s.trouble.Swap(nil)
	if trouble != nil { // noteTrouble keeps none for a closed backend
		s.degrade(*trouble)
	}
	began := time.Now()
	out := s.nextRequest(began, poll)
	reply, late, err := s.deliver(out)
	if err != nil {
		s.manual.putBack(out.Settings)
	} else if reply.WriteError != nil && out.Writes() {
		// A store that cannot be written to still has the last word on manual settings.
		s.manual.putBack(out.Settings)
		s.applyManualLog(reply.Manual, false)
		err = reply.WriteError
	}
	s.outageLasted = s.outageLasted || (out.trial && (err != nil || late))
	backendClosed = errors.Is(err, ErrBackendClosed)
	// If an idle guard finds the backend closed, the program is ending: that is no outage.
	if err != nil && (out.awaited || !backendClosed) {
		s.degrade(err)
	}
	if err != nil {
		for _, c := range out.circuits {
			c.failBatch(time.Now(), out.Rule)
		}
	} else {
		s.applyReply(out, reply, !late)
	}
	if out.done != nil {
		close(out.done)
	}
	switch {
	case err == nil && !late:
		if out.Writes() {
			s.lastGoodWrite = began
		}
	case err == nil && !out.trial:
		s.wakeUp() // test the store at once: a new connection is often slow just once
	case s.degraded.Load():
		s.failQueued()
	}
	return backendClosed
}

// sitOut takes the place of a request while the guard observes. It misses the fleet's
// changes meanwhile, so each circuit must be read before its first call afterwards.
func (s *Syncer) sitOut() {
	if !s.satOut {
		s.satOut = true
		s.markAllStale()
	}
	s.failQueued()
}

// nextRequest gathers what is queued. While degraded it only tests the store.
func (s *Syncer) nextRequest(now time.Time, poll bool) *outgoing {
	trial := s.degraded.Load()
	out := &outgoing{trial: trial, Request: Request{
		Name: s.guard.Name(), Instance: s.client.instance, Sender: s.id,
		Test: trial || s.outageReported, Rule: s.guard.Rule(now), RecountFor: min(s.client.timeout/2, maxRecount),
		Cursor: s.cursor, ManualStamp: s.manual.log.Stamp, Forced: s.manual.log.forces(),
	}}
	if trial {
		return out
	}
	s.mu.Lock()
	select {
	case <-s.wake: // this request serves whoever sent it
	default:
	}
	out.done, s.nextDone = s.nextDone, nil
	out.awaited = out.done != nil || len(s.urgent) > 0
	s.dequeue(now, out, s.urgent)
	if poll {
		s.dequeue(now, out, s.later)
	}
	if len(s.urgent) > 0 {
		s.wakeUp()
	}
	s.mu.Unlock()

	// No manual change may come between taking the unsent ones and taking the batches.
	s.manual.mu.Lock()
	defer s.manual.mu.Unlock()
	out.Settings, s.manual.unsent = s.manual.unsent, nil
	if s.manual.restore || len(out.Settings) > 0 {
		out.Restore = s.manual.log
	}
	for _, c := range out.circuits {
		// In this order, a call that ends in between is counted twice, not missed.
		underWay := s.guard.UnderWay(c.key)
		if s.guard.Waiting(c.key) {
			underWay += veto
		}
		e := c.takeBatch(now, out.Rule)
		e.UnderWay = underWay
		if e.Hold > 0 {
			out.RecountFor = min(s.client.timeout/2, maxRecountInHold)
		}
		out.Entries = append(out.Entries, e)
	}
	return out
}

// dequeue moves circuits from queue to out until that is full. A request has one rule,
// that of its first circuit. The caller holds mu.
func (s *Syncer) dequeue(now time.Time, out *outgoing, queue map[*Circuit]struct{}) {
	for c := range queue {
		if rule := c.rule(now); len(out.circuits) == 0 {
			out.Rule = rule
		} else if *rule != *out.Rule {
			continue
		}
		if len(out.circuits) == maxEntries {
			break
		}
		out.circuits = append(out.circuits, c)
		s.unqueue(c)
	}
}

// deliver sends out. The store turns back manual settings that it cannot date, because
// its clock had not been read or they were held up on the way. Those are sent again.
func (s *Syncer) deliver(out *outgoing) (reply *Reply, late bool, err error) {
	for range 2 {
		s.serial++
		req, sent := out.Request, time.Now()
		req.Serial, req.ArriveBy = s.serial, s.clock.earliest(sent.Add(s.client.timeout))
		var wasLate bool
		reply, wasLate, err = s.send(&req)
		if err != nil {
			return nil, true, err
		}
		late, s.clock = late || wasLate, storeClock{stamp: reply.Now, asked: sent, answered: time.Now()}
		if !reply.Resend {
			return reply, late, nil
		}
	}
	return nil, true, errSlow
}

// send degrades the Syncer as soon as the reply is late, and goes on waiting for it.
func (s *Syncer) send(req *Request) (reply *Reply, late bool, err error) {
	t := startTrip(s.client, req, s.client.backend.Exchange)
	late = !t.inTime()
	if late {
		s.degrade(errSlow)
	}
	reply, err = t.result()
	return reply, late, err
}

// applyReply takes in a reply. It marks the circuits that have changed as stale
// before it marks the Syncer as fresh, so that no call trusts an old state.
func (s *Syncer) applyReply(out *outgoing, reply *Reply, inTime bool) {
	now := time.Now()
	for _, u := range reply.Unreadable {
		s.guard.Report(Event{Kind: StoreUnreadable, Circuit: u.Circuit, Cause: u.What})
	}
	s.client.reportMisconfigured(s, reply.Misconfigured)
	wiped, recovered := s.applyManualLog(reply.Manual, out.Restore != nil), out.trial && inTime
	if wiped || recovered || reply.AllChanged {
		s.markAllStale()
	}
	read := make(map[string]bool, len(out.circuits))
	for _, c := range out.circuits {
		read[c.key] = true
	}
	for _, key := range reply.Changed {
		if !read[key] {
			s.reread(key)
		}
	}
	s.cursor = reply.Cursor
	if !out.trial {
		s.setFreshUntil(now.Add(missedPolls*s.client.interval + s.client.timeout))
	}
	if recovered {
		if s.outageLasted {
			s.outageLasted = false
			s.census.rejoin(now)
		}
		s.freshFor.Store(0) // until the manual settings have been exchanged too
		s.mu.Lock()
		s.setDegraded(false)
		s.mu.Unlock()
		s.wakeUp()
	}
	if s.outageReported && inTime {
		s.outageReported = false
		s.guard.Report(Event{Kind: StoreUp, Logged: !s.client.noteUp()})
	}
	for i, c := range out.circuits {
		c.applyView(now, out.Rule, &out.Entries[i], &reply.Views[i])
	}
}

// failQueued releases everyone who waits for a request that will not be sent.
func (s *Syncer) failQueued() {
	s.mu.Lock()
	circuits, done := s.urgent, s.nextDone
	s.urgent, s.nextDone = map[*Circuit]struct{}{}, nil
	s.mu.Unlock()
	now := time.Now()
	for c := range circuits {
		rule := c.rule(now)
		c.takeBatch(now, rule)
		c.failBatch(now, rule)
	}
	if done != nil {
		close(done)
	}
}
