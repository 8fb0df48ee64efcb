package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
)

// An urgency orders circuits before their conditions do. A lesser one comes first.
type urgency uint8

const (
	// worstOfGuard comes first so that a thousand dead hosts do not bury one failing vendor.
	worstOfGuard urgency = iota
	liveTrouble
	idleTrouble
	noTrouble
)

// An entry is a circuit, with enough known to rank it.
type entry struct {
	target
	circuit   *circuit.CircuitSnapshot
	condition condition
	urgency   urgency
	peers     []circuit.CircuitSnapshot // the circuits of its guard
}

// rank lists every circuit, live trouble first. Among equals the smaller guard goes first.
func (r roster) rank(now time.Time) []entry {
	var all []entry
	for _, g := range r {
		s := g.inner().Snapshot()
		if len(s.Circuits) == 0 {
			all = append(all, standIn(g, s))
		}
		all = slices.Grow(all, len(s.Circuits))
		worst := -1
		for i := range s.Circuits {
			c := &s.Circuits[i]
			e := entry{target{guard: g, key: c.Key}, c, assess(c), noTrouble, s.Circuits}
			switch {
			case !e.condition.trouble():
			case idle(c, now):
				e.urgency = idleTrouble
			default:
				e.urgency = liveTrouble
				if worst < 0 || e.condition < all[worst].condition {
					worst = len(all)
				}
			}
			all = append(all, e)
		}
		if worst >= 0 {
			all[worst].urgency = worstOfGuard
		}
	}
	slices.SortStableFunc(all, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(a.condition, b.condition), cmp.Compare(len(a.peers), len(b.peers)))
	})
	return all
}

// standIn takes the place of the circuits that g does not have yet.
func standIn(g *guard, s circuit.Snapshot) entry {
	c := &circuit.CircuitSnapshot{State: s.State, Whole: s.State, Forced: s.Forced, ByFile: s.ByFile, Sharing: s.Sharing, Settings: s.Settings}
	e := entry{target{guard: g}, c, unused, noTrouble, make([]circuit.CircuitSnapshot, 1)}
	switch s.Forced {
	case circuit.ForcedOpen:
		e.condition, e.urgency = open, idleTrouble
	case circuit.ForcedClosed:
		e.condition = forcedClosed
	case circuit.Released:
	}
	return e
}

// about returns the text in which the filter looks: the circuit's name, and the calls that have had trouble.
func (e entry) about() string {
	words := []string{e.guard.label, visible(e.key)}
	for _, o := range e.circuit.Outages {
		words = append(words, o.String())
	}
	for _, o := range e.circuit.Past {
		words = append(words, o.String())
	}
	for _, cause := range e.circuit.Results.Causes {
		words = append(words, cause.Route)
	}
	return strings.ToLower(unshaped(strings.Join(words, " ")))
}

// waiting returns how many calls forcing the circuit open would end, with those of its routes, and
// how many forcing its guard open would.
func (e entry) waiting() (own, all int) {
	for i := range e.peers {
		c := &e.peers[i]
		all += c.Held + c.Limits.Queued
		if c.Key == e.key || strings.HasPrefix(c.Key, e.key+" ") {
			own += c.Held + c.Limits.Queued
		}
	}
	return own, all
}
