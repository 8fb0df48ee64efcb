package outage

import (
	"iter"
	"maps"
	"slices"
)

// An Index holds a value for each of some patterns. It finds those that cover a request in a
// time that does not grow with their number. The zero Index is empty.
type Index[V any] struct {
	values map[Pattern]V
	uses   map[mask]int
	masks  []mask // those in use, with the fewest traits first
}

// Len returns how many patterns x has.
func (x *Index[V]) Len() int { return len(x.values) }

// Get returns the value for p, or the zero V.
func (x *Index[V]) Get(p Pattern) V { return x.values[p] }

// All returns the values, in no order. They may be deleted meanwhile.
func (x *Index[V]) All() iter.Seq[V] { return maps.Values(x.values) }

// Add adds a pattern that x does not have.
func (x *Index[V]) Add(p Pattern, v V) {
	if x.values == nil {
		x.values, x.uses = map[Pattern]V{}, map[mask]int{}
	}
	m := p.mask
	x.values[p] = v
	x.uses[m]++
	if x.uses[m] == 1 {
		x.masks = append(x.masks, m)
		slices.SortStableFunc(x.masks, func(a, b mask) int { return a.size() - b.size() })
	}
}

// Delete removes a pattern that x has.
func (x *Index[V]) Delete(p Pattern) {
	m := p.mask
	delete(x.values, p)
	x.uses[m]--
	if x.uses[m] == 0 {
		x.masks = slices.DeleteFunc(x.masks, func(other mask) bool { return other == m })
	}
	if len(x.values) == 0 {
		*x = Index[V]{} // a map never shrinks
	}
}

// Covering returns the values whose patterns cover t, widest first.
func (x *Index[V]) Covering(t *Traits) (found []V) {
	for _, m := range x.masks {
		if v, ok := x.values[t.pattern(m)]; ok {
			found = append(found, v)
		}
	}
	return found
}
