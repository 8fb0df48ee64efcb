package transport

import (
	"cmp"
	"net/http"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/scope"
)

// An exchange is one HTTP call on its way through a stack. It is the call's engine.Work.
type exchange struct {
	call     engine.Call
	stack    *stack
	rules    *Rules
	original *http.Request
	keyed    *http.Request // original, or a copy that has gained an idempotency key
	upload   upload

	next  *attempt // about to be made
	last  *attempt // the one whose result the caller would get; nil until there is one
	body  *responseBody
	early *earlyFallback // nil unless it has fallbacks

	token      atomic.Pointer[token] // the latest that Bearer gave an attempt
	renewed    atomic.Bool           // an attempt has been sent again for a new token
	unanswered atomic.Bool           // the vendor may be working on an attempt that it has not answered
	effects    atomic.Int32          // attempts that may have taken effect
	repeatable bool                  // the request may take effect twice
}

// exchangeMemory is an exchange with the parts that it would otherwise take over from a plainCall.
type exchangeMemory struct {
	exchange
	root    scope.Root
	ownBody responseBody
}

// newExchange allocates the first attempt too, unless the call may be held: thousands
// could be waiting.
func newExchange(a *engine.Admission) (w *exchangeMemory) {
	if a.MayBeHeld() {
		w = new(exchangeMemory)
	} else {
		both := new(struct {
			exchangeMemory
			first attemptMemory
		})
		w, both.next = &both.exchangeMemory, both.first.init(&both.exchange)
	}
	w.body = &w.ownBody
	return w
}

func (x *exchange) run() (*http.Response, error) {
	panicking := true
	defer func() {
		x.upload.release()
		if panicking {
			httpx.Discard(x.response())
			x.call.Finish(&engine.Abandoned)
		}
	}()
	if x.next == nil || !x.next.sent {
		x.prepare()
	}
	var resp *http.Response
	var err error
	fellBack := false
	if x.call.Stages.Has(engine.FallbackStage) {
		resp, err = x.runWithFallbacks()
		fellBack = err == nil && resp != x.response()
	} else {
		resp, err = x.deliver(x.call.Run())
	}
	panicking = false
	x.call.Close(fellBack, err)
	return resp, err
}

func (x *exchange) runWithFallbacks() (*http.Response, error) {
	x.early = &earlyFallback{x: x}
	x.early.beforeDeadline()
	verdict := x.call.Run()
	if early := x.early.close(!verdict.Succeeded()); early != nil {
		httpx.Discard(x.response())
		x.call.Finish(&verdict.Result)
		return early.resp, early.err
	}
	resp, err := x.deliver(verdict)
	if cause := fallbackCause(x, verdict, resp, err); cause != nil {
		failed := failedCall{admission: &x.call.Admission, upload: &x.upload, cause: cause, resp: resp, err: err}
		return x.stack.fallBack(x.original.Context(), failed)
	}
	return resp, err
}

// prepare settles what is the same for every attempt.
func (x *exchange) prepare() {
	if x.keyed = x.original; x.call.Stages.Has(engine.KeyStage) {
		x.keyed = x.stack.withKey(x.original)
	}
	var keep int64
	if stages := x.call.Stages; stages.Has(engine.FallbackStage) || (x.call.Judges() && x.call.Settings.Retry.Attempts > 1) {
		keep = x.rules.replayBytes()
	}
	if x.upload.init(x.original, keep); x.call.Judges() {
		x.repeatable = x.rules.mayRepeat(x.keyed, x.call.Repeat())
		if x.repeatable && x.call.Overrides.Report != nil {
			x.call.NoteKey(x.rules.keyLifetime(x.keyed))
		}
	}
}

// above returns the exchange of an earlier stack, if layers of the user's stand between ours.
func (x *exchange) above() (above *exchange) {
	if x.call.Continues {
		above, _ = x.call.Enclosing.Call().Work.(*exchange)
	}
	return above
}

// harmless reports whether it is of no consequence that the request was sent.
func (x *exchange) harmless() bool { return x.repeatable && httpx.IsRead(x.original.Method) }

// mayOverlap reports whether two attempts may run at once.
func (x *exchange) mayOverlap() bool {
	return x.repeatable && x.upload.hasCopies() && !x.call.Probing() && x.keyed.Header["Upgrade"] == nil && len(x.original.Trailer) == 0
}

// cancelledByChannel covers the old way to cancel, which http.Client's own
// timeout also uses.
func (x *exchange) cancelledByChannel() bool {
	select {
	case <-x.original.Cancel: //nolint:staticcheck // deprecated, but net/http still honours it
		return true
	default:
		return false
	}
}

func (x *exchange) response() *http.Response {
	if x.last == nil {
		return nil
	}
	return x.last.resp
}

// Label implements engine.Work.
func (x *exchange) Label() engine.Label { return x.rules.label(x.original, x.call.Overrides.Tenant) }

// RouteName implements engine.Work.
func (x *exchange) RouteName() string { return x.rules.routeName(x.original) }

// Answer returns the verdict on the response that the caller got, for a fallback that made
// this call.
func (x *exchange) Answer() (r engine.Result) {
	if x.last != nil {
		r = x.last.verdict.Result
	}
	return r
}

// Repeatable implements engine.Work.
func (x *exchange) Repeatable() bool { return x.repeatable && x.upload.replayable() }

// Reads implements engine.Work.
func (x *exchange) Reads() bool {
	return httpx.IsRead(x.original.Method) && (x.repeatable || !x.call.Judges())
}

// FallBack implements engine.Work. The fallbacks may be those of an earlier stack.
func (x *exchange) FallBack(held error) bool {
	top := x
	for top != nil && !top.call.Stages.Has(engine.FallbackStage) {
		top = top.above()
	}
	if top == nil {
		return false
	}
	cause := held
	if x.last != nil {
		cause = cmp.Or(x.last.verdict.Err, error(&StatusError{StatusCode: x.last.verdict.Status}))
	}
	unsent := !x.call.HadEffect() && !top.call.HadEffect() && (x.next == nil || !x.next.race.Load().running())
	return top.early.try(top.original.Context(), httpx.MarkDelivery(x.original, cause, unsent), nil)
}

// NextAttempt implements engine.Work.
func (x *exchange) NextAttempt() *engine.Attempt {
	if x.next == nil || x.next.Call() != nil { // or it is the first, and came with the exchange
		x.next = new(attemptMemory).init(x)
	}
	return &x.next.Attempt
}

// Try implements engine.Work.
func (x *exchange) Try() *engine.Verdict {
	a, earlier, panicking := x.next, x.last, true
	defer func() {
		if panicking {
			x.next.abandon()
		}
	}()
	if (earlier != nil && x.cancelledByChannel()) || (!a.sent && !a.openBody()) {
		panicking = false
		a.Drop()
		return &unstarted.verdict
	}
	// An earlier answer that is all in memory is kept, in case this attempt gets none.
	if earlier != nil && earlier.resp != nil && !httpx.Whole(earlier.resp) {
		httpx.Discard(earlier.resp)
		earlier, x.last = nil, nil
	}
	if a, panicking = a.run(), false; a.verdict.Unstarted || (earlier != nil && x.prefers(earlier, a)) {
		a.Drop()
		return &unstarted.verdict
	}
	if earlier != nil {
		httpx.Discard(earlier.resp)
	}
	x.last = a
	x.call.Keep(&a.Attempt)
	return &a.verdict
}

// prefers reports whether to return the vendor's earlier failure in place of a retry's timeout.
// For a write that must be a 5xx, which warns as the timeout does that it may have taken effect.
func (x *exchange) prefers(earlier, retry *attempt) bool {
	return earlier.resp != nil && earlier.verdict.Fault.Failed() && retry.err != nil && x.call.OutOfTime() &&
		(x.harmless() || (x.repeatable && earlier.resp.StatusCode >= http.StatusInternalServerError))
}
