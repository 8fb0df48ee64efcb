package outage

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// A run shows an outage if chance would give it less often than this.
	runOdds        = 1e-5
	minRun, maxRun = 4, 64
	// candidates is how many of the latest failures are compared with a new one.
	candidates = 24
)

// A state is what became of an attempt.
type state uint8

const (
	underWay state = iota
	succeeded
	failed  // in a way that waiting could mend
	denied  // for its credential
	broken  // in another way
	neither // it says nothing of the vendor
)

// An entry is one attempt.
type entry struct {
	number    uint64 // in the order of starting
	call      uint64 // the same for all attempts of one call
	began     time.Time
	traits    Traits
	state     state
	explained bool // it was part of an outage, so it is no sign of random failures
	named     bool // its answer named a time to come back
}

// A log is the latest attempts, in the order of starting. Failures come back sooner than
// successes, so in the order of ending they would seem to come in runs.
type log []entry

// put adds e, or gives its state to the entry that has its number. It returns e's place.
func (l *log) put(e entry) int {
	i, known := slices.BinarySearchFunc(*l, e.number, func(e entry, n uint64) int { return cmp.Compare(e.number, n) })
	if known {
		(*l)[i].state = e.state
	} else {
		*l = slices.Insert(*l, i, e)
	}
	return i
}

// toldToWait returns which of o's calls the Retry-After of l[at] is for. If every failure has had one,
// that is all of them. Otherwise it is those like the latest failures that had, such as one tenant's.
func (l log) toldToWait(at int, o *outage) Pattern {
	shared := allTraits
	for i := at; i >= 0 && l[i].number >= o.first; i-- {
		switch e := &l[i]; {
		case e.state != failed || !o.Covers(&e.traits):
		case e.named:
			shared &= l[at].traits.agreement(&e.traits)
		default:
			return l[at].traits.pattern(shared)
		}
	}
	return Pattern{}
}

// A run is failures that started one after another, among the attempts that share some traits.
type run struct {
	shared  mask
	success int // the place of the latest success among those attempts; -1 if there is none
	first   int // of the first failure after that
	length  int
	several bool // it is not one call alone that keeps failing
}

// A search looks for runs around one failure.
type search struct {
	log
	at   int
	like []mask // what each entry shares with that failure
}

func (l log) around(at int) search {
	s := search{log: l, at: at, like: make([]mask, len(l))}
	for i := range l {
		s.like[i] = l[at].traits.agreement(&l[i].traits)
	}
	return s
}

// run returns the run among the attempts that share m with the failure.
func (s search) run(m mask) run {
	r, failure := run{shared: m, success: -1, first: s.at}, &s.log[s.at]
	for i := len(s.log) - 1; i >= 0 && r.success < 0; i-- {
		switch {
		case !s.like[i].has(m):
		case s.log[i].state == succeeded:
			r.success = i
		case s.log[i].state == failure.state:
			r.first = min(i, s.at)
		}
	}
	if r.success > s.at {
		return r
	}
	r.length = 1
	for _, step := range [...]int{-1, 1} {
		for i := s.at + step; i > r.success && i < len(s.log); i += step {
			e := &s.log[i]
			// A missing number is an attempt that began before the first failure, and may be under way.
			missing := max(e.number, s.log[i-step].number)-min(e.number, s.log[i-step].number) > 1
			if missing || (s.like[i].has(m) && e.state == underWay) {
				break
			}
			if s.like[i].has(m) && e.state == failure.state {
				r.length++
				r.several = r.several || e.call != failure.call
			}
		}
	}
	return r
}

// beyondChance reports whether r is longer than chance would give, at the rate at which such
// attempts were failing before it.
func (s search) beyondChance(r run) bool {
	if r.length < minRun || !r.several {
		return false
	}
	const fewest, most = 32, 64 // with fewer in the log, those before it were successes
	failures, ended := 0, 0
	for i := r.success; i >= 0 && ended < most; i-- {
		e := &s.log[i]
		switch {
		case !s.like[i].has(r.shared):
		case e.state == succeeded:
			ended++
		case e.state == s.log[s.at].state && !e.explained:
			ended++
			failures++
		}
	}
	rate := float64(failures) / float64(max(ended, fewest))
	return r.length >= maxRun || math.Pow(rate, float64(r.length)) <= runOdds
}

// widen returns ever wider runs: it adds what the failure has in common with each of the
// latest others, the most alike first, unless a later success contradicts that. All keep the
// traits in keep. The last is tried with no more than those in reach.
func (s search) widen(keep, reach mask) []run {
	var others []int
	var subjects []uint64
	for i := len(s.log) - 1; i >= 0 && len(others) < candidates; i-- {
		if s.log[i].state == s.log[s.at].state && s.like[i].has(keep) {
			others, subjects = append(others, i), append(subjects, s.log[i].traits[subject])
		}
	}
	if s.log[s.at].traits.fewSubjects(subjects) {
		others = slices.DeleteFunc(others, func(i int) bool { return !s.like[i].has(onlySubject) })
	}
	slices.SortStableFunc(others, func(a, b int) int { return s.like[b].size() - s.like[a].size() })

	runs := []run{s.run(allTraits)}
	try := func(with mask, other int) {
		last := runs[len(runs)-1]
		if last.shared&with == last.shared {
			return
		}
		if wider := s.run(last.shared & with); wider.success < min(last.first, other) {
			runs = append(runs, wider)
		}
	}
	for _, other := range others {
		try(s.like[other], other)
	}
	try(reach|keep, s.at)
	return runs
}
