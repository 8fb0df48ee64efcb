package outage

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// The places in Traits.
const (
	method = iota
	credential
	subject
	query
	firstSegment
	traitCount = 12 // the last has the rest of a long path
)

// None is the trait of a request that lacks that part, such as one with no credential.
const None = 1

// Traits are the hashes by which requests are compared. They are the same in every process.
type Traits [traitCount]uint64

// A Request is what Traits are made from. A plain function has at most a Credential.
type Request struct {
	Method, Path, Query, Subject string
	Credential                   uint64 // from Conceal; zero if there is none
}

// Traits returns those of r.
func (r Request) Traits() (t Traits) {
	t[method], t[credential] = traitOf(r.Method), max(r.Credential, None)
	t[subject], t[query] = traitOf(r.Subject), traitOf(r.Query)
	rest := strings.TrimPrefix(r.Path, "/")
	for i := firstSegment; i < traitCount-1; i++ {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		t[i] = traitOf(segment)
	}
	t[traitCount-1] = traitOf(rest)
	return t
}

func traitOf(text string) uint64 {
	if text == "" {
		return None
	}
	return Hash(0, text)
}

const fnvOffset, fnvPrime = 14695981039346656037, 1099511628211

// Hash adds text to a hash that began as zero, and never returns zero. It is FNV-1a,
// which is the same in every process and, unlike hash/fnv, takes a string.
func Hash(sum uint64, text string) uint64 {
	sum ^= fnvOffset
	for i := range len(text) {
		sum = (sum ^ uint64(text[i])) * fnvPrime
	}
	return max(sum, 1)
}

// Conceal turns the Hash of a credential or a tenant into a trait. A store may hold that, and
// a Hash can be worked backwards.
func Conceal(sum uint64) uint64 {
	var plain [8]byte
	binary.BigEndian.PutUint64(plain[:], sum)
	digest := sha256.Sum256(plain[:])
	return max(binary.BigEndian.Uint64(digest[:]), None+1)
}

// A mask picks some of the traits, with one bit for each.
type mask uint16

const (
	allTraits      mask = 1<<traitCount - 1
	onlyCredential mask = 1 << credential
	onlySubject    mask = 1 << subject
)

func (m mask) has(other mask) bool { return m&other == other }

func (m mask) size() int { return bits.OnesCount16(uint16(m)) }

// agreement returns the traits that t and other share.
func (t *Traits) agreement(other *Traits) (m mask) {
	for i := range t {
		if t[i] == other[i] {
			m |= 1 << i
		}
	}
	return m
}

// Kind returns digests of t that are so short that a store may hold them. They are never zero.
func (t *Traits) Kind() (k [traitCount]uint16) {
	const mix = 0x9e3779b97f4a7c15 // the top bits of a Hash hardly depend on the end of its text
	for i := range t {
		k[i] = max(uint16(t[i]*mix>>48), 1)
	}
	return k
}

// KindOf is Kind, with zero for each trait in which g's calls may differ. t must be one of them.
func (t *Traits) KindOf(g Group) [traitCount]uint16 {
	k := t.Kind()
	for i := range k {
		if !g.mask.has(1 << i) {
			k[i] = 0
		}
	}
	return k
}

// fewSubjects reports whether t and the other failures concern too few subjects to speak for the
// rest. Two models may be down while a third is well.
func (t *Traits) fewSubjects(others []uint64) bool {
	subjects := slices.Compact(slices.Sorted(slices.Values(append(others, t[subject]))))
	return t[subject] != None && len(subjects) < minRun
}

// A Pattern is the calls that share some traits. The zero Pattern is all calls.
type Pattern struct {
	mask       mask
	sum        uint64 // of those traits
	Credential uint64 // zero for any
}

func (t *Traits) pattern(m mask) Pattern {
	p := Pattern{mask: m}
	if m.has(onlyCredential) {
		p.Credential = t[credential]
	}
	for i := range t {
		if m.has(1 << i) {
			p.sum = bits.RotateLeft64((p.sum^t[i])*fnvPrime, 29)
		}
	}
	return p
}

// Covers reports whether a request with traits t is one of p's.
func (p Pattern) Covers(t *Traits) bool { return t.pattern(p.mask) == p }

// A Group is a Pattern, with the words for all of it but its credential.
type Group struct {
	Pattern
	Route string // such as "GET /v1/users/*/avatar"
}

// String describes g in words that hold no secret. It is empty for all calls.
func (g Group) String() string {
	var words []string
	if g.Route != "" {
		words = append(words, g.Route)
	}
	if g.Credential > None {
		// So few bits tell credentials apart, and give none away.
		words = append(words, fmt.Sprintf("credential %06x", g.Credential>>40))
	} else if g.Credential == None && g.Route == "" {
		words = append(words, "calls with no credential")
	}
	return strings.Join(words, ", ")
}

// IsAll reports whether g is all calls.
func (g Group) IsAll() bool { return g == Group{} }

// HasCredential reports whether the request has one, or names a tenant.
func (t *Traits) HasCredential() bool { return t[credential] != None }

// group returns the calls that share m with t. route is t's method and masked path.
func (t *Traits) group(m mask, route string) Group {
	shared := func(i int) bool { return m.has(1<<i) && t[i] != None }
	verb, path, _ := strings.Cut(route, " ")
	segments := strings.SplitN(strings.TrimPrefix(path, "/"), "/", traitCount-firstSegment)
	anyShared := false
	for i := range segments {
		anyShared = anyShared || shared(firstSegment+i)
		if !m.has(1 << (firstSegment + i)) {
			segments[i] = "*"
		}
	}
	if !shared(method) {
		verb = ""
	}
	path = "/" + strings.Join(segments, "/")
	if !anyShared && verb == "" {
		path = ""
	}
	text := strings.TrimSpace(verb + " " + path)
	if shared(query) {
		text += ", one query"
	}
	if shared(subject) {
		// A subject may be a phone number, which more digits would single out.
		text += fmt.Sprintf(", subject %03x", Conceal(t[subject])>>52)
	}
	if text == "" {
		m &= onlyCredential // they share only what they lack
	}
	return Group{t.pattern(m), strings.TrimPrefix(text, ", ")}
}
