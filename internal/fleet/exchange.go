package fleet

import (
	"context"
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
	// A request that is abandonAfter past its timeout is given up, so that another can be tried.
	abandonAfter = 3 * time.Second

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
	began := time.Now()
	out := s.nextRequest(began, poll)
	reply, late, err := s.send(&out.Request)
	backendClosed = errors.Is(err, ErrBackendClosed)
	// If an idle guard finds the backend closed, the program is ending: that is no outage.
	if err != nil && (out.awaited || !backendClosed) {
		s.degrade(err)
	}
	if err != nil {
		s.manual.putBack(out.Change)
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

// nextRequest gathers what is queued. While degraded it only tests the store.
func (s *Syncer) nextRequest(now time.Time, poll bool) *outgoing {
	s.serial++
	trial := s.degraded.Load()
	out := &outgoing{trial: trial, Request: Request{
		Name: s.guard.Name(), Instance: s.client.instance, Sender: s.id, Serial: s.serial,
		Test: trial || s.outageReported, Rule: s.guard.Rule(now),
		Cursor: s.cursor, ManualStamp: s.manual.log.Stamp,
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
	out.circuits = s.dequeue(out.circuits, s.urgent)
	if poll {
		out.circuits = s.dequeue(out.circuits, s.later)
	}
	if len(s.urgent) > 0 {
		s.wakeUp()
	}
	s.mu.Unlock()

	// No manual change may come between taking the unsent ones and taking the batches.
	s.manual.mu.Lock()
	defer s.manual.mu.Unlock()
	out.Change, s.manual.unsent = s.manual.unsent, ManualChange{}
	if s.manual.restore || !out.Change.Empty() {
		out.Restore = s.manual.log
	}
	for _, c := range out.circuits {
		out.Entries = append(out.Entries, c.takeBatch(now, out.Rule))
	}
	return out
}

// dequeue moves circuits from queue to list until that is full. The caller holds mu.
func (s *Syncer) dequeue(list []*Circuit, queue map[*Circuit]struct{}) []*Circuit {
	for c := range queue {
		if len(list) == maxEntries {
			break
		}
		list = append(list, c)
		delete(s.urgent, c)
		delete(s.later, c)
	}
	return list
}

// send degrades the Syncer as soon as the reply is late, and goes on waiting for it.
func (s *Syncer) send(req *Request) (reply *Reply, late bool, err error) {
	timeout, began := s.client.timeout, time.Now()
	ctx, cancel := context.WithTimeout(s.client.ctx, 2*timeout+abandonAfter)
	defer cancel()
	type answer struct {
		reply *Reply
		err   error
	}
	answered := make(chan answer, 1)
	go func() {
		reply, err := s.client.backend.Exchange(ctx, req)
		answered <- answer{reply, err}
	}()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for extended := false; ; {
		select {
		case a := <-answered:
			return a.reply, late, a.err
		case <-ctx.Done():
			return nil, true, errSlow
		case <-timer.C:
			// If the timer itself is late, this process was paused: give the store more time.
			if !extended && time.Since(began) > timeout+timeout/2 {
				extended = true
				timer.Reset(timeout)
				continue
			}
			late = true
			s.degrade(errSlow)
		}
	}
}

// applyReply takes in a reply. It marks the circuits that have changed as stale
// before it marks the Syncer as fresh, so that no call trusts an old state.
func (s *Syncer) applyReply(out *outgoing, reply *Reply, inTime bool) {
	now := time.Now()
	for _, u := range reply.Unreadable {
		s.guard.Report(Event{Kind: StoreUnreadable, Circuit: u.Circuit, Cause: u.What})
	}
	wiped, recovered := s.applyManualLog(out, reply.Manual), out.trial && inTime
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
	rule := s.guard.Rule(now)
	for c := range circuits {
		c.takeBatch(now, rule)
		c.failBatch(now, rule)
	}
	if done != nil {
		close(done)
	}
}
