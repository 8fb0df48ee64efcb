package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/policy"
)

// FallbackHeader is set to "true" on a response that a fallback gave. Most SDKs
// expose the headers of their last response.
const FallbackHeader = "Holdfast-Fallback"

// A FallbackFunc answers a request that was refused or has finally failed. cause
// is the call's error, or a [*StatusError]; policy.NotSent(cause) says whether a
// write is safe to send elsewhere.
//
// req is a copy with a fresh total timeout and the body from its start, which need not be
// closed. A caller's [ContextWithRepeat] does not make it safe to repeat. To leave the call's
// own result in place, return cause. Package fallback has ready-made ones.
//
// It also runs before a call has failed: in place of a hold, and for a read when a tenth
// of the caller's deadline is left. If it returns cause then, the call goes on.
type FallbackFunc = func(req *http.Request, cause error) (*http.Response, error)

// A StatusError is the cause given to a fallback when the vendor's answer was judged a
// failure or a throttle. That can be so with any status, 200 included.
type StatusError struct{ StatusCode int }

func (e *StatusError) Error() string {
	text := "holdfast: the vendor answered " + strconv.Itoa(e.StatusCode)
	if e.StatusCode/100 == 2 {
		text += " with an error inside"
	}
	return text
}

// WithFallback adds a fallback. Several are tried in order, until one answers.
func WithFallback(f FallbackFunc) Option {
	return option.TransportFunc(func(s *option.TransportSet) { s.AddFallback(f) })
}

// Fallback returns the layer that runs fallbacks, in order, for a call that was
// refused or has failed. None runs for a malformed request, or once the caller's
// context has ended. The failure still counts. The layer belongs on top.
//
// rules may be nil, and must not change afterwards.
func Fallback(g *policy.Guard, rules *Rules, fallbacks ...FallbackFunc) Layer {
	fallbacks = slices.DeleteFunc(slices.Clone(fallbacks), func(f FallbackFunc) bool { return f == nil })
	return func(next http.RoundTripper) http.RoundTripper {
		if len(fallbacks) == 0 {
			return Chain(next)
		}
		rt := stageLayer(engine.FallbackStage, g, rules.orStandard())(next)
		if s, ok := rt.(*stack); ok {
			s.fallbacks = fallbacks
		}
		return rt
	}
}

// SetStandbys is for [option.TransportSet.WithStandbys].
func (s *stack) SetStandbys(standbys []option.Standby) { s.standbys = standbys }

// A failedCall is a call's own result, for which fallbacks may have a better one.
type failedCall struct {
	admission *engine.Admission
	upload    *upload
	cause     error
	resp      *http.Response
	err       error
	only      []FallbackFunc // in place of all the fallbacks; may be nil
}

// fallBackFromRefusal handles a call that its circuit did not admit.
func (s *stack) fallBackFromRefusal(admission engine.Admission, req *http.Request, err error) (*http.Response, error) {
	u := new(upload)
	u.init(req, s.rules.replayBytes())
	defer u.release()
	err = httpx.MarkDelivery(req, err, true)
	return s.fallBack(req.Context(), failedCall{admission: &admission, upload: u, cause: err, err: err})
}

// fallbackCause returns why the call needs a fallback, or nil if it does not.
func fallbackCause(x *exchange, v *engine.Verdict, resp *http.Response, err error) error {
	if err != nil {
		if malformed, _ := httpx.Malformed(err); malformed {
			return nil
		}
		return err
	}
	if !v.Fault.Failed() && v.Fault != engine.Throttled {
		return nil
	}
	if broke := x.last.judgement.broke; broke != nil {
		if buffered := httpx.FindBuffered(resp.Body); buffered != nil {
			_, broke = buffered.Head() // as the caller would be told it
		}
		return engine.MarkDelivery(broke, false)
	}
	return httpx.MarkDelivery(x.original, &StatusError{StatusCode: resp.StatusCode}, !x.call.HadEffect())
}

func (s *stack) fallBack(caller context.Context, failed failedCall) (*http.Response, error) {
	req, cause := failed.upload.req, failed.cause
	fallbacks := failed.only
	if fallbacks == nil {
		fallbacks = s.fallbacks
	}
	for _, fallback := range fallbacks {
		ctx := failed.admission.FallbackContext(caller)
		if ctx == nil {
			break
		}
		resp, declined, err := s.runFallback(ctx, fallback, failed.upload, cause)
		if declined {
			continue
		}
		httpx.Discard(failed.resp)
		if err == nil {
			failed.admission.CountFallback()
			resp.Request = req
			return resp, nil
		}
		// The next fallback must know that this one may have sent the request.
		cause = engine.FallbackError(cause, err)
		failed.resp, failed.err = nil, cause
	}
	return failed.resp, failed.err
}

// runFallback runs one fallback as the base of a timeout layer, which bounds it
// and its response like any call.
func (s *stack) runFallback(ctx context.Context, fallback FallbackFunc, u *upload, cause error) (_ *http.Response, declined bool, _ error) {
	base := roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		req = clone(req.Context(), req)
		req.Body, req.GetBody = u.lend(req.Context())
		resp, err := fallback(req, cause)
		if declined = resp == nil && (err == nil || engine.Declined(cause, err)); declined {
			return nil, cause
		}
		if err != nil {
			return resp, err
		}
		if resp.StatusCode < http.StatusContinue {
			return resp, errors.New("holdfast: a fallback returned a response with no StatusCode")
		}
		return markAsFallback(resp), nil
	})
	bodiless := u.req.WithContext(ctx)
	bodiless.Body = nil
	bounded := stack{pool: s.pool, Next: httpx.NewNext(base), stages: engine.TimeoutStage, guard: s.guard, unreported: true}
	resp, err := bounded.RoundTrip(bodiless)
	return resp, declined, err
}

// markAsFallback returns a copy of resp, which its maker may hand out again.
func markAsFallback(resp *http.Response) *http.Response {
	marked := *resp
	if marked.Header = resp.Header.Clone(); marked.Header == nil {
		marked.Header = http.Header{}
	}
	marked.Header.Set(FallbackHeader, "true")
	return &marked
}
