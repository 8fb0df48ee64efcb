package gate

import (
	"cmp"
	"container/list"
	"context"
	"math"
	"slices"
	"time"
)

// A waiter is a Request in the queue. The Gate's lock guards it.
type waiter struct {
	Request
	woken   chan struct{}
	recheck bool
	place   *list.Element // nil once it has left the queue
	grant   *grant        // nil unless the store has let it start
	refused error         // why it was taken out of the queue
}

func (w *waiter) lastChance(now time.Time) bool { return !w.GiveUp.IsZero() && !now.Before(w.GiveUp) }

func waiterAt(place *list.Element) *waiter {
	w, _ := place.Value.(*waiter)
	return w
}

// wait queues r. It releases the lock only while it sleeps, or runs r.Check.
func (g *Gate) wait(ctx context.Context, r Request) (Permit, error) {
	w := &waiter{Request: r, woken: make(chan struct{}, 1), recheck: true}
	w.place = g.queue.PushBack(w)
	g.queuedCost += r.Cost
	if r.Ahead {
		g.queue.MoveToFront(w.place)
		g.queue.MoveAfter(w.place, cmp.Or(g.lastAhead, w.place))
		g.lastAhead = w.place
	}
	defer func() {
		g.leave(w)
		g.consult(time.Now())
		g.wakeHead()
	}()
	timer := time.AfterFunc(math.MaxInt64, w.wake)
	defer timer.Stop()
	for {
		if w.refused != nil {
			return Permit{}, w.refused
		}
		if err := ctx.Err(); err != nil {
			return Permit{}, err
		}
		if w.recheck && r.Check != nil {
			w.recheck = false
			if err := g.check(r.Check); err != nil {
				return Permit{}, err
			}
			continue
		}
		now := time.Now()
		permit, alarm, over, err := g.turn(now, w, g.queue.Front() == w.place)
		if over {
			return permit, err
		}
		g.consult(now)
		if !alarm.IsZero() {
			timer.Reset(alarm.Sub(now))
		}
		g.mu.Unlock()
		select {
		case <-w.woken:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
}

// leave takes w out of the queue, if it is there.
func (g *Gate) leave(w *waiter) {
	if w.place == nil {
		return
	}
	g.dropGrant(w, false)
	if g.lastAhead == w.place {
		g.lastAhead = w.place.Prev()
	}
	g.queue.Remove(w.place)
	w.place = nil
	g.queuedCost -= w.Cost
	if g.queue.Len() == 0 {
		g.queuedCost = 0 // huge costs are rounded
	}
}

// refuse ends w's wait with err.
func (g *Gate) refuse(w *waiter, err error) {
	g.leave(w)
	w.refused = err
	w.wake()
}

func (g *Gate) check(c Checker) error {
	g.mu.Unlock()
	defer g.mu.Lock()
	return c.Check()
}

// turn ends w's wait if it can. Otherwise alarm is when w should look
// again, or zero for never. The waiter at the head of the queue keeps time for all.
func (g *Gate) turn(now time.Time, w *waiter, head bool) (_ Permit, alarm time.Time, over bool, _ error) {
	next, lastChance := w.GiveUp, w.lastChance(now)
	var minute time.Time
	if head && w.ConfigAt != nil {
		g.configure(now, w.ConfigAt(now))
		minute = now.Truncate(time.Minute).Add(time.Minute)
	}
	if w.grant != nil {
		return g.grantedTurn(now, w)
	}
	if err := g.config.checkCost(w.Cost); err != nil {
		return Permit{}, now, true, err // the limit has been lowered
	}
	if g.shared() && !g.alone(now) {
		permit, alarm, over, err := g.askingTurn(now, w)
		return permit, sooner(alarm, minute), over, err
	}
	if head || lastChance || w.NoWait {
		permit, retryAt, ok := g.admit(now, w.Cost, lastChance)
		if ok {
			return permit, now, true, nil
		}
		next = sooner(next, retryAt)
	}
	if head && g.shared() {
		g.trim(0) // w will find out if it is among those refused
	}
	switch err := g.hopeless(now, &w.Request, 0); {
	case err != nil:
		return Permit{}, now, true, err
	case lastChance:
		return Permit{}, now, true, NoTime
	case w.NoWait:
		return Permit{}, now, true, QueueFull // it was waiting only for the store
	}
	return Permit{}, sooner(next, minute), false, nil
}

// sooner returns the earlier of two times, of which zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (g *Gate) wakeHead() {
	if head := g.queue.Front(); head != nil {
		waiterAt(head).wake()
	}
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// Recheck has every waiter run its Check. Those that pass keep their places.
func (g *Gate) Recheck() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for place := g.queue.Front(); place != nil; place = place.Next() {
		w := waiterAt(place)
		w.recheck = true
		w.wake()
	}
}

// AtRest reports whether a new Gate would do as g does, but for what an adaptive limit has learnt.
func (g *Gate) AtRest(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.share != nil && g.share.asking {
		return false
	}
	return g.inFlight+g.queue.Len() == 0 && !g.paused.After(now) && g.unspent(now)
}
