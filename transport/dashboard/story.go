package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/trail"
)

const maxPartsShown = 5

// A story puts into words what is wrong with a circuit, and what the kit is doing about it.
type story struct {
	entry
	now         time.Time
	minute      tally
	transitions []trail.Transition
}

// does picks the words for a guard that acts, or for one that only observes.
func (s story) does(acting, observing string) string {
	if s.circuit.Settings.Observe {
		return observing
	}
	return acting
}

func (s story) since(t time.Time) string { return span(s.now.Sub(t).Round(time.Second)) }

// doing returns the card's first sentences.
func (s story) doing() string {
	c := s.circuit
	refusing := s.does("Refusing", "Would refuse")
	switch s.condition {
	case open:
		switch {
		case c.ByFile:
			return "Forced open by the policy file. " + refusing + " calls until force_open is taken out of it; Release cannot lift this."
		case c.Forced == circuit.ForcedOpen:
			return "Forced open. " + refusing + " calls until released."
		case c.Whole != breaker.Open:
			return refusing + " the calls below." + s.others()
		}
		return refusing + " calls" + s.opening("") + "."
	case halfOpen:
		text := s.does("Letting probes through, refusing the rest", "Would let probes through, and refuse the rest")
		if c.Whole == breaker.Closed {
			return text + " of the calls below." + s.others()
		}
		return text + s.opening("") + "."
	case holding:
		return "The vendor looks down for the calls below. " + s.does("They wait while one probes.", "They would wait while one probed.")
	case hanging:
		return "The vendor is not answering. " + s.timeout()
	case erring:
		return "Calls are failing, and still go out: " + s.whyNotShut() + "."
	case throttled:
		return s.throttle()
	case forcedClosed:
		return "Forced closed: admitting every call until released."
	case degraded:
		return "The shared store is out of reach."
	case unused:
		return "No calls yet."
	default:
		return s.traffic()
	}
}

// partly reports whether calls outside the parts that are shut have been succeeding.
func (s story) partly() bool {
	return s.circuit.State != s.circuit.Whole && s.circuit.LastFault == call.NoFault
}

func (s story) others() string {
	if s.partly() {
		return " Others are going through."
	}
	return ""
}

// opening says when and why the named part left the closed state, if that is still known.
func (s story) opening(part string) string {
	for _, t := range slices.Backward(s.transitions) {
		if t.Part == part && t.From == breaker.Closed {
			return fmt.Sprintf(" (%s %s ago: %s)", s.does("opened", "would have opened"), s.since(t.Time), visible(t.Cause))
		}
	}
	return ""
}

func (s story) timeout() string {
	total := s.circuit.Settings.Total.After
	if total == 0 {
		return "The policy has no total timeout."
	}
	return s.does("Calls are cut off after ", "Calls would be cut off after ") + span(total) + "."
}

func (s story) whyNotShut() string {
	switch c := s.circuit; {
	case c.Forced == circuit.ForcedClosed:
		return "it is forced closed"
	case !c.Settings.Breaker.On():
		return "there is no breaker"
	default:
		return s.does("the breaker has not tripped", "the breaker would not have tripped")
	}
}

func (s story) throttle() string {
	c := s.circuit
	switch refused := c.LastFault == call.Throttled || len(c.Down) > 0; {
	case !c.Limits.PausedUntil.IsZero():
		return "The vendor asked for a pause. " + s.does("Calls wait for its end.", "Calls would wait for its end.")
	case c.Holding():
		return "The vendor is throttling. " + s.does("Calls wait while one probes.", "Calls would wait while one probed.")
	case refused && c.Settings.Retry.Attempts <= 1:
		return "The vendor is throttling, and the policy has no retries."
	case refused:
		return "The vendor is throttling. " + s.does("Calls that have the time wait and try again.", "Calls that had the time would try again.")
	case c.Held > 0:
		return "The vendor is back. Calls are resuming by degrees."
	case c.Limits.Queued > 0:
		return "Attempts are waiting their turn under the limits."
	default:
		return "Most calls end in a 429, a limit or a cancellation."
	}
}

func (s story) traffic() string {
	switch c := s.circuit; {
	case idle(c, s.now):
		return "Quiet in the last minute."
	case s.minute.Successes > 0:
		return "Calls are going through."
	case c.Counts.UnderWay() > 0:
		return "Calls are under way."
	default:
		return "No sign of trouble in the latest calls."
	}
}

// affected lists the calls that are refused, held or unanswered, or whose vendor looks down.
func (s story) affected() (lines []line) {
	c := s.circuit
	parts := slices.Concat(c.Parts, c.Down)
	slices.SortStableFunc(parts, func(a, b circuit.PartSnapshot) int {
		return cmp.Or(cmp.Compare(b.State, a.State), cmp.Compare(b.Held, a.Held))
	})
	if c.Whole == breaker.Open {
		parts = nil // the whole circuit speaks for them
	}
	for _, p := range parts[:min(len(parts), maxPartsShown)] {
		lines = append(lines, line{cmp.Or(visible(p.Name), "All calls"), s.part(p)})
	}
	if more := len(parts) - maxPartsShown; more > 0 {
		lines = append(lines, line{"Others", fmt.Sprint(more, " more in trouble")})
	}
	if o := c.Overdue; o.Attempts > 0 {
		usual := "none has succeeded yet"
		if o.Slowest > 0 {
			usual = "answers were taking up to " + span(max(o.Slowest.Round(time.Millisecond), time.Millisecond))
		}
		lines = append(lines, line{"No answer", fmt.Sprintf("%s, for up to %s; %s", plural(o.Attempts, "attempt"), s.since(o.Since), usual)})
	}
	return lines
}

func (s story) part(p circuit.PartSnapshot) string {
	switch {
	case p.State == breaker.Open:
		return s.does("refused", "would be refused") + s.opening(p.Name)
	case p.State == breaker.HalfOpen:
		return s.does("probes only", "would be probes only") + s.opening(p.Name)
	case !p.HeldSince.IsZero():
		return fmt.Sprintf("%s for %s, since %s UTC (%s)%s", s.does("held", "would have been held"), s.since(p.HeldSince),
			p.HeldSince.UTC().Format(time.TimeOnly), visible(p.Cause), s.does(fmt.Sprintf("; %d waiting", p.Held), ""))
	case s.circuit.Settings.Retry.Hold == 0:
		return visible(p.Cause) + " each time; Hold is off"
	default:
		return visible(p.Cause) + " each time, for longer than calls can be held"
	}
}

// causes lists the ways in which attempts have failed lately, newest first. A circuit in
// trouble has the last that are known, however old.
func (s story) causes() (lines []line) {
	all, end := s.guard.inner().History(s.key).Causes(), s.now
	if len(all) > 0 && s.condition.trouble() && s.condition != throttled && s.condition != hanging && s.circuit.Forced != circuit.ForcedOpen {
		end = all[len(all)-1].Last
	}
	for _, cause := range slices.Backward(all) {
		if end.Sub(cause.Last) >= trail.RecentSpan {
			break
		}
		text := s.since(cause.Last) + " ago"
		if len(cause.Routes) > 0 {
			text += ", on " + visible(strings.Join(cause.Routes, ", "))
		}
		lines = append(lines, line{visible(cause.Text), text})
	}
	return lines
}
