package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
)

const (
	pageSize       = 20
	maxKept        = 10
	maxFilterBytes = 1024
)

// A query is what one poll asks for.
type query struct {
	words []string // each must be in the name or the key, or be the condition, as in is:open
	page  int      // from zero
	keep  []string // cards that the viewer is using, to send wherever they rank
}

func parseQuery(values url.Values) (query, error) {
	filter, keep := values.Get("filter"), values["keep"]
	page, err := strconv.Atoi(cmp.Or(values.Get("page"), "0"))
	switch {
	case err != nil || page < 0:
		return query{}, fmt.Errorf("page must be a whole number from 0, not %.20q", values.Get("page"))
	case len(filter) > maxFilterBytes:
		return query{}, fmt.Errorf("filter must be at most %d bytes", maxFilterBytes)
	case len(keep) > maxKept:
		return query{}, fmt.Errorf("keep must name at most %d circuits", maxKept)
	}
	return query{words: strings.Fields(strings.ToLower(filter)), page: page, keep: keep}, nil
}

func (q query) matches(e entry) bool {
	if len(q.words) == 0 {
		return true
	}
	text := strings.ToLower(e.guard.label + " " + visible(e.key))
	return !slices.ContainsFunc(q.words, func(word string) bool {
		return !strings.Contains(text, word) && word != "is:"+e.condition.String()
	})
}

// A view is the answer to one poll. Its size does not grow with the number of circuits.
type view struct {
	Census   []census `json:"census"` // of all circuits, whatever the filter; worst first
	Matches  int      `json:"matches"`
	Page     int      `json:"page"`
	PageSize int      `json:"pageSize"`
	Cards    []card   `json:"cards"`
	Controls bool     `json:"controls"`
}

type census struct {
	Condition string `json:"condition"`
	Count     int    `json:"count"`
}

// An entry is a circuit, with enough known to rank it.
type entry struct {
	target
	circuit   *engine.CircuitSnapshot
	condition condition
	peers     int // the circuits of its guard
}

func (r roster) view(q query) view {
	now := time.Now()
	all := r.rank(now)
	v := view{PageSize: pageSize, Census: []census{}, Cards: []card{}}

	kept := map[target]bool{}
	for _, id := range q.keep {
		if t, ok := r.find(id); ok {
			kept[t] = true
		}
	}
	var counts [conditionCount]int
	matches := all[:0]
	for _, e := range all {
		counts[e.condition]++
		if q.matches(e) {
			matches = append(matches, e)
		}
	}
	for c := range conditionCount {
		if counts[c] > 0 {
			v.Census = append(v.Census, census{c.String(), counts[c]})
		}
	}
	v.Matches = len(matches)
	v.Page = min(q.page, max(len(matches)-1, 0)/pageSize)
	for i, e := range matches {
		if i/pageSize == v.Page || kept[e.target] {
			v.Cards = append(v.Cards, newCard(e, now))
		}
	}
	return v
}

// rank lists every circuit, trouble first. Among equals the smaller guard goes
// first, so that a thousand dead hosts do not bury one dead vendor.
func (r roster) rank(now time.Time) []entry {
	var all []entry
	for _, g := range r {
		s := g.engine().Snapshot()
		if len(s.Circuits) == 0 {
			all = append(all, standIn(g, s))
		}
		piled := g.piles.look(s.Circuits, now)
		all = slices.Grow(all, len(s.Circuits))
		for i := range s.Circuits {
			c := &s.Circuits[i]
			all = append(all, entry{target{guard: g, key: c.Key}, c, assess(g.engine(), c, piled, now), len(s.Circuits)})
		}
	}
	slices.SortStableFunc(all, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.condition, b.condition), cmp.Compare(a.peers, b.peers))
	})
	return all
}

// standIn takes the place of the circuits that g does not have yet.
func standIn(g *guard, s engine.Snapshot) entry {
	e := entry{target: target{guard: g}, circuit: &engine.CircuitSnapshot{State: s.State, Forced: s.Forced, Sharing: s.Sharing}, condition: unused, peers: 1}
	switch s.Forced {
	case engine.ForcedOpen:
		e.condition = open
	case engine.ForcedClosed:
		e.condition = forcedClosed
	case engine.Released:
	}
	return e
}
