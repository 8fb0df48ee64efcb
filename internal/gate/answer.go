package gate

import (
	"math/rand/v2"
	"slices"
	"time"
)

// The store cannot tell that a place is free, so those waiting ask again after an eighth of the
// time that they have waited, within these bounds.
const minPoll, maxPoll = 5 * time.Millisecond, 250 * time.Millisecond

// hear takes in the answer to q, which is nil if there was none.
func (g *Gate) hear(now time.Time, q *Question, waiters []*waiter, a *Answer) {
	s := g.share
	defer g.wakeHead()
	wasFull := s.full()
	s.asking = false
	if a == nil || len(waiters) > 0 {
		s.denial, s.deniedCost, s.nextAsk = "", 0, time.Time{}
	}
	if a == nil {
		s.failed, s.storedPlaces, s.nextInLine = now, -1, false
		if wasFull {
			// Instances lose the store together, and must not all send at the same moments.
			g.bucket.add(now, &g.config, rand.Float64()*float64(g.instances()-1))
		}
		return
	}
	s.recordLost = a.Lost
	if a.Lost {
		s.refunds = append(s.refunds, q.Refunds...)
		return
	}
	g.learn(now, q, a)

	for i, at := range a.Starts {
		w, wait := waiters[i], time.Duration(at-a.Now)*time.Microsecond
		to := grant{start: now.Add(wait), cost: w.Cost}
		if q.Config.Per > 0 {
			to.spent = Spend{at, w.Cost}
		} else if q.Wants[i].Cost < w.Cost {
			to, s.spare = *s.spare, nil
		}
		to.booked = to.start.Sub(now) > q.Ahead
		if w.needsGrant() {
			g.giveGrant(w, to)
		} else {
			g.passOn(now, to)
		}
		s.lastStart = latest(s.lastStart, to.start)
		if to.booked {
			s.bookedCost += to.cost
		}
	}
	if s.lastStart.Sub(now) > q.Ahead {
		s.denial = NoRate
	}
	// A turn at a quota may have room for those that come later. A turn at a bucket has not.
	if a.Denial == NoRate || (s.denial == NoRate && q.Config.Per == 0) {
		s.nextAsk = s.lastStart.Add(-q.Ahead / 2)
	}
	if a.Denial != "" {
		g.deny(now, waiters[len(a.Starts):], a)
	}
}

// learn keeps what a says of the fleet, for the time when there is no store to ask.
func (g *Gate) learn(now time.Time, q *Question, a *Answer) {
	s := g.share
	s.roundTrip, s.answered = now.Sub(s.asked), now
	s.othersPlaces, s.nextInLine, s.recordBorn = a.Others, a.NextInLine, a.Born
	s.storedPlaces = 0
	if q.Config.Concurrency > 0 {
		s.storedPlaces = q.Held + len(a.Starts)
	}
	if !a.New {
		s.surePlaces = s.storedPlaces
	}
	for _, told := range q.Owed {
		told.At += s.asked.Sub(s.owed.zero).Microseconds()
		s.owed.refund(&q.Config, told)
	}
	s.owed.slots = slices.DeleteFunc(s.owed.slots, func(slot Spend) bool { return slot.Cost == 0 })
	if g.alone(now) {
		return // the answer lacks what the others have yet to tell
	}
	s.wentAlone = time.Time{}
	s.known = window{zero: now.Add(-time.Duration(a.Now) * time.Microsecond), slots: a.Spent}
	g.window.slots = slices.Clone(s.owed.slots)
	g.bucket = bucket{a.Taken, now}
}

// deny turns away those of the waiters that cannot wait, and sets when to ask again for the rest.
func (g *Gate) deny(now time.Time, waiters []*waiter, a *Answer) {
	s, next := g.share, waiters[0]
	if a.Denial != Recovering {
		for _, w := range waiters {
			if err := g.whyNotWait(now, w, a.Denial, w == next); err != nil && w.needsGrant() {
				g.refuse(w, err)
			}
		}
	}
	if !next.needsGrant() {
		return // those behind it may cost less
	}
	poll := min(max(now.Sub(next.Now)/8, minPoll), maxPoll)
	poll -= rand.N(poll / 2)
	if a.NextInLine {
		poll /= 4
	}
	switch {
	case a.Denial != NoRate:
		s.nextAsk = latest(s.nextAsk, now.Add(poll))
	case len(a.Starts) == 0:
		bookable := g.rateAt(now, next.Cost, 1).Add(-maxPatience)
		s.nextAsk = latest(s.nextAsk, sooner(bookable, now.Add(maxPatience)), now.Add(poll))
	}
	s.denial, s.deniedCost = a.Denial, next.Cost
	if s.full() {
		g.trim(0)
	}
}

// whyNotWait returns why a waiter that got no grant cannot wait for the next answer, or nil.
func (g *Gate) whyNotWait(now time.Time, w *waiter, d Denial, first bool) error {
	if err := g.hopeless(now, &w.Request, 0); err != nil {
		return err
	}
	switch {
	case d == NoRate && !first && !g.rateAt(now, w.Cost, 1).After(now):
		return nil // only the one before it did not fit
	case w.NoWait || g.config.Queue < 0:
		return QueueFull
	case w.lastChance(now):
		return NoTime
	default:
		return nil
	}
}
