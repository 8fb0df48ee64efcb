package engine

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/redact"
)

const (
	// maxEntries keeps each request short. With the interval it also caps the load
	// of healthy traffic, however many circuits that is spread over.
	maxEntries = 64
	// restAfter without a use, the worker ends. A guard that is dropped is then garbage.
	restAfter = 5 * time.Minute
	// missedPolls make the circuits stale.
	missedPolls = 3
	// abandonAfter its timeout, a request is left to itself so that another can be tried.
	abandonAfter = 3 * time.Second

	errSlow = redact.Plain("no answer in time")
)

// worker is the state of the goroutine that talks to a link's backend.
type worker struct {
	*link
	serial      int64
	cursor      int64
	forcesStamp int64
	forces      Forces    // the fleet's, as last read
	restore     bool      // the backend has lost them
	lastGood    time.Time // when the last write that went well began
	announced   bool      // the present outage
	// announcements keeps a store that comes and goes from flooding the log.
	announcements *rate.Limiter
}

func newWorker(l *link) worker {
	return worker{link: l, announcements: rate.NewLimiter(rate.Every(time.Minute), 3)}
}

// A round is one request, with those who wait for it.
type round struct {
	Request
	circuits []*circuit
	done     chan struct{} // may be nil
	awaited  bool
}

func (w *worker) run(done chan<- struct{}) {
	defer close(done)
	w.cursor, w.forcesStamp, w.forces, w.restore = Unknown, Unknown, Forces{}, false
	w.distrustAll()
	ticker := time.NewTicker(w.fleet.interval)
	defer ticker.Stop()
	uses, usedAt := int64(0), time.Now()
	for poll := true; ; {
		if clientClosed := w.exchange(poll); clientClosed && w.rest() {
			return
		}
		select {
		case <-w.wake:
			poll = false
		case <-ticker.C:
			poll = true
			if n := w.guard.totals[Fires].Load() + w.looks.Load(); n != uses {
				uses, usedAt = n, time.Now()
			} else if time.Since(usedAt) >= restAfter && w.rest() {
				return
			}
		case <-w.fleet.closing:
			w.finish()
			return
		}
	}
}

// rest marks the worker as gone, unless it has just been given something to do.
func (w *worker) rest() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.urgent) > 0 || w.next != nil {
		return false
	}
	if w.running = false; w.usable() {
		w.freshFor.Store(0)
	}
	w.fleet.leave(w.link)
	return true
}

// finish stores what is left as the fleet closes.
func (w *worker) finish() {
	for !w.degraded.Load() && w.fleet.ctx.Err() == nil && w.hasWork() {
		if clientClosed := w.exchange(true); clientClosed {
			break
		}
	}
	w.dismiss()
	w.fleet.leave(w.link)
}

func (w *worker) hasWork() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.urgent)+len(w.later) > 0 || w.next != nil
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
		w.fail(r)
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
	case err == nil && !r.Test:
		w.nudge() // one slow answer, as on a new connection, may be all there is to it
	case w.degraded.Load():
		w.dismiss()
	}
	return clientClosed
}

// gather makes the next request. While degraded that is only a test of the store.
func (w *worker) gather(now time.Time, poll bool) *round {
	w.serial++
	r := &round{Request: Request{
		Name: w.guard.name, Instance: w.fleet.instance, Sender: w.id, Serial: w.serial,
		Test: w.degraded.Load(), Rule: &w.guard.settings(now).Breaker,
		Cursor: w.cursor, ForcesStamp: w.forcesStamp,
	}}
	if r.Test {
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

	w.forcing.Lock()
	r.Forces, w.unsent = w.unsent, Forces{}
	w.forcing.Unlock()
	if w.restore || !r.Forces.Empty() {
		r.Restore = w.forces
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
	w.applyForces(r, reply)
	w.forcing.Lock()
	w.unstored.Store(!w.unsent.Empty())
	w.forcing.Unlock()
	recovered := r.Test && inTime
	if reply.AllChanged || recovered {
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
	if !r.Test {
		w.trust(now.Add(missedPolls*w.fleet.interval + w.fleet.timeout))
	}
	if recovered {
		w.freshFor.Store(0) // until the forces have been exchanged too
		w.degraded.Store(false)
		if w.announced {
			w.announced = false
			w.guard.owner.Publish(Event{Kind: StoreUp, Time: now, Logged: !w.fleet.noteUp()})
		}
		w.nudge()
	}
	for i, c := range r.circuits {
		c.arrive(now, r.Rule, &r.Entries[i], &reply.Views[i])
	}
}

func (w *worker) applyForces(r *round, reply *Reply) {
	w.restore = false
	if reply.ForcesStamp == w.forcesStamp {
		return
	}
	// Stamps only rise, so the store has lost data. That must not undo what someone
	// did by hand.
	if reply.ForcesStamp < w.forcesStamp && r.Restore.Empty() {
		w.restore = true
		w.nudge()
		return
	}
	w.forcesStamp, w.forces = reply.ForcesStamp, reply.Forces
	w.forcing.Lock()
	defer w.forcing.Unlock()
	var inForce Forces
	inForce.add(w.forces)
	inForce.add(w.unsent)
	w.guard.impose(inForce)
}

// fail deals with a request that got no reply.
func (w *worker) fail(r *round) {
	w.forcing.Lock()
	var unsent Forces
	unsent.add(r.Forces)
	unsent.add(w.unsent)
	w.unsent = unsent
	w.forcing.Unlock()
	for _, c := range r.circuits {
		c.strand(time.Now(), r.Rule)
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

func (w *worker) degrade(err error) {
	w.degraded.Store(true)
	if !w.announced && !w.fleet.closed.Load() && w.announcements.Allow() {
		now := time.Now()
		w.announced = true
		w.guard.owner.Publish(Event{
			Kind: StoreDown, Time: now, Cause: redact.Cause(err), Logged: !w.fleet.noteDown(now, w.lastGood),
		})
	}
}

// distrustAll has each circuit read before its next call, or else by some poll.
func (w *worker) distrustAll() {
	circuits, _ := w.guard.circuits.all()
	for _, c := range circuits {
		c.mu.Lock()
		c.shared.distrust()
		w.sometime(c)
		c.mu.Unlock()
	}
}
