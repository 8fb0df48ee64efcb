package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

const maxOutagesShown, allCalls = 5, "All calls"

// A story puts into words what is wrong with a circuit, and what the kit is doing about it.
type story struct {
	entry
	now time.Time
}

// headlines has each condition's, for a guard that acts, and if that differs for one that observes.
var headlines = [conditionCount][2]string{
	open:         {"Refusing the calls below.", "Would refuse the calls below."},
	holding:      {"The calls below wait while one probes.", "The calls below would wait while one probed."},
	hanging:      {"Answers are overdue."},
	erring:       {"Attempts are failing, and calls still go out."},
	throttled:    {"The vendor is throttling."},
	queueing:     {"Attempts are waiting their turn under the limits."},
	halfOpen:     {"Letting only probes through, of the calls below.", "Would let only probes through, of the calls below."},
	resuming:     {"Waiting calls are being let go by degrees."},
	forcedClosed: {"Forced closed: every call goes out until it is released."},
	degraded:     {"The shared store is out of reach."},
	closed:       {"Calls are going through."},
	unused:       {"No calls yet."},
}

// doing returns the card's first sentences.
func (s story) doing() string {
	c, text := s.circuit, headlines[s.condition][0]
	if c.Settings.Observe {
		text = cmp.Or(headlines[s.condition][1], text)
	}
	switch {
	case c.ByFile:
		return "Forced open by the policy file, until force_open is taken out of it. Release cannot lift this."
	case c.Forced == circuit.ForcedOpen:
		return "Forced open until it is released."
	case s.condition == erring && idle(c, s.now):
		return "Attempts were failing, and no call has come for over a minute."
	case s.partly():
		return text + " Others are going through."
	case s.condition == open && c.Health == circuit.Working:
		return text + " They are in fact succeeding."
	case s.condition != closed, s.now.Sub(c.Results.GoodEnded) < trail.RecentSpan:
		return text
	case c.Counts.UnderWay() > 0:
		return "Calls are under way."
	default:
		return "No sign of trouble, and no recent success."
	}
}

// partly reports whether calls outside the trouble are succeeding.
func (s story) partly() bool {
	return s.circuit.Health == circuit.Impaired && s.circuit.Whole == breaker.Closed
}

func lasting(from, to time.Time) string {
	if d := to.Sub(from); d < time.Second {
		return span(d.Round(time.Millisecond))
	}
	return span(to.Sub(from).Round(time.Second))
}

// affected lists the outages that are going on, the worst first, and the answers that are overdue.
func (s story) affected() (lines []line) {
	outages := slices.Clone(s.circuit.Outages)
	slices.SortStableFunc(outages, func(a, b circuit.OutageSnapshot) int {
		return cmp.Or(cmp.Compare(b.State, a.State), cmp.Compare(b.Waiting, a.Waiting))
	})
	for _, o := range outages[:min(len(outages), maxOutagesShown)] {
		lines = append(lines, s.outage(o))
	}
	if more := len(outages) - maxOutagesShown; more > 0 {
		lines = append(lines, line{"Others", fmt.Sprint(more, " more in trouble")})
	}
	if o := s.circuit.Overdue; o.Attempts > 0 {
		usual := "none has succeeded yet"
		if o.Slowest > 0 {
			usual = "answers were taking up to " + span(max(o.Slowest.Round(time.Millisecond), time.Millisecond))
		}
		lines = append(lines, line{"Overdue", fmt.Sprintf("%s, silent for up to %s; %s", plural(o.Attempts, "attempt"), lasting(o.Since, s.now), usual)})
	}
	return lines
}

// past lists the outages that are over, latest first.
func (s story) past() (lines []line) {
	for _, o := range s.circuit.Past {
		lines = append(lines, s.outage(circuit.OutageSnapshot{Outage: o}))
	}
	return lines
}

// outage says which calls one affects, why, when, and what has become of them.
func (s story) outage(o circuit.OutageSnapshot) line {
	text := fmt.Sprintf("%s, for %s from %s UTC", visible(o.Cause), lasting(o.Began, cmp.Or(o.Ended, s.now)), o.Began.UTC().Format(time.TimeOnly))
	if !o.Ended.IsZero() {
		text += fmt.Sprintf("; ended %s ago (%s)", lasting(o.Ended, s.now), visible(o.EndedBy))
	}
	var totals phrases
	if o.Observed {
		totals.addIf(o.Held > 0, "about %d would have been held", o.Held)
		totals.addIf(o.Refused > 0, "about %d would have been refused, of which %d in fact succeeded", o.Refused, o.RefusedSucceeded)
	} else {
		totals.addIf(o.Waiting > 0, "%d waiting", o.Waiting)
		totals.addIf(o.Saved > 0 || !o.Ended.IsZero(), "%d saved", o.Saved)
		totals.addIf(true, "%d lost", o.Lost)
		totals.addIf(o.Refused > 0, "%d refused", o.Refused)
	}
	if len(totals) > 0 {
		text += ". Calls: " + strings.Join(totals, ", ")
	}
	return line{cmp.Or(visible(o.String()), allCalls), text}
}

// notes lists the latest outage while it is on the charts, and the ways in which attempts have
// failed lately that no outage explains. A circuit that is still in doubt has the last that is known.
func (s story) notes() (lines []line) {
	c, explained := s.circuit, map[string]bool{}
	for _, o := range c.Outages {
		explained[o.Cause] = true
	}
	var ended time.Time
	if len(c.Past) > 0 && len(c.Outages) == 0 && s.now.Sub(c.Past[0].Ended) < trail.MaxPoints*trail.PointSpan {
		last := s.outage(circuit.OutageSnapshot{Outage: c.Past[0]})
		lines, ended = append(lines, line{strings.TrimSuffix("Last outage, "+last[0], ", "+allCalls), last[1]}), c.Past[0].Ended
	}
	for i, cause := range c.Results.Causes {
		recent := s.now.Sub(cause.Last) < trail.RecentSpan || (i == 0 && (s.condition == erring || s.condition == halfOpen))
		if !recent || explained[cause.Text] || !cause.Last.After(ended) {
			continue
		}
		text := lasting(cause.Last, s.now) + " ago"
		if cause.Route != "" {
			text += ", on " + visible(cause.Route)
		}
		lines = append(lines, line{visible(cause.Text), text})
	}
	return lines
}

// next returns the soonest times at which a call may probe, and at which one gives up. Either may be zero.
func (s story) next() (try, giveUp time.Time) {
	sooner := func(a, b time.Time) time.Time {
		if b.After(s.now) && (a.IsZero() || b.Before(a)) {
			return b
		}
		return a
	}
	for _, o := range s.circuit.Outages {
		try, giveUp = sooner(try, o.NextTry), sooner(giveUp, o.GiveUp)
	}
	return try, giveUp
}
