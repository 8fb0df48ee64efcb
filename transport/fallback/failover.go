package fallback

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/internal/stage"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

var (
	// contentHeaders describe the format of a request or its answer. None is a credential.
	contentHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Language", "Content-Type"}
	// conditionHeaders keep a write from overwriting a newer version, so they must stay with it.
	conditionHeaders = []string{"If-Match", "If-None-Match", "If-Unmodified-Since"}

	// keyHeader matches the names that vendors give to an idempotency key.
	keyHeader = regexp.MustCompile(`(?i)idempoten|^(paypal|repeatability)-request-id$`)

	failedStatuses = []int{
		http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusProxyAuthRequired,
		http.StatusRequestTimeout, http.StatusTooManyRequests,
	}
)

// A Secondary is a second vendor or region. It is sent a new request, with the
// first one's method and body. These fields say what else is carried over.
type Secondary struct {
	// Transport sends the request, and adds the secondary's own credentials. It
	// is required.
	Transport http.RoundTripper
	// URL is where the request goes. It is required, and holds no userinfo.
	URL string
	// KeepPath appends the request's path to that of URL. Leave it off if the
	// path holds a token.
	KeepPath bool
	// KeepHeaders are carried over, besides Accept, Accept-Encoding,
	// Accept-Language, Content-Encoding, Content-Language, Content-Type, Range,
	// If-Range, and a write's If-Match, If-None-Match and If-Unmodified-Since.
	KeepHeaders []string
	// KeepQuery and DropQuery name the query parameters that are carried over and
	// left out. Any other is an error: it could be a key, or change the answer.
	KeepQuery, DropQuery []string
	// SharesKeys says that both vendors look idempotency keys up in one store, so
	// that a write sent to both takes effect once. The key is then carried over.
	// Otherwise a write that has a key never fails over: the caller may be
	// retrying one that the first vendor has already carried out.
	SharesKeys bool
	// Match picks the requests that the secondary can serve. Nil means all.
	Match func(*http.Request) bool
	// MayPayTwice picks the writes whose only cost is money, such as a model's completion.
	// They fail over even if the first vendor may have acted, so both may bill them. If one
	// has no answer when half of its caller's time is gone, the secondary runs beside it.
	// Nil means none.
	MayPayTwice func(*http.Request) bool
}

// Failover adds a fallback that sends the request to a secondary, if that cannot
// duplicate its effect: it was not sent, or it is a read that may be repeated.
// A write with an idempotency key also needs [Secondary.SharesKeys].
// [Secondary.MayPayTwice] lets more writes through.
//
// If the secondary fails too, with an error, a redirect, 401 to 403, 407, 408, 429 or 5xx,
// or with what its own transport judges a failure or a throttle,
// the next fallback runs. After the last, the caller gets an error that holds
// both causes, and policy.NotSent answers for both vendors.
func Failover(to Secondary) transport.Option {
	base, err := url.Parse(to.URL)
	switch {
	case to.Transport == nil:
		return invalid("Secondary.Transport must not be nil")
	case err != nil || (base.Scheme != "https" && base.Scheme != "http") || base.Host == "":
		return invalid(`Secondary.URL must be like "https://host/path"`) // err would quote the URL, which may hold a secret
	case base.User != nil:
		return invalid("Secondary.URL must hold no userinfo: have Secondary.Transport add the credentials")
	}
	to.KeepHeaders = slices.Concat(contentHeaders, []string{"Range", "If-Range"}, to.KeepHeaders)
	to.KeepQuery, to.DropQuery = slices.Clone(to.KeepQuery), slices.Clone(to.DropQuery)
	return option.TransportFunc(func(s *option.TransportSet) {
		f := &failover{Secondary: to, base: base, repeatable: s.Repeatable}
		s.AddFallback(f.answer)
		if to.MayPayTwice != nil {
			s.Standbys = append(s.Standbys, option.Standby{Match: f.mayPayTwice, Place: len(s.Fallbacks) - 1})
		}
	})
}

type failover struct {
	Secondary
	base       *url.URL
	repeatable func(*http.Request) bool // may be nil
}

func (f *failover) answer(req *http.Request, cause error) (*http.Response, error) {
	// After a redirect the URL comes from the first vendor, and may hold its signature.
	if httpx.Redirected(req) || (f.Match != nil && !f.Match(req)) || f.couldDuplicate(req, cause) {
		return nil, cause
	}
	target, err := f.address(req.URL)
	if err != nil {
		return nil, httpx.Reject(err)
	}
	second := (&http.Request{Method: req.Method, URL: target, Header: f.header(req)}).WithContext(req.Context())
	if httpx.HasBody(req) {
		// Open the body now, so that the secondary is not called if it cannot be read again.
		second.Body, err = req.GetBody()
		if err != nil {
			return nil, cause
		}
		second.GetBody, second.ContentLength = req.GetBody, req.ContentLength
	}
	resp, err := httpx.NewNext(f.Transport).Send(second)
	if err != nil {
		return nil, fmt.Errorf("secondary: %w", err) // wrapped, since returning cause itself means that nothing was tried
	}
	status := resp.StatusCode
	// The client would follow a redirect with the first vendor's headers.
	redirect := status/100 == 3 && status != http.StatusNotModified
	judged := resultOf(req, status)
	if redirect || status >= http.StatusInternalServerError || slices.Contains(failedStatuses, status) || judged.Fault > call.Ours {
		httpx.Discard(resp)
		// A 429 alone proves nothing, since f.Transport may have made an earlier call. The fallback's
		// attempt knows of those that were writes.
		unsent := judged.NoEffect && !httpx.IsRead(req.Method)
		return nil, call.MarkDelivery(fmt.Errorf("secondary: %w", &transport.StatusError{StatusCode: status}), unsent)
	}
	resp.Header.Del("Set-Cookie") // the client's jar would send it to the first vendor
	return resp, nil
}

// resultOf returns what the secondary made of its answer to req. It is zero unless the secondary is a
// transport of the kit's.
func resultOf(req *http.Request, status int) call.Result {
	attempt := stage.AttemptIn(req.Context())
	if attempt == nil {
		return call.Result{}
	}
	latest := attempt.Inner()
	if latest == nil || latest.Status != status {
		return call.Result{}
	}
	return *latest
}

// couldDuplicate reports whether sending req to the secondary could repeat an effect.
func (f *failover) couldDuplicate(req *http.Request, cause error) bool {
	if !httpx.IsRead(req.Method) {
		if f.mayPayTwice(req) && stage.CallersRepeat(req.Context()) != call.RepeatUnsafe {
			return false
		}
		return !policy.NotSent(cause) || (hasKey(req.Header) && !f.SharesKeys)
	}
	return !policy.NotSent(cause) && !f.mayRepeat(req)
}

func (f *failover) mayPayTwice(req *http.Request) bool {
	return f.MayPayTwice != nil && (f.Match == nil || f.Match(req)) && f.MayPayTwice(req)
}

// mayRepeat reports whether a read may be sent twice. One that is billed may not.
func (f *failover) mayRepeat(read *http.Request) bool {
	if said := stage.CallersRepeat(read.Context()); said != call.RepeatByRules {
		return said == call.RepeatSafe
	}
	return f.repeatable == nil || f.repeatable(read)
}

func hasKey(header http.Header) bool {
	for name, values := range header {
		if keyHeader.MatchString(name) && strings.TrimSpace(strings.Join(values, "")) != "" {
			return true
		}
	}
	return false
}

func (f *failover) address(first *url.URL) (*url.URL, error) {
	target, path := *f.base, pathOf(first)
	if first.Opaque != "" && path.Path == "" {
		return nil, errors.New("holdfast: the request's URL.Opaque is not a plain path, so it cannot go to the secondary")
	}
	if f.KeepPath {
		target.RawPath = strings.TrimSuffix(target.EscapedPath(), "/") + path.EscapedPath()
		target.Path = strings.TrimSuffix(target.Path, "/") + path.Path
	}
	// ParseQuery rejects a semicolon. Some servers split there, so a key could follow one.
	query, err := url.ParseQuery(first.RawQuery)
	if err != nil {
		return nil, errors.New("holdfast: the request's query is malformed, so it cannot go to the secondary")
	}
	for name := range query {
		switch {
		case slices.Contains(f.DropQuery, name):
			delete(query, name)
		case !slices.Contains(f.KeepQuery, name):
			if !redact.ShowsName(name, query.Get(name)) {
				name = redact.Mask
			}
			return nil, fmt.Errorf("holdfast: the query parameter %.40q is in neither Secondary.KeepQuery nor DropQuery", name)
		}
	}
	target.RawQuery = strings.Trim(target.RawQuery+"&"+query.Encode(), "&")
	return &target, nil
}

func (f *failover) header(req *http.Request) http.Header {
	header := http.Header{}
	for name, values := range req.Header {
		forWrites := listed(conditionHeaders, name) || (f.SharesKeys && keyHeader.MatchString(name))
		if listed(f.KeepHeaders, name) || (forWrites && !httpx.IsRead(req.Method)) {
			name = http.CanonicalHeaderKey(name)
			header[name] = append(header[name], values...)
		}
	}
	return header
}

func listed(headers []string, name string) bool {
	return slices.ContainsFunc(headers, func(h string) bool { return httpx.SameToken(h, name) })
}
