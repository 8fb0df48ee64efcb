package gate

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"slices"
	"time"
)

const (
	// maxWants bounds the store's work for one question.
	maxWants = 256
	// maxPatience is the furthest ahead that a start is booked.
	maxPatience = time.Minute
	// minAhead is the least Question.Ahead.
	minAhead = 50 * time.Millisecond
	// renewEvery is how often the store is reminded of the places in use. It forgets them
	// after leaseLife at most.
	renewEvery, leaseLife = 500 * time.Millisecond, 6 * time.Second
	// askAgain is the least time between a question that failed and the next.
	askAgain = 100 * time.Millisecond
)

// consult starts asking the store, if there is anything to ask or tell and no question is out.
func (g *Gate) consult(now time.Time) {
	if !g.shared() || g.share.asking {
		return
	}
	if q, waiters := g.nextQuestion(now); q != nil {
		g.store.Go(func() { g.ask(q, waiters) })
	}
}

// ask goes on until there is nothing left to ask.
func (g *Gate) ask(q *Question, waiters []*waiter) {
	for q != nil {
		a := g.store.Ask(q)
		g.mu.Lock()
		now := time.Now()
		g.hear(now, q, waiters, a)
		q = nil
		if g.shared() {
			q, waiters = g.nextQuestion(now)
		}
		g.mu.Unlock()
	}
}

// nextQuestion returns the question that is due, and the waiters for its Wants. If none is due,
// it sets the timer.
func (g *Gate) nextQuestion(now time.Time) (*Question, []*waiter) {
	s, fleet := g.share, g.store.Fleet()
	s.owed.expire(now, &g.config)
	if g.queue.Len() == 0 {
		s.denial, s.nextAsk = "", time.Time{}
	}
	var waiters []*waiter
	var alarm time.Time
	if !g.alone(now) {
		waiters, alarm = g.choose(now)
	} else if g.queue.Len() > 0 {
		alarm = now.Add(askAgain) // to notice that the store is back
	}

	held := g.held()
	changed := held != s.storedPlaces || len(s.refunds)+len(s.owed.slots) > 0 || (s.nextInLine && g.queue.Len() == 0)
	renew := (held > 0 || !s.wentAlone.IsZero()) && now.Sub(s.asked) >= renewEvery
	mayTell := fleet.Reachable && now.Sub(s.failed) >= askAgain
	if len(waiters) > 0 || (mayTell && (changed || renew)) {
		s.asking, s.asked = true, now
		g.setTimer(lookAgain / 2)
		return g.question(now, waiters), waiters
	}

	switch {
	case held > 0 && mayTell:
		alarm = sooner(alarm, s.asked.Add(renewEvery))
	case fleet.Closed:
	case held > 0, s.storedPlaces != 0 && now.Sub(s.claimed) < leaseLife:
		alarm = sooner(alarm, now.Add(askAgain))
	case len(s.owed.slots) > 0:
		// The longer a gate has been idle, the less often it looks, so that the tenants of a
		// long outage do not all report at its end.
		alarm = sooner(alarm, now.Add(renewEvery+mathrand.N(min(max(now.Sub(s.wentAlone), 1), time.Hour))))
	}
	if !alarm.IsZero() {
		g.setTimer(alarm.Sub(now))
	} else if s.timer != nil {
		s.timer.Stop()
	}
	return nil, nil
}

// held returns how many of the fleet's places g has.
func (g *Gate) held() int {
	if !g.config.CountsSlots() {
		return 0
	}
	return g.inFlight + g.share.granted
}

// choose returns the waiters to ask for now, or else when there may be some. It turns away
// those that must wait for more than the store, and have no place in the queue.
func (g *Gate) choose(now time.Time) (waiters []*waiter, alarm time.Time) {
	s := g.share
	if g.queue.Len() == s.granted {
		return nil, time.Time{}
	}
	early := now.Before(s.nextAsk) && !g.answerMayDiffer()
	if early && s.full() {
		g.trim(0)
		return nil, s.nextAsk
	}
	most := min(g.queue.Len(), s.granted+maxWants)
	room, alarm := g.room(now, most, false)
	lastRoom, _ := g.room(now, most, true)
	for place := g.queue.Front(); place != nil; place = place.Next() {
		w, n := waiterAt(place), s.granted+len(waiters)
		if w.grant != nil {
			continue
		}
		if n >= lastRoom || (n >= room && !w.lastChance(now)) {
			break
		}
		waiters = append(waiters, w)
	}
	if len(waiters) < maxWants {
		g.trim(len(waiters))
	}
	if early {
		return nil, s.nextAsk
	}
	return waiters, alarm
}

// answerMayDiffer reports whether something has happened here that the last answer did not allow for.
// Some waiter must need a grant.
func (g *Gate) answerMayDiffer() bool {
	s := g.share
	if s.denial != NoRate {
		return g.held() < s.storedPlaces
	}
	next := g.queue.Front()
	for !waiterAt(next).needsGrant() {
		next = next.Next()
	}
	return len(s.refunds) > 0 || waiterAt(next).Cost < s.deniedCost
}

// trim turns away the last waiters while the queue is too long. The first few may be spared.
func (g *Gate) trim(spared int) {
	s := g.share
	excess := g.queue.Len() - s.granted - spared - max(g.config.Queue-s.booked, 0)
	for place := g.queue.Back(); excess > 0; {
		w := waiterAt(place)
		place = place.Prev()
		if w.grant == nil {
			g.refuse(w, QueueFull)
			excess--
		}
	}
}

func (g *Gate) question(now time.Time, waiters []*waiter) *Question {
	s := g.share
	if s.id == "" {
		s.id = rand.Text()[:16]
	}
	s.serial++
	q := &Question{
		Sender: s.id, Serial: s.serial, Config: g.config, Ahead: minAhead + 2*s.roundTrip,
		Held: g.held(), SurePlaces: s.surePlaces, Refunds: s.refunds,
	}
	q.Config.Concurrency = g.fleetPlaces()
	if q.Held+len(waiters) > 0 {
		s.claimed = now
	}
	if s.granted == 0 {
		s.lastStart = time.Time{}
	}
	if s.lastStart.Sub(now) <= q.Ahead {
		s.bookedCost = 0
	}
	q.BookedCost = s.bookedCost
	s.refunds = nil // never sent twice: it is safer to lose one
	if s.spare != nil && (s.spare.start.Before(now) || g.config.Per > 0) {
		s.spare = nil
	}
	for i, w := range waiters {
		patience := maxPatience
		if !w.GiveUp.IsZero() {
			patience = min(max(w.GiveUp.Sub(now), 0), patience)
		}
		if w.NoWait || s.booked+i >= g.config.Queue {
			patience = min(patience, q.Ahead) // round trips bunch attempts that came apart
		}
		q.Wants = append(q.Wants, Want{Cost: w.Cost, Waited: now.Sub(w.Now), Patience: patience})
		if w.hurried(now) {
			q.SurePlaces = q.Config.Concurrency
		}
	}
	if len(waiters) > 0 && s.spare != nil && s.spare.suits(now, waiters[0]) {
		q.Wants[0].Cost = 0 // it needs only a place
	}
	s.known.expire(now, &g.config)
	switch {
	case s.recordLost:
		q.Known = slices.Clone(s.known.slots)
	case len(s.known.slots) > 0:
		q.Born = s.recordBorn
	}
	for _, slot := range s.owed.slots {
		q.Owed = append(q.Owed, Spend{slot.At - now.Sub(s.owed.zero).Microseconds(), slot.Cost})
	}
	return q
}

// hurried reports whether w has no more time to spare for a store that is new.
func (w *waiter) hurried(now time.Time) bool {
	return w.NoWait || (!w.GiveUp.IsZero() && now.Sub(w.Now) >= w.GiveUp.Sub(w.Now)/4)
}

func (g *Gate) setTimer(after time.Duration) {
	if g.share.timer == nil {
		g.share.timer = time.AfterFunc(after, g.ring)
		return
	}
	g.share.timer.Reset(after)
}

// ring does what the timer was set for. If an answer is slow, each waiter works out how long it can wait.
func (g *Gate) ring() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s := g.share; s.asking && !s.full() {
		for place := g.queue.Front(); place != nil; place = place.Next() {
			waiterAt(place).wake()
		}
	}
	g.consult(time.Now())
	g.wakeHead()
}
