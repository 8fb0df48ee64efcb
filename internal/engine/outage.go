package engine

import (
	"time"

	"github.com/holdfast/holdfast/internal/gate"
)

const (
	// evidenceLife is how long failures show an outage if no attempt follows them.
	evidenceLife = 10 * time.Second
	// quietHold is how long a hold can last without being reported.
	quietHold = time.Second
)

// An outage is a time in which the vendor looks down for one part.
type outage struct {
	since     time.Time
	until     time.Time // when it outlasts Retry.Hold
	notBefore time.Time // by the vendor's word
	first     uint64    // the number of its first attempt
	throttled bool      // its latest failure was a 429, which never opens a circuit
	cause     string
	over      bool // it has outlasted Retry.Hold, so no call waits
	alarmSet  bool
	held      int64 // calls that have waited
}

// holding reports whether calls wait for p's vendor.
func (p *part) holding() bool { return p != nil && p.outage != nil && !p.outage.over }

// A numberIn is an attempt's place in the order in which those of one part started.
type numberIn struct {
	part   *part
	number uint64
}

func (a *Attempt) numberIn(p *part) uint64 {
	if places := a.extras().inParts; places != nil {
		for _, place := range places {
			if place.part == p {
				return place.number
			}
		}
	}
	return a.number
}

// number gives an attempt that is starting its places.
func (c *Call) number(a *Attempt) {
	t := &c.circuit.parts
	if a.number = t.started.Add(1); t.inUse.Load() {
		c.numberInParts(a)
	}
}

func (c *Call) numberInParts(a *Attempt) {
	t, label := &c.circuit.parts, c.label()
	t.mu.Lock()
	defer t.mu.Unlock()
	places := new([groupsOfLabel]numberIn)
	a.extras().inParts = places
	for i, p := range t.find(label) {
		if p != nil {
			p.started++
			places[i] = numberIn{p, p.started}
		}
	}
}

// noteSuccess ends the outages that a's success disproves.
func (a *Attempt) noteSuccess(now time.Time) {
	c, circuit := a.call, a.call.circuit
	t := &circuit.parts
	if !t.inUse.Load() {
		return
	}
	label := c.label()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.find(label) {
		if p == nil {
			continue
		}
		number := a.numberIn(p)
		if p.outage != nil && number < p.outage.first {
			continue // it began before the trouble did
		}
		p.longWait = longWait{}
		if p.streak.succeeded(number); p.outage != nil {
			// If an answer takes this long, each call needs all the time that it has left.
			slow := a.took >= c.Settings.thirdOfTotal()
			if circuit.endOutage(now, p, "a call succeeded"); slow && p.gate != nil {
				p.gate.Lift()
			}
		}
		if p.spread, p.callSpread, p.failedCalls = (spread{}), (spread{}), 0; p.streak.quiet() && p.idle(now) && !p.shut() {
			t.remove(p)
		}
	}
	t.sweep(now, &c.Settings.Breaker)
}

// noteFailure takes the verdict on an attempt that did not succeed, and begins a hold if
// it shows an outage. Only a failure that waiting could mend is evidence of one.
func (a *Attempt) noteFailure(now time.Time, v *Verdict) {
	c, circuit := a.call, a.call.circuit
	t := &circuit.parts
	c.trouble().id.CompareAndSwap(0, a.number)
	e := ended{call: c.trouble().id.Load(), began: a.Start(), fault: Ours}
	if v.showsOutage(c.Function) && !c.noteLongWait(now, v) {
		e.fault = v.Fault
	} else if !t.inUse.Load() {
		return
	}
	label, route := c.label(), ""
	if e.fault != Ours {
		route = c.Work.RouteName()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, group := range label.groups() {
		if e.fault != Ours {
			t.add(now, group, route)
		}
	}
	fault := e.fault
	covered := false // by the outage of a wider part
	for _, p := range t.find(label) {
		if p == nil {
			continue
		}
		circuit.expireEvidence(e.began, p)
		if e.fault = fault; fault == Throttled && c.Settings.Limit.PerTenant && p.label.Credential == 0 {
			e.fault = Ours // however many tenants are throttled, the others have their own allowance
		}
		e.number = a.numberIn(p)
		first, isOutage := p.streak.add(e)
		if e.fault == Ours || e.number <= p.streak.lastGood {
			continue
		}
		p.lastFailure = now
		p.spread.add(label.concerns(e.fault))
		if p.outage != nil {
			p.streak.unrated = min(p.streak.unrated, p.streak.needed()) // these failures are not random
		} else if isOutage && !covered && p.spread.covers(p.label) {
			p.outage = &outage{since: first.began, until: first.began.Add(c.Settings.Retry.Hold), first: first.number, over: c.Settings.Retry.Hold == 0}
		}
		if p.outage != nil {
			covered = true
			a.prolong(now, p, v)
		}
	}
}

// showsOutage reports whether v is a failure that waiting could mend.
func (v *Verdict) showsOutage(function bool) bool {
	if function && v.Fault == Vendor {
		return false // only its mark can say that a function's error is the vendor's
	}
	return v.Transient && !v.Unstarted && (v.Fault == Throttled || v.Fault > Account)
}

// prolong tells p's outage, and its gate, of one more failure.
func (a *Attempt) prolong(now time.Time, p *part, v *Verdict) {
	o := p.outage
	if o.throttled, o.cause = v.Fault == Throttled, v.Cause(); v.After > 0 {
		o.notBefore = now.Add(v.After)
	}
	if o.notBefore.After(o.until) {
		o.until = now // the vendor itself says that waiting is pointless
	}
	if o.over {
		return
	}
	held := gate.Outage{Since: o.since, Until: o.until, NotBefore: o.notBefore, Tried: a.Start(), Harmless: v.NoEffect}
	// A probe that has lasted well beyond the time that failures take is probably being served.
	if trust, usual := a.vendorTime(now.Sub(a.call.Start()))*3/2+time.Second, a.call.circuit.latency.usual(now.UnixNano()); usual == 0 || usual > trust {
		held.TrustAfter = trust
	}
	if p.gate == nil {
		p.gate = new(gate.Gate)
	}
	p.gate.Hold(now, held)
}

// expireEvidence forgets failures that nothing has borne out for a while.
func (c *circuit) expireEvidence(now time.Time, p *part) {
	if p.waiting > 0 || now.Sub(p.lastFailure) <= evidenceLife || (p.outage != nil && now.Before(p.outage.notBefore.Add(evidenceLife))) {
		return
	}
	if p.streak.ended, p.spread = nil, (spread{}); p.outage != nil {
		c.endOutage(now, p, "no more calls came")
		p.gate = nil
	}
}

// endOutage lets p's calls go again.
func (c *circuit) endOutage(now time.Time, p *part, cause string) {
	if p.gate != nil {
		p.gate.Resume(now)
	}
	c.announceEnd(now, p, cause)
	p.outage = nil
}

// announceLater reports p's hold if it lasts. A circuit reports one hold at a time.
func (c *circuit) announceLater(now time.Time, p *part) {
	t, o := &c.parts, p.outage
	if o.alarmSet || t.announced != nil {
		return
	}
	o.alarmSet = true
	time.AfterFunc(max(o.since.Add(quietHold).Sub(now), 0), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if o.alarmSet = false; p.outage == o && !o.over && t.announced == nil {
			t.announced = o
			c.publish(Event{Kind: Holding, Part: p.name, Time: time.Now(), Until: o.until, Cause: o.cause})
		}
	})
}

func (c *circuit) announceEnd(now time.Time, p *part, cause string) {
	if o := p.outage; c.parts.announced == o {
		c.parts.announced = nil
		c.publish(Event{Kind: HoldEnded, Part: p.name, Time: now, Cause: cause, Held: o.held})
	}
}
