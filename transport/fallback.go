package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/stage"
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
		return newLayer("Fallback", g, rules.orStandard(), []stage.Stage{fallBack}, nil, fallbacks...)(next)
	}
}

// SetStandbys is for [option.TransportSet.WithStandbys].
func (l *layer) SetStandbys(standbys []option.Standby) { l.standbys = standbys }

func fallBack(ctx context.Context, c stage.Call, next stage.Next) call.Result {
	x := exchangeOf(&c)
	return stage.Fallback(ctx, c, next, &backup{x, make([]error, len(x.layer.fallbacks))})
}

// backup is the fallbacks of one request. It implements stage.Backup.
type backup struct {
	*exchange
	inDoubt []error // by place, the error of each fallback that must not get the request again; nil for the rest
}

func (b *backup) Cause(r *call.Result) error {
	if r.Err != nil {
		if malformed, _ := httpx.Malformed(r.Err); malformed {
			return nil
		}
		return call.Comparable(httpx.MarkDelivery(b.req, r.Err, r.NoEffect))
	}
	if r.Fault <= call.Ours {
		return nil
	}
	if a, _ := r.Answer.(*attempt); a != nil && a.broke != nil {
		return a.broke
	}
	return httpx.MarkDelivery(b.req, &StatusError{StatusCode: r.Status}, r.NoEffect)
}

// Beside has the fallbacks of a read run when a tenth of its caller's time is left. Standbys have
// the work to do from its start, so they get half of the time.
func (b *backup) Beside(c stage.Call) (share float64, standbys bool) {
	switch {
	case b.Reads() && !httpx.HasBody(b.req):
		return 0.9, false
	case b.Reads() || c.Repeat == call.RepeatUnsafe || b.standbys() == nil:
		return 0, false
	case !b.upload.hasCopies():
		return 0, true
	default:
		return 0.5, true
	}
}

func (b *backup) standbys() (places []int) {
	for _, standby := range b.layer.standbys {
		if standby.Match(b.req) {
			places = append(places, standby.Place)
		}
	}
	return places
}

func (b *backup) Answer(caller context.Context, c stage.Call, cause error, onlyStandbys bool) (call.Answer, error) {
	var standbys []int
	if onlyStandbys {
		standbys = b.standbys()
	}
	for place, fallback := range b.layer.fallbacks {
		if onlyStandbys && !slices.Contains(standbys, place) {
			continue
		}
		if err := b.inDoubt[place]; err != nil {
			cause = call.FallbackError(cause, err)
			continue
		}
		ctx := c.FallbackContext(caller)
		if ctx == nil {
			break
		}
		r, declined := b.run(ctx, c, fallback, cause)
		if declined {
			continue
		}
		if r.Err == nil {
			return r.Answer, nil
		}
		err := httpx.MarkDelivery(b.req, r.Err, r.NoEffect)
		if !r.NoEffect && (!b.Reads() || !b.rules.mayRepeat(b.req, c.Repeat)) {
			b.inDoubt[place] = err
		}
		cause = call.FallbackError(cause, err) // the next must know that this one may have sent the request
	}
	return nil, cause
}

// run runs one fallback as the base of a call of its own, which bounds it and its response.
func (b *backup) run(ctx context.Context, c stage.Call, fallback FallbackFunc, cause error) (_ call.Result, declined bool) {
	base := roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		req = clone(req.Context(), req)
		req.Body, req.GetBody = b.upload.lend(req.Context())
		resp, err := fallback(req, cause)
		declined = resp == nil && (err == nil || call.Declined(cause, err))
		switch {
		case declined:
			return nil, cause
		case err != nil:
			return resp, err
		case resp.StatusCode < http.StatusContinue:
			return resp, errors.New("holdfast: a fallback returned a response with no StatusCode")
		default:
			return markAsFallback(resp), nil
		}
	})
	bodiless := b.req.WithContext(ctx)
	bodiless.Body = nil
	x := newRoot(&layer{Next: httpx.NewNext(base)}, &standardRules, bodiless)
	r := send(ctx, c.FallbackCall(ctx, &x.exchange))
	return r, declined
}

// markAsFallback returns a copy of resp, which its maker may hand out again.
func markAsFallback(resp *http.Response) *http.Response {
	marked := *resp
	setHeader(&marked, FallbackHeader, "true")
	return &marked
}
