package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"reflect"
	"strconv"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/redact"
)

const (
	prefetchBytes = 16 << 20
	errOwnWrite   = redact.Plain("holdfast: a conditional write was sent again and got 412, so its first attempt may have taken effect")
)

// A finding is all that was made of an attempt. It does not change once the attempt has ended.
type finding struct {
	judgement judgement // on its response
	verdict   engine.Verdict
}

var unstarted = finding{verdict: engine.Verdict{Unstarted: true}}

// plainSuccesses holds the findings for 200, 201 and so on, where the status says all.
var plainSuccesses = func() (all [5]finding) {
	for i := range all {
		all[i].judgement.given = true
		all[i].verdict.Status, all[i].verdict.Confirmed = http.StatusOK+i, true
	}
	return all
}()

// judge gives the verdict on an attempt that has been sent, and ends it.
func (a *attempt) judge() {
	a.Answered()
	if a.finding = a.plainSuccess(); a.finding == nil {
		if a.finding = new(finding); a.err != nil {
			a.judgeError()
		} else {
			a.judgeResponse()
		}
	}
	if a.err == nil && a.x.rules.Quota != nil {
		a.readQuota()
	}
	if !a.verdict.NoEffect {
		a.x.effects.Add(1)
		if a.err != nil {
			a.x.unanswered.Store(true)
		}
	}
	a.End(&a.verdict)
	a.tellBelow()
}

// plainSuccess returns the finding for the usual answer, which is a success that no rule
// looks at and that is no stream. For any other it returns nil.
func (a *attempt) plainSuccess() *finding {
	x := a.x
	if a.err != nil || x.rules.looksAtSuccesses() || x.call.Overrides.Stream != nil || x.token.Load() != nil || a.Inner() != nil {
		return nil
	}
	return findingByStatus(x.original, a.resp)
}

// findingByStatus is plainSuccess for a request of which no rule or caller has anything to say.
func findingByStatus(req *http.Request, resp *http.Response) *finding {
	i := resp.StatusCode - http.StatusOK
	if i < 0 || i >= len(plainSuccesses) || httpx.FramingOf(req, resp) != httpx.Unframed {
		return nil
	}
	httpx.DropEmptyBody(req, resp)
	return &plainSuccesses[i]
}

// readQuota adds to the verdict what the response says of the vendor's limits.
func (a *attempt) readQuota() {
	if call := &a.x.call; !call.Stages.Has(engine.LimitStage) || !call.Settings.Limit.On() {
		return
	}
	if quota := a.x.rules.Quota(a.resp.Header); quota != (Quota{}) {
		a.finding = new(*a.finding) // it may be a shared one
		a.verdict.Concurrency, a.verdict.Pause = quota.Concurrency, quota.Pause
	}
}

// A judgement is what the rules made of one response.
type judgement struct {
	Verdict
	given  bool
	stream bool
	late   bool           // the attempt ended while it waited for a first event
	broke  error          // of a body that was read within the attempt
	rest   *inspectedBody // nil unless the body is still being judged
}

func (a *attempt) judgeResponse() {
	x, resp, v, j := a.x, a.resp, &a.verdict, &a.judgement
	status := resp.StatusCode
	if !a.adoptJudgement() {
		a.applyRules()
	}
	if j.late {
		httpx.Discard(resp)
		a.resp, a.err, a.judgement = nil, a.Err(), judgement{}
		a.judgeError()
		return
	}
	renewed := a.judgeToken()
	v.Result = engine.Result{Status: status, Fault: j.fault(status), Confirmed: status/100 == 2 && j.Outcome == Success}
	if j.broke != nil && !a.Blame(j.broke, engine.Evidence{Cancelled: x.cancelledByChannel()}).Fault.Failed() {
		v.Fault = engine.Ours
	}
	v.NoEffect = (renewed || j.nothingDone(status)) && x.call.Repeat() != engine.RepeatUnsafe && !a.out.trace.Resent()
	v.Rejected, v.AllRoutes = j.Outcome == Rejected, j.AllRoutes
	v.After, v.Busy, v.Redirect = j.After, a.busy(), x.rules.redirects(resp)
	if a.adviseRetry(j.Retry != NoRetry, j.Retry == RetryHarmless); renewed {
		a.resendAtOnce()
	}
}

// adoptJudgement takes that of a later stack with the same rules, so that they are asked
// once however many stacks a response passes through. It reports whether there was one.
func (a *attempt) adoptJudgement() bool {
	for x := a.below(); x != nil && x.last != nil && sameAnswer(x.last.resp, a.resp); x = x.last.below() {
		// A timeout layer on top has no rules of its own, and goes by those below it.
		if x.last.judgement.given && (x.rules == a.x.rules || (a.x.stack.rules == nil && x.stack.guard == a.x.stack.guard)) {
			if a.judgement = x.last.judgement; a.resp.StatusCode >= http.StatusBadRequest {
				httpx.ReadAhead(&a.x.call, a.resp) // a layer in between may have wrapped the body
			}
			return true
		}
	}
	return false
}

// applyRules reads as much of the response as the rules need, and has them judge it.
func (a *attempt) applyRules() {
	x, resp, j := a.x, a.resp, &a.judgement
	hasBody := resp.StatusCode != http.StatusSwitchingProtocols && !httpx.DropEmptyBody(x.original, resp)
	prefetch := hasBody && x.rules.Prefetch != nil && x.rules.Prefetch(resp)
	switch {
	case resp.StatusCode >= http.StatusBadRequest:
		body, end := httpx.ReadAhead(&a.Attempt, resp).Head()
		if j.Verdict = ask(x.rules.Judge, resp, body, standardVerdict(resp, body, a.busy())); prefetch && httpx.Broke(end) {
			j.Retry = max(j.Retry, RetryIfRepeatable)
		}
	case resp.StatusCode != http.StatusSwitchingProtocols:
		j.stream = hasBody && x.isStream(resp)
		a.inspect(hasBody, prefetch)
	}
	j.given = true
}

// inspect judges a response whose status claims success.
func (a *attempt) inspect(hasBody, prefetch bool) {
	rules, resp, j := a.x.rules, a.resp, &a.judgement
	var judge JudgeFunc
	if rules.Inspect != nil {
		judge = rules.Inspect(resp)
	}
	inspect, framing := judge != nil, httpx.Unframed
	limit := a.x.firstEventLimit()
	if hasBody && (inspect || (limit != nil && j.stream && rules.Inspect == nil)) {
		framing = httpx.FramingOf(a.x.original, resp)
	}
	byEvent := framing > httpx.Binary
	var head []byte
	var end error
	observing := a.x.call.Settings.Observe // then the caller must not wait for any of the body
	if !observing && (prefetch || (inspect && hasBody && !byEvent && !j.stream)) {
		head, end = httpx.Prefetch(resp, &awaitedBody{resp.Body, a}, prefetchBytes).Head()
	}
	var rest *inspectedBody
	switch protocol := protocolOf(resp.Header); {
	case httpx.Broke(end):
		j.broke = end
	case protocol != notRPC:
		rest = &inspectedBody{resp: resp, frames: rpcFrames{protocol: protocol}}
		j.Verdict = ask(judge, resp, head, rest.awaitStatus(a, hasBody))
	case byEvent:
		rest = &inspectedBody{judge: judge, resp: resp, events: httpx.Splitter{Framing: framing}}
		if observing {
			break
		}
		// An error that shares a read with earlier content is no first event.
		if j.late, j.broke = rest.awaitFirstEvent(a, limit); !rest.content {
			j.Verdict = rest.verdict
		}
	case inspect && observing && hasBody && !j.stream:
		rest = &inspectedBody{judge: judge, resp: resp, whole: new(bytes.Buffer)}
	case inspect:
		j.Verdict = ask(judge, resp, head, Verdict{})
	}
	if j.broke != nil {
		j.Verdict = Verdict{Outcome: Failure, Retry: RetryIfRepeatable}
	}
	if j.Outcome != Success || !hasBody {
		return
	}
	if rules.Scan != nil {
		if scanner := rules.Scan(resp); scanner != nil {
			rest = cmp.Or(rest, &inspectedBody{resp: resp})
			rest.scanner = scanner
		}
	}
	switch {
	case rest == nil:
	case end != nil && !byEvent:
		rest.see(head, true)
		j.Outcome = rest.conclude().Outcome
	default:
		rest.ReadCloser, resp.Body, j.rest = resp.Body, rest, rest
	}
}

// isStream reports whether resp may outlast the total timeout.
func (x *exchange) isStream(resp *http.Response) bool {
	if said := x.call.Overrides.Stream; said != nil {
		return *said
	}
	return httpx.IsStream(x.original, resp) || (x.rules.Stream != nil && x.rules.Stream(resp))
}

// Reviews implements engine.Reviewer.
func (x *exchange) Reviews(status int) bool {
	return x.rules.reviews(x.original, status) || (status < http.StatusBadRequest && x.call.Overrides.Stream != nil)
}

func (r *Rules) reviews(req *http.Request, status int) bool {
	if status >= http.StatusBadRequest {
		return r.Judge != nil
	}
	return r.Inspect != nil || r.Scan != nil || r.Stream != nil || protocolOf(req.Header) != notRPC
}

// tellBelow gives the judgement to the layers below that wait for it, such as tracing.
func (a *attempt) tellBelow() {
	review, j := a.Review(), &a.judgement
	if review == nil {
		return
	}
	var ruling engine.Ruling
	if j.given && j.broke == nil {
		ruling = j.ruling(a.resp.StatusCode)
		ruling.Stream = j.stream
	}
	if review.Answer.Give(ruling); j.rest != nil {
		j.rest.end.Then(review.End.Give)
	} else {
		review.End.Give(ruling)
	}
}

// busy reports whether a got a 409 that may be for its own key, which an earlier attempt is
// still using.
func (a *attempt) busy() bool {
	if a.resp.StatusCode != http.StatusConflict {
		return false
	}
	for x := a.x; x != nil; x = x.above() {
		if x.unanswered.Load() && httpx.HeaderValue(x.keyed.Header, httpx.KeyHeaders[:]...) != "" {
			return true
		}
	}
	return false
}

// sameAnswer sees through a layer that copies a response or wraps its body.
func sameAnswer(a, b *http.Response) bool {
	return a != nil && a.StatusCode == b.StatusCode &&
		(a == b || (a.Header != nil && reflect.ValueOf(a.Header).Pointer() == reflect.ValueOf(b.Header).Pointer()))
}

// ask returns judge's verdict on a response or an event. judge may be nil.
func ask(judge JudgeFunc, resp *http.Response, body []byte, v Verdict) Verdict {
	if judge == nil {
		return v
	}
	if v = judge(resp, body, v); v.Outcome == Throttled && v.After == 0 {
		v.After = httpx.ThrottleWait(resp.Header)
	}
	return v
}

// mend replaces the body of an error response if the Mend rule has a better one.
func (r *Rules) mend(ctx context.Context, resp *http.Response) {
	body, _ := httpx.ReadAhead(ctx, resp).Head()
	if body = r.Mend(resp, body); body == nil {
		return
	}
	httpx.Discard(resp)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if resp.Header = resp.Header.Clone(); resp.Header == nil {
		resp.Header = http.Header{}
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	resp.Header.Set("Content-Type", "application/json")
	httpx.Prefetch(resp, resp.Body, len(body)) // so that the call can finish now
}
