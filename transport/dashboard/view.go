package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/policy"
)

const (
	pageSize       = 20
	maxFrozen      = 1000 // the cards that a frozen page can show
	maxKept        = 10
	maxFilterBytes = 1024
)

// A query is what one poll asks for.
type query struct {
	words []string // each must be in what the entry is about, itself or by its fingerprint, or be the condition
	whole string   // the filter, which may instead be one name with spaces in it
	page  int      // from zero
	keep  []string // cards that the viewer is using, to send wherever they rank, and even if they no longer match
	size  int      // of a page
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
	q := query{words: strings.Fields(filter), whole: strings.TrimSpace(filter), page: page, keep: keep, size: pageSize}
	if values.Has("frozen") {
		q.size = maxFrozen
	}
	return q, nil
}

func (q query) matches(e entry) bool {
	if len(q.words) == 0 {
		return true
	}
	text := e.about()
	missing := func(typed string) bool {
		word, hash := strings.ToLower(unshaped(typed)), policy.Fingerprint(typed)
		return !strings.Contains(text, word) && !slices.Contains(e.condition.terms(), strings.TrimPrefix(word, "is:")) &&
			!strings.Contains(text, hash) && !strings.Contains(text, "subject "+hash[:3])
	}
	return !slices.ContainsFunc(q.words, missing) || (len(q.words) > 1 && !missing(q.whole))
}

// A view is the answer to one poll. Its size does not grow with the number of circuits.
type view struct {
	Taken    time.Time `json:"taken"`
	Census   []census  `json:"census"` // of all circuits, whatever the filter; worst first
	Matches  int       `json:"matches"`
	Page     int       `json:"page"`
	PageSize int       `json:"pageSize"`
	Cards    []card    `json:"cards"`
	Controls bool      `json:"controls"`
}

type census struct {
	Condition string `json:"condition"`
	Count     int    `json:"count"`
	Observed  int    `json:"observed"` // of those, how many are only observed
	Trouble   bool   `json:"trouble"`
}

func (r roster) view(q query) view {
	now := time.Now()
	all := r.rank(now)
	v := view{Taken: now.UTC(), PageSize: q.size, Census: []census{}, Cards: []card{}}

	kept := map[target]bool{}
	for _, id := range q.keep {
		if t, ok := r.find(id); ok {
			kept[t] = true
		}
	}
	var counts [conditionCount]census
	matches := all[:0]
	for _, e := range all {
		counts[e.condition].Count++
		if e.circuit.Settings.Observe {
			counts[e.condition].Observed++
		}
		if kept[e.target] || q.matches(e) {
			matches = append(matches, e)
		}
	}
	for c := range conditionCount {
		if n := counts[c]; n.Count > 0 {
			v.Census = append(v.Census, census{c.String(), n.Count, n.Observed, c.trouble()})
		}
	}
	v.Matches = len(matches)
	v.Page = min(q.page, max(len(matches)-1, 0)/q.size)
	for i, e := range matches {
		if i/q.size == v.Page || kept[e.target] {
			v.Cards = append(v.Cards, newCard(e, now))
		}
	}
	return v
}
