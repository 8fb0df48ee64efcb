package engine

import (
	"context"
	"sync"
)

// A Ruling is what a vendor's rules made of a response.
type Ruling struct {
	Status    int // of that response; zero if it was dropped unjudged
	Fault     Fault
	Rejected  bool // the vendor is well, but the answer is an error about this request
	Transient bool // another attempt could end differently
	Stream    bool
}

// Good reports whether the rules found nothing wrong.
func (r Ruling) Good() bool { return r.Fault == NoFault && !r.Rejected && !r.Transient }

// A Review passes the rulings on a response to the layers below its attempt, which see the
// response before it has been judged.
type Review struct {
	Answer Pending // when the attempt ends
	End    Pending // when nothing more in the body can change it
}

// A Reviewer is Work with rules that can overrule a status.
type Reviewer interface {
	// Reviews reports whether they might, for a response with this status.
	Reviews(status int) bool
}

// ReviewOf returns the Review of a response that is on its way up to the attempt in ctx.
// It returns nil if the status says all.
func ReviewOf(ctx context.Context, status int) *Review {
	if plain, ok := ctx.Value(attemptKey{}).(PlainWork); ok && !plain.Reviews(status) {
		return nil
	}
	// During an own wait, the request is a hook's and not the attempt's.
	for a := AttemptIn(ctx); a != nil && !a.inOwnWait(); a = a.call.Enclosing {
		if work, ok := a.call.Work.(Reviewer); ok && work.Reviews(status) {
			return lazily(&a.extras().review)
		}
		if !a.call.Continues {
			break
		}
	}
	return nil
}

// Review returns the Review that layers below a are waiting on, or nil.
func (a *Attempt) Review() *Review {
	if e := a.more.Load(); e != nil {
		return e.review.Load()
	}
	return nil
}

// A Pending is a Ruling that may not have been given yet.
type Pending struct {
	mu      sync.Mutex
	given   bool
	ruling  Ruling
	waiting []func(Ruling)
}

// Then has f called with the ruling: now, if it has been given.
func (p *Pending) Then(f func(Ruling)) {
	p.mu.Lock()
	given := p.given
	if !given {
		p.waiting = append(p.waiting, f)
	}
	p.mu.Unlock()
	if given {
		f(p.ruling)
	}
}

// Give gives the ruling. Only the first counts.
func (p *Pending) Give(r Ruling) {
	p.mu.Lock()
	waiting := p.waiting
	if !p.given {
		p.given, p.ruling, p.waiting = true, r, nil
	}
	p.mu.Unlock()
	for _, f := range waiting {
		f(r)
	}
}
