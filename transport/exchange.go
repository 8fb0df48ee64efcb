package transport

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/stage"
)

// An exchange is a request on its way through one layer. It is the stage.Work of its call.
type exchange struct {
	layer  *layer
	rules  *Rules
	req    *http.Request // as it came, or a copy that has gained an idempotency key
	upload *upload
	root   *root
	above  *exchange // of the layer before, if a layer of the user's stands between; or nil
}

// A root is the first exchange of a call, and what lasts as long as the call does.
type root struct {
	exchange
	record stage.Record
	body   upload

	laterRules atomic.Pointer[Rules] // of a lower layer, if the top one has none

	token   atomic.Pointer[token] // the latest that Bearer gave an attempt
	renewed atomic.Bool           // an attempt has been sent again for a new token
}

func newRoot(l *layer, rules *Rules, req *http.Request) *root {
	r := new(root)
	r.exchange = exchange{layer: l, rules: rules, req: req, upload: &r.body, root: r}
	r.body.init(req)
	return r
}

func exchangeOf(c *stage.Call) *exchange {
	x, _ := c.Work.(*exchange)
	return x
}

// callRules returns the rules that speak for the whole call.
func (r *root) callRules() *Rules { return cmp.Or(r.laterRules.Load(), r.rules) }

// deliver gives r the form that a RoundTripper returns.
func (x *exchange) deliver(r *call.Result) (*http.Response, error) {
	switch {
	case r.Err == nil:
		resp := answerOf(r).resp
		resp.Request = x.req
		return resp, nil
	case r.FellBack:
		return nil, r.Err
	case r.Unsent && r.Err == x.req.Context().Err(): //nolint:errorlint // only the bare error
		return nil, r.Err // the context had ended before the call began, and callers compare it with ==
	default:
		return nil, httpx.MarkDelivery(x.req, r.Err, r.NoEffect)
	}
}

// cancelledByChannel covers the old way to cancel, which http.Client's own
// timeout also uses.
func (x *exchange) cancelledByChannel() bool {
	select {
	case <-x.req.Cancel: //nolint:staticcheck // deprecated, but net/http still honours it
		return true
	default:
		return false
	}
}

func (x *exchange) method() string { return cmp.Or(x.req.Method, http.MethodGet) }

func (x *exchange) Reads() bool { return httpx.IsRead(x.req.Method) }

func (x *exchange) WillRepeat() { x.upload.keepUpTo(x.rules.replayBytes()) }

func (x *exchange) Repeatable(said call.Repeat) bool {
	repeatable := x.rules.mayRepeat(x.req, said)
	if record := &x.root.record; repeatable && record.Overrides.Reports != nil {
		record.NoteKey(x.rules.keyLifetime(x.req))
	}
	return repeatable
}

func (x *exchange) CanResend() bool { return x.upload.replayable() }

// CanOverlap is false for a write that has no key. If a second attempt overtook the first, that could
// land after the caller's next write. A POST may be a query, so a user can still have it hedged.
func (x *exchange) CanOverlap(hedge bool) bool {
	req := x.req
	inAnyOrder := x.Reads() || hasKey(req) || (hedge && req.Method == http.MethodPost)
	return inAnyOrder && x.upload.hasCopies() && req.Header["Upgrade"] == nil && len(req.Trailer) == 0
}

func (x *exchange) Shape() (outage.Shape, bool) {
	if x.rules.MayBeSlow != nil && x.rules.MayBeSlow(x.req) {
		return outage.Shape{}, false
	}
	return outage.ShapeOf(x.method(), x.req.URL.Path), true
}

func (x *exchange) RouteName() string {
	const longest = 200
	path := x.req.URL.EscapedPath()
	if mask := x.root.callRules().MaskPath; mask != nil {
		path = mask(path)
	}
	// The name goes into logs and errors, so it is masked even if traces show whole paths.
	name := x.method() + " " + cmp.Or(redact.Path(path), "/")
	return name[:min(len(name), longest)]
}

func (x *exchange) Traits(tenant uint64, withSubject bool) outage.Traits {
	req, rules := x.req, x.root.callRules()
	r := outage.Request{Method: x.method(), Path: req.URL.Path, Query: req.URL.RawQuery, Credential: tenant}
	if req.URL.Scheme == "http" {
		r.Method += " http" // a host has one circuit, but may serve only one of the schemes
	}
	if tenant == 0 {
		r.Credential = credentialOf(req)
	}
	if rules.Account != nil {
		if account := rules.Account(req); account != "" {
			r.Credential = outage.Hash(max(r.Credential, outage.None), account)
		}
	}
	if withSubject && rules.Subject != nil {
		r.Subject = rules.Subject(req, x.upload.bytes())
	}
	return r.Traits()
}

// Where credentials usually are.
var (
	credentialHeaders    = [...]string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token"}
	credentialParameters = [...]string{"apikey", "api_key", "key", "access_token"}
)

// credentialOf returns req's as a trait, or zero if it has none.
func credentialOf(req *http.Request) (sum uint64) {
	var values [len(credentialHeaders)]string
	httpx.HeaderValues(req.Header, credentialHeaders[:], values[:])
	for _, value := range values {
		if value != "" {
			sum = outage.Hash(sum, value)
		}
	}
	for pair := range strings.SplitSeq(req.URL.RawQuery, "&") {
		if name, value, _ := strings.Cut(pair, "="); slices.Contains(credentialParameters[:], name) {
			sum = outage.Hash(sum, value)
		}
	}
	if sum == 0 {
		return 0
	}
	return outage.Conceal(sum)
}
