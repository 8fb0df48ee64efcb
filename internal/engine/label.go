package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// A Label says which of a circuit's calls are meant. Each field is a hash, and zero means
// all. A call's own Label is as narrow as its work can make it.
type Label struct {
	Route      uint64 // the method, and the path without its identifiers
	Credential uint64 // or the tenant
}

// Hash adds text to a hash that began as zero, and never returns zero. It is FNV-1a,
// which is the same in every process and, unlike hash/fnv, takes a string.
func Hash(sum uint64, text string) uint64 {
	const offset, prime = 14695981039346656037, 1099511628211
	sum ^= offset
	for i := range len(text) {
		sum = (sum ^ uint64(text[i])) * prime
	}
	return max(sum, 1)
}

// Conceal turns the Hash of a credential into a Label.Credential. A store may hold that,
// and a Hash can be worked backwards.
func Conceal(sum uint64) uint64 {
	var plain [8]byte
	binary.BigEndian.PutUint64(plain[:], sum)
	digest := sha256.Sum256(plain[:])
	return max(binary.BigEndian.Uint64(digest[:]), NoCredential+1)
}

// groups returns the labels that cover l, widest first. Some may be the same.
func (l Label) groups() [groupsOfLabel]Label {
	return [...]Label{{}, {Credential: l.Credential}, {Route: l.Route}, l}
}

// concerns returns the calls that a fault on one labelled l speaks of.
func (l Label) concerns(f Fault) Label {
	switch f {
	case Unreachable:
		return Label{}
	case Account:
		return Label{Credential: l.Credential}
	default:
		return l
	}
}

// describe names the calls that l covers, given the name of its route. It is empty for all calls.
func (l Label) describe(route string) string {
	var words []string
	if l.Route != 0 {
		words = append(words, route)
	}
	if l.Credential != 0 && l.Credential != NoCredential {
		// So few bits tell credentials apart, and give none away.
		words = append(words, fmt.Sprintf("credential %06x", l.Credential>>40))
	} else if l.Credential != 0 && l.Route == 0 {
		words = append(words, "calls with no credential")
	}
	return strings.Join(words, ", ")
}

// NoCredential is the Label.Credential of a request that has none.
const NoCredential = 1

// groupsOfLabel is how many parts can cover one call.
const groupsOfLabel = 4

// widespread is how many different routes, or credentials, must fail to implicate them all.
const widespread = 3

// A spread is the different routes and credentials in a run of failures.
type spread struct{ routes, credentials distinct }

func (s *spread) add(l Label) {
	s.routes.add(l.Route)
	s.credentials.add(l.Credential)
}

// covers reports whether the failures are varied enough to speak of all that l covers.
func (s *spread) covers(l Label) bool {
	return (l.Route != 0 || s.routes.count >= widespread) && (l.Credential != 0 || s.credentials.count >= widespread)
}

// distinct counts different values, up to widespread. Zero stands for all values.
type distinct struct {
	values [widespread]uint64
	count  int
}

func (d *distinct) add(value uint64) {
	switch {
	case value == 0:
		d.count = widespread
	case d.count < widespread && !slices.Contains(d.values[:d.count], value):
		d.values[d.count] = value
		d.count++
	}
}

// culprits returns the narrowest groups of calls that account for most of the given
// failures: one or two routes with one credential, else routes or credentials, else all
// calls. A group must have failed more than once, unless there is little to go by.
func culprits(failures []Label) []Label {
	least := min(2, (len(failures)+1)/2)
	for width := groupsOfLabel - 1; ; width-- {
		counts := map[Label]int{}
		var groups []Label
		for _, l := range failures {
			group := l.groups()[width]
			if counts[group]++; counts[group] == least {
				groups = append(groups, group)
			}
		}
		slices.SortStableFunc(groups, func(a, b Label) int { return counts[b] - counts[a] })
		groups = groups[:min(len(groups), widespread-1)]
		covered := 0
		for _, group := range groups {
			covered += counts[group]
		}
		if width == 0 || 4*covered >= 3*len(failures) {
			return groups
		}
	}
}
