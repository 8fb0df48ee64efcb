package outage

import (
	"time"

	"github.com/holdfast/holdfast/internal/call"
)

// This file says what a breaker that has tripped should open: no more than is failing.

// Suspect returns the widest group that is failing along with a call that has just failed, and how
// many calls in it have failed since one succeeded.
func (t *Tracker) Suspect(e Ending) (g Group, calls int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := len(t.log) - 1
	for at >= 0 && (t.log[at].traits != *e.Traits || (t.log[at].state != failed && t.log[at].state != broken)) {
		at--
	}
	if at < 0 || e.Fault == call.Account {
		return e.Traits.group(e.reach(), e.Route), 0
	}
	s := t.log.around(at)
	runs := s.widen(0, e.reach())
	widest, failing := runs[len(runs)-1], map[uint64]bool{}
	for i := widest.success + 1; i < len(s.log); i++ {
		if s.like[i].has(widest.shared) && s.log[i].state == s.log[at].state {
			failing[s.log[i].call] = true
		}
	}
	return e.Traits.group(widest.shared, e.Route), len(failing)
}

// Common returns what the failed calls have in common. It is false if some were refused for their
// credential and they do not all share that, which leaves other credentials as good as they were.
func Common(latest Ending, others []Failure) (Group, bool) {
	shared, denied := latest.reach(), latest.Fault == call.Account
	var subjects []uint64
	for i := range others {
		shared &= latest.Traits.agreement(&others[i].Traits)
		denied = denied || others[i].Fault == call.Account
		subjects = append(subjects, others[i].Traits[subject])
	}
	if latest.Traits.fewSubjects(subjects) {
		shared |= latest.reach() & onlySubject
	}
	return latest.Traits.group(shared, latest.Route), !denied || shared.has(onlyCredential)
}

// A Failure is a failed call, as Common needs it.
type Failure struct {
	At     time.Time
	Traits Traits
	Fault  call.Fault
}
