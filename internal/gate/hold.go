package gate

import (
	"container/list"
	"slices"
	"time"
)

const (
	// The gap between probes is a quarter of the outage so far, within these bounds.
	minProbeGap = 200 * time.Millisecond
	maxProbeGap = 2 * time.Second
	// A probe that is not safe to repeat may be lost, so those go half as often.
	minRiskyGap = time.Second
	// probeCandidates bounds the search for a probe, so that it costs the same in any queue.
	probeCandidates = 32
)

// An Outage is what is known of a vendor that looks down.
type Outage struct {
	Since     time.Time
	Until     time.Time // when waiting becomes pointless
	NotBefore time.Time // the vendor asked for no request before this
	Tried     time.Time // when the latest attempt that has failed began
	Harmless  bool      // its failures have no effect, so any request makes a safe probe
	// TrustAfter, if not zero, is how long a probe must last without failing to be taken
	// for a success. A slow vendor would otherwise keep everyone waiting for its answer.
	TrustAfter time.Duration
}

// hold stops attempts, for an outage or a pause, and then lets them go by degrees.
type hold struct {
	down       bool
	outage     Outage
	probed     time.Time // when the last probe left, or the outage was noticed
	unanswered time.Time // when the first probe after Outage.Tried left; zero if none has
	paused     time.Time // the end of the latest pause
	ramp       ramp
}

// Hold stops all attempts but probes. Call it again at each failure, with what is now known.
func (g *Gate) Hold(now time.Time, o Outage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	h := &g.hold
	if !h.down {
		h.down, h.probed, h.unanswered = true, now, time.Time{}
	}
	o.Tried = latest(o.Tried, h.outage.Tried)
	if h.outage = o; !h.unanswered.IsZero() && !h.unanswered.After(o.Tried) {
		if h.unanswered = (time.Time{}); h.probed.After(o.Tried) {
			h.unanswered = h.probed
		}
	}
	g.wakeHead()
}

// Resume ends a hold, and lets attempts go by degrees.
func (g *Gate) Resume(now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hold.resume(now)
	g.wakeHead()
}

// Lift ends a hold, and lets all attempts go at once.
func (g *Gate) Lift() { g.Resume(time.Time{}) } // a ramp with no start is no ramp

// Holds reports whether a hold, a pause or the slow start after one is in force.
func (g *Gate) Holds(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.hold.down || g.hold.paused.After(now) || g.hold.ramp.active(now, g.queue.Len())
}

func (h *hold) resume(now time.Time) {
	h.down = false
	h.ramp.begin(now)
}

func (h *hold) pause(until time.Time) {
	if until.After(h.paused) {
		h.paused = until
		h.ramp.beginAgain(until)
	}
}

// stops reports whether no attempt but a probe may go, and when time alone could change that.
func (h *hold) stops(now time.Time) (until time.Time, stopped bool) {
	if h.down && h.outage.TrustAfter > 0 && !h.unanswered.IsZero() {
		if until = h.unanswered.Add(h.outage.TrustAfter); !now.Before(until) {
			h.resume(now)
		}
	}
	if h.down {
		return sooner(until, h.outage.Until), true
	}
	return h.paused, h.paused.After(now)
}

// probeAt returns the earliest that r may go as a probe. others says that a safer
// request is waiting, which r should leave the probing to.
func (h *hold) probeAt(r *Request, others bool) time.Time {
	gap := min(max(h.probed.Sub(h.outage.Since)/4, minProbeGap), maxProbeGap)
	switch {
	case h.safe(r):
	case others:
		gap = 2 * maxProbeGap
	default:
		gap = max(2*gap, minRiskyGap)
	}
	return latest(h.probed.Add(gap), r.Ready, h.outage.NotBefore)
}

// untried reports whether r has nothing to lose by going to a slow vendor that may have been up
// all the while that it waited: no probe has failed since, and one is still under way.
func (h *hold) untried(now time.Time, r *Request) bool {
	return h.down && r.Safe && h.outage.TrustAfter > 0 && !h.unanswered.IsZero() &&
		h.outage.Tried.Before(r.Now) && !now.Before(h.outage.NotBefore) && now.Before(h.outage.Until)
}

func (h *hold) safe(r *Request) bool { return r.Safe || h.outage.Harmless }

// probe returns the permit of a probe that leaves now.
func (g *Gate) probe(now time.Time) Permit {
	if g.hold.probed = now; g.hold.unanswered.IsZero() {
		g.hold.unanswered = now
	}
	g.inFlight++
	return Permit{Probe: true}
}

// nextProbe returns the waiter that can probe first, and when. Among equals it takes a
// safe one, and then the newest, which has the most time left.
func (g *Gate) nextProbe() (chosen *waiter, at time.Time) {
	for _, queue := range []*list.List{&g.safe, &g.queue} {
		place := queue.Back()
		for range probeCandidates {
			if place == nil {
				break
			}
			w := waiterAt(place)
			if due := g.hold.probeAt(&w.Request, g.safe.Len() > 0); w.probe == nil && (chosen == nil || due.Before(at)) {
				chosen, at = w, due
			}
			place = place.Prev()
		}
	}
	return chosen, at
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
