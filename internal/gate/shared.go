package gate

import (
	"cmp"
	"context"
	"time"
)

const (
	// othersLast is how long the places that others held are believed to be in use, without the store.
	othersLast = 2 * time.Second
	// lookAgain is the gap between the looks of a waiter that no event is sure to wake.
	lookAgain = 10 * time.Millisecond
)

// A share is a Gate's part in limits that a fleet shares. The Gate's lock guards it.
//
// Every attempt joins the queue, and waits for a grant from the store. One question is out at
// a time, for all that are waiting. Without the store the Gate goes alone: it carries on from
// the last answer, as if every instance did as it does.
type share struct {
	id     string
	serial int64
	timer  *time.Timer

	asking     bool
	asked      time.Time     // when the last question left
	claimed    time.Time     // when the last left that could have taken or renewed a place
	roundTrip  time.Duration // how long the last answer took
	nextAsk    time.Time     // for the attempts that are waiting
	denial     Denial        // in the last answer; empty if no one is waiting because of it
	deniedCost float64       // of the first that the rate had no room for
	nextInLine bool          // the store keeps a place for one of them

	granted      int       // waiters that have a grant
	booked       int       // those of them that are waiting for the rate
	lastStart    time.Time // of their grants
	bookedCost   float64   // since lastStart was last near
	storedPlaces int       // as the store has it; negative if that is unknown
	surePlaces   int       // storedPlaces, as it last was while the store was not new
	refunds      []Spend
	spare        *grant // a start whose waiter has left; it holds no place

	// What the last answer said of the fleet. Its bucket is the Gate's.
	othersPlaces int
	answered     time.Time
	known        window
	recordBorn   int64
	recordLost   bool // the store must be given known again

	failed    time.Time // when a question last had no answer
	wentAlone time.Time // when an attempt last did; zero if the store has been heard since
	owed      window    // what those spent, and the store has not been told
}

// A grant is the store's leave for one attempt.
type grant struct {
	start  time.Time
	cost   float64
	spent  Spend // of a quota
	booked bool  // start was not near
}

// Share has g take its rate and its places from s, whenever its Config is Shared. It must
// come before any other use of g.
func (g *Gate) Share(s Store) { g.store = s }

// shared reports whether the limits in force are the fleet's. If so, g.share is set.
func (g *Gate) shared() bool {
	return g.store != nil && g.config.Shared && (g.config.Rate > 0 || g.config.CountsSlots())
}

// alone reports whether a shared Gate must do without grants. After an outage, those that have
// gone alone stop together, or the first would take what the others are still using.
func (g *Gate) alone(now time.Time) bool {
	s, fleet := g.share, g.store.Fleet()
	return !fleet.Reachable || now.Sub(s.failed) < askAgain || (fleet.Rejoining && !s.wentAlone.IsZero())
}

// instances returns among how many an attempt that has no grant must divide the limits.
func (g *Gate) instances() int {
	if !g.shared() {
		return 1
	}
	return g.store.Fleet().Instances
}

// fleetPlaces returns the fleet's concurrency. A limit that the vendor states is the account's.
func (g *Gate) fleetPlaces() int {
	if g.config.Adaptive {
		return min(cmp.Or(g.adaptive.stated, g.config.Concurrency), g.config.Concurrency)
	}
	return g.config.Concurrency
}

// ownPlaceFree reports whether a place is free to an attempt that has no grant. If not,
// retryAt is as for admit.
func (g *Gate) ownPlaceFree(now time.Time) (retryAt time.Time, free bool) {
	s, all := g.share, g.fleetPlaces()
	own := max(all/g.instances(), 1)
	if until := s.answered.Add(othersLast); now.Before(until) {
		own, retryAt = min(own, all-s.othersPlaces), until
	}
	return retryAt, all == 0 || g.held() < own
}

// full reports whether the fleet was at its limit when last asked.
func (s *share) full() bool { return s.denial == NoRate || s.denial == NoPlace }

// acquireShared is Acquire for shared limits. Any attempt may join the queue, which is cut to
// its bound once it is known who must wait for more than an answer.
func (g *Gate) acquireShared(ctx context.Context, r Request, before float64) (_ Permit, waited bool, _ error) {
	if g.queue.Len() > 0 { // otherwise the last answer may be old
		if err := g.hopeless(r.Now, &r, before); err != nil {
			return Permit{}, false, err
		}
	}
	if g.alone(r.Now) {
		g.wakeHead() // which cuts the queue if it cannot go
	}
	permit, err := g.wait(ctx, r)
	return permit, true, err
}

// grantedTurn is turn for a waiter that has a grant.
func (g *Gate) grantedTurn(now time.Time, w *waiter) (_ Permit, alarm time.Time, over bool, _ error) {
	if now.Before(w.grant.start) {
		if g.shared() && g.alone(now) {
			g.trim(0)
		}
		return Permit{}, w.grant.start, false, nil
	}
	if room, _ := g.room(now, 1, true); room == 0 {
		// A pause has begun, or the limit has been lowered, so no other waiter could use it either.
		g.share.refund(w.grant.spent)
		g.dropGrant(w, true)
		return Permit{}, now, false, nil
	}
	permit := g.enter(w.grant.spent)
	permit.granted = true
	g.dropGrant(w, true)
	return permit, now, true, nil
}

func (g *Gate) giveGrant(w *waiter, to grant) {
	w.grant = &to
	g.queuedCost -= w.Cost
	g.share.granted++
	if to.booked {
		g.share.booked++
	}
	w.wake()
}

// dropGrant undoes giveGrant, if there is anything to undo. The grant is passed on unless it is finished.
func (g *Gate) dropGrant(w *waiter, finished bool) {
	if w.grant == nil {
		return
	}
	g.queuedCost += w.Cost
	g.share.granted--
	if w.grant.booked {
		g.share.booked--
	}
	if !finished {
		g.passOn(time.Now(), *w.grant)
	}
	w.grant = nil
}

// passOn finds a use for a grant that its waiter does not need. A bucket cannot take one back,
// since later starts are booked behind it. Under overload it is the oldest waiters that get the
// grants and also those that leave, so nearly all of the rate would be lost.
func (g *Gate) passOn(now time.Time, to grant) {
	if to.spent.Cost > 0 {
		g.share.refund(to.spent)
		return
	}
	for place := g.queue.Front(); place != nil; place = place.Next() {
		w := waiterAt(place)
		gains := w.grant == nil || (w.grant.booked && to.start.Before(w.grant.start))
		if gains && to.suits(now, w) {
			g.dropGrant(w, false)
			g.giveGrant(w, to)
			return
		}
	}
	if g.share.spare == nil && to.start.After(now) {
		g.share.spare = &to
	}
}

// suits reports whether to covers w's cost, and starts in time for it.
func (to *grant) suits(now time.Time, w *waiter) bool {
	inTime := w.GiveUp.IsZero() || !to.start.After(latest(w.GiveUp, now))
	return inTime && !w.NoWait && w.Cost > 0 && w.Cost <= to.cost
}

func (w *waiter) needsGrant() bool { return w.place != nil && w.grant == nil }

func (s *share) refund(spent Spend) {
	if spent.Cost > 0 {
		s.refunds = append(s.refunds, spent)
	}
}

// askingTurn is turn for a waiter that needs a grant.
func (g *Gate) askingTurn(now time.Time, w *waiter) (_ Permit, alarm time.Time, over bool, _ error) {
	s, lastChance := g.share, w.lastChance(now)
	room, _ := g.room(now, s.granted+1, lastChance)
	blocked := s.full() || room <= s.granted
	switch {
	case !w.GiveUp.IsZero() && g.paused.After(latest(w.GiveUp, now)):
		return Permit{}, now, true, TooSoon{NoTime, g.paused}
	case blocked && lastChance:
		return Permit{}, now, true, NoTime
	case blocked && w.NoWait:
		return Permit{}, now, true, QueueFull
	case lastChance:
		g.queue.MoveToFront(w.place) // so that the next question is for it
		alarm = now.Add(lookAgain)
	case w.NoWait:
		alarm = now.Add(lookAgain)
	default:
		alarm = w.GiveUp
	}
	g.consult(now)
	if blocked || !s.asking || w.Deadline.IsZero() {
		return Permit{}, alarm, false, nil
	}

	// A slow store may take half of the time that the attempt has left.
	since := latest(s.asked, w.Now)
	if overdue := since.Add(w.Deadline.Sub(since) / 2); now.Before(overdue) {
		return Permit{}, sooner(alarm, overdue), false, nil
	}
	permit, retryAt, ok := g.admit(now, w.Cost, lastChance)
	return permit, sooner(alarm, retryAt), ok, nil
}
