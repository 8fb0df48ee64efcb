package fallback

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

var (
	// contentHeaders say what is sent and what is wanted, not by whom.
	contentHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Language", "Content-Type"}
	// Without its conditions a write could overwrite what it was meant to spare.
	conditionHeaders = []string{"If-Match", "If-None-Match", "If-Unmodified-Since"}

	failedStatuses = []int{http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests}
)

// A Secondary is a second vendor or region. It is sent a new request, with the
// first one's method and body and no more of the rest than these fields allow.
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
	// Accept-Language, Content-Encoding, Content-Language, Content-Type, and a
	// write's If-Match, If-None-Match and If-Unmodified-Since. A write's
	// idempotency key goes as a hash. Name it here if the secondary honours it:
	// then it goes as it is, and Transport may retry on the strength of it.
	KeepHeaders []string
	// KeepQuery and DropQuery name the query parameters that are carried over and
	// left out. Any other is an error: it could be a key, or change the answer.
	KeepQuery, DropQuery []string
	// Match picks the requests that the secondary can serve. Nil means all.
	Match func(*http.Request) bool
}

// Failover adds a fallback that sends the request to a secondary, if that cannot
// duplicate its effect: it was not sent, or it is a read that may be repeated.
// An idempotency key makes no write safe here.
//
// If the secondary fails too, with an error, a redirect, 401, 408, 429 or 5xx,
// the next fallback runs. After the last, the caller gets an error that holds
// both causes, and policy.NotSent answers for both vendors.
func Failover(to Secondary) transport.Option {
	base, err := url.Parse(to.URL)
	switch {
	case to.Transport == nil:
		return invalid("Secondary.Transport must not be nil")
	case err != nil || (base.Scheme != "https" && base.Scheme != "http") || base.Host == "":
		return invalid(`Secondary.URL must be like "https://host/path"`) // err would quote it
	case base.User != nil:
		return invalid("Secondary.URL must hold no userinfo: have Secondary.Transport add the credentials")
	}
	to.KeepHeaders = slices.Concat(contentHeaders, to.KeepHeaders)
	to.KeepQuery, to.DropQuery = slices.Clone(to.KeepQuery), slices.Clone(to.DropQuery)
	return option.TransportFunc(func(s *option.TransportSet) {
		f := &failover{Secondary: to, base: base, repeatable: s.Repeatable}
		s.AddFallback(f.answer)
	})
}

type failover struct {
	Secondary
	base       *url.URL
	repeatable func(*http.Request) bool // may be nil
}

func (f *failover) answer(req *http.Request, cause error) (*http.Response, error) {
	// After a redirect the URL is of the first vendor's making, and may be signed.
	if httpx.Redirected(req) || (f.Match != nil && !f.Match(req)) || (!policy.NotSent(cause) && !f.harmless(req)) {
		return nil, cause
	}
	target, err := f.address(req.URL)
	if err != nil {
		return nil, httpx.Reject(err)
	}
	second := (&http.Request{Method: req.Method, URL: target, Header: f.header(req)}).WithContext(req.Context())
	if httpx.HasBody(req) {
		// Opening it now finds a body that is gone before the secondary sees half a request.
		if second.Body, err = req.GetBody(); err != nil {
			return nil, cause
		}
		second.GetBody, second.ContentLength = req.GetBody, req.ContentLength
	}
	resp, err := httpx.NewNext(f.Transport).Send(f.withKeys(second, req))
	if err != nil {
		return nil, fmt.Errorf("secondary: %w", err) // never equal to cause, which would mean no attempt
	}
	status := resp.StatusCode
	// The client would follow a redirect with the first vendor's headers.
	redirect := status/100 == 3 && status != http.StatusNotModified
	if redirect || status >= http.StatusInternalServerError || slices.Contains(failedStatuses, status) {
		httpx.Discard(resp)
		// Even a 429 may follow an attempt of the secondary's transport that took effect.
		return nil, engine.MarkDelivery(fmt.Errorf("secondary: %w", &transport.StatusError{StatusCode: status}), false)
	}
	resp.Header.Del("Set-Cookie") // a jar would file it under the first vendor
	return resp, nil
}

// harmless reports whether req may reach both vendors.
func (f *failover) harmless(req *http.Request) bool {
	if said := engine.CallersRepeat(req.Context()); said != engine.RepeatByRules {
		return isRead(req) && said == engine.RepeatSafe
	}
	return isRead(req) && (f.repeatable == nil || f.repeatable(req))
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
	// Some servers split at a semicolon, so a kept value could hide a key.
	query, err := url.ParseQuery(first.RawQuery)
	if err != nil {
		return nil, errors.New("holdfast: the request's query is malformed, so it cannot go to the secondary")
	}
	for name := range query {
		switch {
		case slices.Contains(f.DropQuery, name):
			delete(query, name)
		case !slices.Contains(f.KeepQuery, name):
			if strings.Trim(query.Get(name), "=") == "" {
				name = redact.Mask // a bare parameter may be a token, padded or not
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
		if listed(f.KeepHeaders, name) || (!isRead(req) && listed(conditionHeaders, name)) {
			name = http.CanonicalHeaderKey(name)
			header[name] = append(header[name], values...)
		}
	}
	return header
}

func listed(headers []string, name string) bool {
	return slices.ContainsFunc(headers, func(h string) bool { return strings.EqualFold(h, name) })
}

func isRead(req *http.Request) bool {
	return slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, cmp.Or(req.Method, http.MethodGet))
}
