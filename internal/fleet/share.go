package fleet

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/gate"
)

const (
	// renewEvery is how often a share that is in use tells the store what it wants.
	renewEvery = 500 * time.Millisecond
	// lead is how long before its tickets run out a share asks for more. It is also the
	// least time between two requests that got less than they asked for.
	lead = 100 * time.Millisecond
	// retrySpacing is added to that for each instance, so that a large fleet asks no more often.
	retrySpacing = 2 * time.Millisecond
	// ticketGrace is how late a ticket may be used. It can put that much of a second's
	// attempts into the next.
	ticketGrace = 25 * time.Millisecond
	// overdueAfter is how long a request is out before an attempt that cannot wait goes without its answer.
	overdueAfter = 20 * time.Millisecond
	// headroom is how much more an instance asks for than it has been using.
	headroom = 1.5
	// backlogTime is how soon an instance would like to clear its queue.
	backlogTime = 500 * time.Millisecond
	// A share that goes unused is forgotten: soon if the store has its record, and otherwise
	// only when the store has been down for long.
	forgetAfter, forgetAloneAfter = 5 * time.Second, restAfter
	// seldom is a pace, in attempts a second.
	seldom = 3
	// maxDemand, in attempts a second, keeps the store's sums exact.
	maxDemand = 1e8
)

// A share is what an Allowance in use holds, and what it has been using. It decides when to
// ask the store, and for what. The Allowance's lock guards it.
type share struct {
	id     string
	serial int64
	timer  *time.Timer
	alarm  time.Time // when timer fires; zero if it is not set
	asking bool

	quota   gate.Quota
	most    int // places that this instance could use
	running int
	queued  int
	peak    int       // of running and queued, since the last request
	started int       // attempts since then
	pace    float64   // attempts a second, as of the last request
	used    time.Time // when an attempt last came or went
	asked   time.Time

	lease      Lease // as the store has it
	places     int
	tickets    []ticket      // by time
	pacedUntil int64         // see Grant.PacedUntil
	notBefore  time.Time     // of the next request, after one that was not met
	spare      *rate.Limiter // what alone is while an answer is overdue
	unmet      bool          // the last answer gave less than was asked for
	zero       time.Time     // of the store's clock, on this process's
	zeroStamp  int64

	// While the store does not answer, the share goes alone at the part that it last had.
	members   int     // in the last Grant; zero if there has been none
	fleetSize int     // as far as is known
	ratePart  float64 // of the rate; zero if it has none
	placePart float64
	alone     *rate.Limiter // nil while the store answers
}

// A ticket lets so many attempts start between two times.
type ticket struct {
	from, until time.Time
	count       int
}

func newShare(now time.Time, fleetSize int) *share {
	return &share{id: newID(), fleetSize: fleetSize + 1, asked: now.Add(-time.Second)}
}

func (s *share) note(now time.Time, need gate.Need) {
	if s.quota != need.Quota {
		if s.quota = need.Quota; s.alone != nil {
			s.alone = nil
			s.goAlone(now)
		}
	}
	s.most, s.queued, s.used = need.Most, need.Queued, now
	s.peak = max(s.peak, s.running+s.queued)
}

// take starts an attempt if it can. Otherwise retryAt is when time alone would let it, if known.
func (s *share) take(now time.Time) (retryAt time.Time, ok bool) {
	if s.places > 0 && now.After(s.local(s.lease.Expires)) && s.alone == nil {
		s.places = 0 // the process was suspended, and others may have them now
	}
	if s.quota.Concurrency > 0 && s.running >= s.room() {
		return time.Time{}, false
	}
	s.tickets = s.tickets[s.expired(now):]
	switch {
	case s.quota.Rate == 0:
	case len(s.tickets) > 0 && now.Before(s.tickets[0].from):
		return s.tickets[0].from, false
	case len(s.tickets) > 0:
		if s.tickets[0].count--; s.tickets[0].count == 0 {
			s.tickets = s.tickets[1:]
		}
		if s.alone != nil {
			s.alone.AllowN(now, 1)
		}
	case s.alone == nil:
		return time.Time{}, false
	case !s.alone.AllowN(now, 1):
		seconds := (1 - s.alone.TokensAt(now)) / float64(s.alone.Limit())
		return now.Add(time.Duration(min(seconds, time.Hour.Seconds())*float64(time.Second)) + 1), false
	}
	s.running++
	s.started++
	s.queued--
	return time.Time{}, true
}

// done ends an attempt. An instance that seldom calls keeps no places between calls.
func (s *share) done(now time.Time) {
	s.running--
	if s.used = now; s.running+s.queued == 0 && s.pace+float64(s.started) < seldom {
		s.places, s.peak = 0, 0
	}
}

func (s *share) expired(now time.Time) (n int) {
	for n < len(s.tickets) && now.After(s.tickets[n].until) {
		n++
	}
	return n
}

// room returns how many attempts may run at once.
func (s *share) room() int {
	if s.alone == nil {
		return min(s.places, s.quota.Concurrency)
	}
	return max(int(s.part(s.placePart)*float64(s.quota.Concurrency)), 1)
}

// part returns the part of a limit to go alone at, given the last that the store gave.
func (s *share) part(last float64) float64 {
	even := 1 / float64(s.fleetSize)
	if last == 0 {
		return even
	}
	return max(last, even/4) // its traffic may grow
}

// goAlone stops waiting for the store.
func (s *share) goAlone(now time.Time) {
	if s.alone != nil {
		return
	}
	if s.alone = s.ownBucket(); s.ratePart > 0 {
		// Instances lose the store together, and must not all send at that moment.
		s.alone.AllowN(now.Add(-time.Duration(rand.Float64()/float64(s.alone.Limit())*float64(time.Second))), s.alone.Burst())
	}
}

// ownBucket returns a full bucket for the share's part of the rate.
func (s *share) ownBucket() *rate.Limiter {
	part := s.part(s.ratePart)
	return rate.NewLimiter(rate.Limit(part*s.quota.Rate), max(int(part*float64(s.quota.Burst)), 1))
}

// lastChance keeps an attempt from failing for want of an answer that the store still owes,
// unless the last answer showed that the limit is used up.
func (s *share) lastChance(now time.Time) {
	overdue := s.asking && !s.unmet && now.Sub(s.asked) >= overdueAfter
	if s.alone == nil && (s.members == 0 || overdue) {
		// A new bucket for each late answer would add a burst each time.
		if fresh := s.ownBucket(); s.spare == nil {
			s.spare = fresh
		} else {
			s.spare.SetLimitAt(now, fresh.Limit())
			s.spare.SetBurstAt(now, fresh.Burst())
		}
		s.alone = s.spare
	}
}

// fail notes a request that had no answer. The store may have taken it, so the old lease is
// left to expire.
func (s *share) fail(now time.Time, retryAfter time.Duration) {
	s.goAlone(now)
	s.lease, s.started, s.asked, s.notBefore = Lease{}, 0, now, now.Add(retryAfter)
}

// holds reports whether the store has anything on record that others could use.
func (s *share) holds() bool { return s.lease.Wanted+s.lease.Held > 0 || s.pacedUntil != 0 }

func (s *share) idle() bool { return s.running+s.queued+s.started+s.peak == 0 }

func (s *share) forgetAt() time.Time {
	if s.alone != nil && s.members > 0 {
		return s.used.Add(forgetAloneAfter)
	}
	if s.alone != nil && s.quota.Rate > 0 { // until its bucket is full again
		return s.used.Add(max(forgetAfter, time.Duration(min(float64(s.alone.Burst())/float64(s.alone.Limit()), forgetAloneAfter.Seconds())*float64(time.Second))))
	}
	return s.used.Add(forgetAfter)
}

func (s *share) finished(now time.Time) bool {
	return s.running+s.queued == 0 && !now.Before(s.forgetAt())
}

// due returns when the share next needs attention.
func (s *share) due() time.Time {
	due := s.asked.Add(renewEvery)
	switch {
	case s.alone != nil && s.running+s.queued+s.started > 0:
		return s.notBefore
	case s.running+s.queued == 0 && (s.alone != nil || !s.holds()):
		return s.forgetAt()
	case s.lease.Held > s.places && s.running <= s.places:
		return s.asked // others may be waiting for the places that it has given up
	case s.short():
		return s.notBefore
	case s.quota.Concurrency > 0 && s.pacedUntil == 0:
		return due
	case s.pacedUntil == 0:
		return s.asked.Add(forgetAfter) // it asks when an attempt needs a ticket
	}
	runsOut := s.local(s.pacedUntil).Add(-lead)
	if s.quota.Concurrency > 0 && due.Add(time.Second).Before(runsOut) {
		runsOut = due.Add(time.Second)
	}
	return slices.MaxFunc([]time.Time{runsOut, s.notBefore}, time.Time.Compare)
}

// short reports whether attempts are waiting for something that the store may have.
func (s *share) short() bool {
	if s.queued == 0 {
		return false
	}
	if s.quota.Concurrency > 0 && s.running >= s.places {
		return s.running < min(s.most, s.quota.Concurrency)
	}
	return s.quota.Rate > 0 && len(s.tickets) == 0
}

// request returns the next Renewal, and from now on keeps to what that says.
func (s *share) request(now time.Time) *Renewal {
	// The pace is that since the last request, unless there is too little to go by.
	elapsed := now.Sub(s.asked).Seconds()
	if s.pace = s.pace*math.Exp(-elapsed) + float64(s.started)/max(elapsed, 1); s.started >= 4 {
		s.pace = float64(s.started) / max(elapsed, renewEvery.Seconds()/2)
	}
	s.serial++
	req := &Renewal{Sender: s.id, Serial: s.serial, Quota: s.quota, Old: s.lease, Pace: s.pace, PacedUntil: s.pacedUntil}
	ready := s.queued
	if s.quota.Concurrency > 0 {
		busiest := max(s.peak, s.running+s.queued)
		req.New.Wanted = min(busiest+busiest/4, s.most, s.quota.Concurrency)
		s.places = min(s.places, req.New.Wanted)
		req.New.Held = max(s.running, s.places)
		ready = min(ready, req.New.Wanted)
	}
	if s.quota.Rate > 0 && !s.idle() {
		req.New.Demand = min(headroom*s.pace+float64(max(ready-1, 0))/backlogTime.Seconds(), 2*s.quota.Rate, maxDemand)
		for _, t := range s.tickets[s.expired(now):] {
			ready -= t.count
		}
		req.Waiting = max(ready, 0)
	}
	s.asked, s.started, s.peak = now, 0, 0
	return req
}

// apply takes in the store's answer to req.
func (s *share) apply(req *Renewal, g *Grant, asked, answered time.Time) {
	s.setClock(g.Now, asked, answered)
	s.lease, s.places, s.pacedUntil, s.alone = req.New, g.Places, g.PacedUntil, nil
	s.lease.Expires, s.lease.Held = g.Expires, g.Held
	for _, t := range g.Tickets {
		from := s.local(t.At)
		until := from.Add(g.Slack + ticketGrace)
		// The answer may take longer than a ticket lasts, and must still be of use.
		if late := answered.Add(ticketGrace); t.At <= g.Now && until.Before(late) {
			until = late
		}
		s.tickets = append(s.tickets, ticket{from, until, t.Count})
	}
	slices.SortStableFunc(s.tickets, func(a, b ticket) int { return a.from.Compare(b.from) })

	s.members, s.fleetSize, s.ratePart, s.placePart = g.Members, g.Members, 0, 0
	if req.New.Demand > 0 {
		s.ratePart = min(req.New.Demand/g.Demand, 1)
	}
	if req.New.Wanted > 0 {
		s.placePart = float64(req.New.Wanted) / float64(g.Wanted)
	}

	retry := answered.Add(lead + time.Duration(g.Members)*retrySpacing)
	switch s.notBefore = answered; {
	case g.Places > 0 && g.Places < req.New.Wanted:
		s.notBefore = retry.Add(lead) // it has some places to work with
	case g.Places < req.New.Wanted, req.Waiting > 0 && len(g.Tickets) == 0:
		s.notBefore = retry
	}
	s.unmet = s.notBefore.After(answered)
}

// setClock corrects the reading of the store's clock, but no more than a round trip proves.
// Most of a slow one is on the way there or back, and would shift the tickets.
func (s *share) setClock(stamp int64, asked, answered time.Time) {
	at := s.local(stamp)
	switch {
	case s.zeroStamp == 0 || at.After(answered):
		at = answered
	case at.Before(asked):
		at = asked
	}
	s.zero, s.zeroStamp = at, stamp
}

func (s *share) local(stamp int64) time.Time {
	return s.zero.Add(time.Duration(stamp-s.zeroStamp) * time.Microsecond)
}
