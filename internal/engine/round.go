package engine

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
	// missedPolls make the circuits stale.
	missedPolls = 3
	// abandonAfter its timeout, a request is left to itself so that another can be tried.
	abandonAfter = 3 * time.Second

	errSlow = redact.Plain("no answer in time")
)

// A round is one request, with those who wait for it.
type round struct {
	Request
	circuits []*circuit
	done     chan struct{} // may be nil
	awaited  bool
	trial    bool // only a test of a degraded store
}

// exchange makes one round trip, and reports whether it found the client closed.
func (w *worker) exchange(poll bool) (clientClosed bool) {
	began := time.Now()
	r := w.gather(began, poll)
	reply, late, err := w.send(&r.Request)
	clientClosed = errors.Is(err, ErrBackendClosed)
	// A client that is closed behind an idle guard is a program that is ending.
	if err != nil && (r.awaited || !clientClosed) {
		w.degrade(err)
	}
	if err != nil {
		w.unsend(r.Forces)
		for _, c := range r.circuits {
			c.strand(time.Now(), r.Rule)
		}
	} else {
		w.apply(r, reply, !late)
	}
	if r.done != nil {
		close(r.done)
	}
	switch {
	case err == nil && !late:
		if r.Writes() {
			w.lastGood = began
		}
	case err == nil && !r.trial:
		w.nudge() // one slow answer, as on a new connection, may be all there is to it
	case w.degraded.Load():
		w.dismiss()
	}
	return clientClosed
}

// gather makes the next request. While degraded that is only a test of the store.
func (w *worker) gather(now time.Time, poll bool) *round {
	w.serial++
	trial := w.degraded.Load()
	r := &round{trial: trial, Request: Request{
		Name: w.guard.name, Instance: w.fleet.instance, Sender: w.id, Serial: w.serial,
		Test: trial || w.announced, Rule: &w.guard.settings(now).Breaker,
		Cursor: w.cursor, LedgerStamp: w.ledger.Stamp,
	}}
	if trial {
		return r
	}
	w.mu.Lock()
	select {
	case <-w.wake: // this request answers it
	default:
	}
	r.done, w.next = w.next, nil
	r.awaited = r.done != nil || len(w.urgent) > 0
	r.circuits = w.dequeue(r.circuits, w.urgent)
	if poll {
		r.circuits = w.dequeue(r.circuits, w.later)
	}
	if len(w.urgent) > 0 {
		w.nudge()
	}
	w.mu.Unlock()

	// The lock keeps a manual change from coming between the two halves.
	w.forcing.Lock()
	defer w.forcing.Unlock()
	r.Forces, w.unsent = w.unsent, Forces{}
	if w.restore || !r.Forces.Empty() {
		r.Restore = w.ledger
	}
	for _, c := range r.circuits {
		r.Entries = append(r.Entries, c.depart(now, r.Rule))
	}
	return r
}

// dequeue moves circuits from queue to list until that is full. The caller holds mu.
func (w *worker) dequeue(list []*circuit, queue map[*circuit]struct{}) []*circuit {
	for c := range queue {
		if len(list) == maxEntries {
			break
		}
		list = append(list, c)
		delete(w.urgent, c)
		delete(w.later, c)
	}
	return list
}

// send degrades the link as soon as the reply is late, and goes on waiting for it.
func (w *worker) send(req *Request) (reply *Reply, late bool, err error) {
	timeout, began := w.fleet.timeout, time.Now()
	ctx, cancel := context.WithTimeout(w.fleet.ctx, 2*timeout+abandonAfter)
	defer cancel()
	type answer struct {
		reply *Reply
		err   error
	}
	answered := make(chan answer, 1)
	go func() {
		reply, err := w.fleet.backend.Exchange(ctx, req)
		answered <- answer{reply, err}
	}()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for excused := false; ; {
		select {
		case a := <-answered:
			return a.reply, late, a.err
		case <-ctx.Done():
			return nil, true, errSlow
		case <-timer.C:
			// If the timer itself is late, it was this process that stood still.
			if !excused && time.Since(began) > timeout+timeout/2 {
				excused = true
				timer.Reset(timeout)
				continue
			}
			late = true
			w.degrade(errSlow)
		}
	}
}

// apply takes in a reply. The link turns fresh only once every circuit that may
// be out of date has been marked so.
func (w *worker) apply(r *round, reply *Reply, inTime bool) {
	now := time.Now()
	for _, u := range reply.Unreadable {
		w.guard.owner.Publish(Event{Kind: StoreUnreadable, Time: now, Circuit: u.Circuit, Cause: u.What})
	}
	wiped, recovered := w.adopt(r, reply.Ledger), r.trial && inTime
	if wiped || recovered || reply.AllChanged {
		w.distrustAll()
	}
	read := make(map[string]bool, len(r.circuits))
	for _, c := range r.circuits {
		read[c.key] = true
	}
	for _, key := range reply.Changed {
		if !read[key] {
			w.changed(key)
		}
	}
	w.cursor = reply.Cursor
	if !r.trial {
		w.trust(now.Add(missedPolls*w.fleet.interval + w.fleet.timeout))
	}
	if recovered {
		w.freshFor.Store(0) // until the forces have been exchanged too
		w.mu.Lock()
		w.setDegraded(false)
		w.mu.Unlock()
		w.nudge()
	}
	if w.announced && inTime {
		w.announced = false
		w.guard.owner.Publish(Event{Kind: StoreUp, Time: now, Logged: !w.fleet.noteUp()})
	}
	for i, c := range r.circuits {
		c.arrive(now, r.Rule, &r.Entries[i], &reply.Views[i])
	}
}

// dismiss lets go of everyone who waits for a request that will not be sent.
func (w *worker) dismiss() {
	w.mu.Lock()
	circuits, done := w.urgent, w.next
	w.urgent, w.next = map[*circuit]struct{}{}, nil
	w.mu.Unlock()
	now := time.Now()
	rule := &w.guard.settings(now).Breaker
	for c := range circuits {
		c.depart(now, rule)
		c.strand(now, rule)
	}
	if done != nil {
		close(done)
	}
}
