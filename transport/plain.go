package transport

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

// A plainCall is a call to which nothing has happened yet. It can do one thing: send its
// request, and count a success. For all else it grows into an exchange, which takes over its
// context, its request and its body. That is so for an error, a slow answer, a stream, a body
// that breaks, and a layer below that asks for the attempt.
type plainCall struct {
	outgoing
	root     scope.Root
	state    engine.Plain
	body     responseBody
	stack    *stack
	original *http.Request
	moved    atomic.Int64 // the call's age when its response body last moved

	mu         sync.Mutex
	first      *attempt // of the exchange that it has grown into; nil until then
	answer     *finding // nil until the caller has its response
	ended      bool     // in success, without growing
	repeatable bool
}

// arePlain reports whether r has nothing to add to a request, or to say of a success.
func (r *Rules) arePlain() bool {
	return r.NeedsKey == nil && r.Sign == nil && r.Quota == nil && !r.looksAtSuccesses()
}

// isPlain reports whether req can go as it is, and be sent again later.
func isPlain(req *http.Request) bool {
	return req.Context().Err() == nil && (!httpx.HasBody(req) || (req.GetBody != nil && httpx.NeedsNoGuard(req)))
}

func (s *stack) sendPlain(req *http.Request, now time.Time, admission *engine.Admission) (*http.Response, error) {
	p := new(plainCall)
	p.stack, p.original = s, req
	p.state.Begin(req.Context(), &p.root, now, admission)
	p.Init(&p.root)

	resp, stillPlain, err := p.try(admission.Repeat())
	if !stillPlain {
		a := p.grow()
		a.resp, a.err = resp, err
		return a.x.run()
	}
	switch {
	case resp.Body != http.NoBody:
		p.body.plain = p
		p.body.wrap(resp, &p.root)
	case p.succeed():
		p.root.Release()
	default:
		p.grow().x.call.Finish(&p.answer.verdict.Result)
	}
	return resp, nil
}

// try makes the first attempt.
func (p *plainCall) try(said engine.Repeat) (resp *http.Response, stillPlain bool, err error) {
	panicking := true
	defer func() {
		if panicking {
			a := p.grow()
			defer a.x.call.Finish(&engine.Abandoned)
			a.resp = resp
			a.abandon()
		}
	}()
	req := p.original
	p.repeatable = p.stack.rules.mayRepeat(req, said)
	p.copy(p, req, 0, p.stack, httpx.Plan{Once: !p.repeatable, Light: p.repeatable && httpx.IsRead(req.Method)})
	p.root.SetAlarm(p, 0, firstLook(p.state.DialTime(&p.root)))
	resp, err = p.send(p.stack, req)
	stillPlain, panicking = err == nil && p.answered(resp), false
	return resp, stillPlain, err
}

// answered reports whether the call can stay plain with resp as its answer.
func (p *plainCall) answered(resp *http.Response) bool {
	answer := findingByStatus(p.original, resp)
	if queued, _ := p.trace.Queued(); answer == nil || queued > 0 || offersRanges(resp) {
		return false
	}
	p.mu.Lock()
	plain := p.first == nil && p.state.Answered(&p.root)
	if plain {
		p.answer = answer
	}
	if p.mu.Unlock(); plain {
		p.trace.Count(&p.req, false)
	}
	return plain
}

// succeed counts the call as a success, unless it must grow for that.
func (p *plainCall) succeed() bool {
	p.mu.Lock()
	p.ended = p.first == nil && p.state.MaySucceed()
	if p.mu.Unlock(); p.ended {
		p.state.Succeed(&p.root)
	}
	return p.ended
}

// grow returns the first attempt of the exchange that has taken over the call. It is nil if
// the call has ended without growing.
func (p *plainCall) grow() *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.first != nil || p.ended {
		return p.first
	}
	both := new(struct {
		exchange
		first attempt
	})
	x, a := &both.exchange, both.first.init(&both.exchange, &p.outgoing)
	x.stack, x.rules, x.original, x.keyed, x.repeatable = p.stack, p.stack.rules, p.original, p.original, p.repeatable
	x.upload = upload{req: p.original, getBody: p.original.GetBody}
	x.next, x.body, a.sent = a, &p.body, true
	if p.state.Grow(&x.call, &a.Attempt, &p.root, p.stack.stages, x); p.answer != nil {
		x.last, a.finding = a, p.answer
		p.state.GrowAnswered(&a.Attempt)
	}
	p.first = a
	return a
}

// Ring implements scope.Alarm.
func (p *plainCall) Ring() {
	if a := p.grow(); a != nil && p.answer == nil { // p.answer is fixed once the call has grown
		a.Ring()
	}
}

// Value implements context.Context.
func (p *plainCall) Value(key any) any {
	if engine.AsksForAttempt(key) {
		return p
	}
	return p.Context.Value(key)
}

// Attempt implements engine.PlainWork.
func (p *plainCall) Attempt() *engine.Attempt {
	if a := p.grow(); a != nil {
		return &a.Attempt
	}
	return nil
}

// Info implements engine.PlainWork.
func (p *plainCall) Info() engine.AttemptInfo { return p.state.Info() }

// Reviews implements engine.PlainWork.
func (p *plainCall) Reviews(status int) bool { return p.stack.rules.reviews(p.original, status) }
