package fallback

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/transport"
)

// A Cache says what [LastGood] keeps.
type Cache struct {
	// MaxAge is how long after it arrived a response may be served. It is required.
	MaxAge time.Duration
	// MaxBytes bounds what is kept and what is being recorded, together. One
	// response may take a quarter of it. Zero means 16 MiB.
	MaxBytes int64
	// IgnoreHeaders names request headers that differ on each call and have no
	// bearing on the answer, besides those of tracing and request ids.
	IgnoreHeaders []string
}

// LastGood adds a fallback that answers a GET with the last whole 200 response
// to the same request: the same URL and headers, after Rules.Sign. It sets Age.
// A healthy call is never answered from memory.
//
// Nothing is kept of no-store, ranges or event streams, nor if the base changes
// the request or takes a value from its context: it may have added credentials.
// A response that sets a cookie is kept only if the request had Authorization,
// and without the cookie. What a 401, 403, 404, 410 or a successful write puts in
// doubt is forgotten.
func LastGood(c Cache) transport.Option {
	const leastBytes = 4 << 10
	switch {
	case c.MaxAge < time.Millisecond:
		return invalid("Cache.MaxAge must be at least 1ms, not %v", c.MaxAge)
	case c.MaxBytes != 0 && c.MaxBytes < leastBytes:
		return invalid("Cache.MaxBytes must be zero or at least %d, not %d", leastBytes, c.MaxBytes)
	case listed(c.IgnoreHeaders, "Authorization") || listed(c.IgnoreHeaders, "Cookie"):
		return invalid("Cache.IgnoreHeaders must not name Authorization or Cookie: one user would get another's response")
	}
	ignored := slices.Concat(perCallHeaders, c.IgnoreHeaders)
	return option.TransportFunc(func(s *option.TransportSet) {
		// Each transport has its own, since their bases may differ.
		l := &lastGood{store: newStore(c.MaxAge, cmp.Or(c.MaxBytes, 16<<20)), ignored: ignored, sign: s.Sign}
		s.Fallbacks = append(s.Fallbacks, l.answer)
		s.FallbackTaps = append(s.FallbackTaps, l.tapFallback)
		s.Taps = append(s.Taps, func(next http.RoundTripper) http.RoundTripper {
			return &tap{Next: httpx.NewNext(next), lastGood: l}
		})
	})
}

type lastGood struct {
	store   *store
	ignored []string
	sign    func(*http.Request) error // may be nil
}

func (l *lastGood) answer(req *http.Request, cause error) (*http.Response, error) {
	if !isPlainGet(req) || httpx.HasBody(req) {
		return nil, cause
	}
	signed := l.signed(req)
	if signed == nil {
		return nil, cause
	}
	kept, ok := l.store.find(requestKey(signed, l.ignored))
	if !ok || slices.ContainsFunc(kept.absent, func(key any) bool { return req.Context().Value(key) != nil }) {
		return nil, cause
	}
	resp := respond(req, http.StatusOK, kept.header, kept.body)
	earlier, _ := strconv.ParseUint(kept.header.Get("Age"), 10, 31) // zero if there is none
	resp.Header.Set("Age", strconv.Itoa(int(earlier)+int(time.Since(kept.arrived)/time.Second)))
	return resp, nil
}

// signed returns a copy of req as the tap would see it, or nil if there is none.
func (l *lastGood) signed(req *http.Request) *http.Request {
	req = req.Clone(req.Context())
	if l.sign != nil && (l.sign(req) != nil || req.URL == nil) {
		return nil
	}
	return req
}

// tapFallback runs a fallback, and forgets what a write that it answers puts in doubt.
func (l *lastGood) tapFallback(fallback option.Fallback, req *http.Request, cause error) (*http.Response, error) {
	if isRead(req) {
		return fallback(req, cause)
	}
	resp, err := fallback(req.Clone(req.Context()), cause) // it may readdress its request
	if err == nil && resp != nil && resp.StatusCode < http.StatusBadRequest {
		l.store.forget(samePath(cmp.Or(l.signed(req), req)))
	}
	return resp, err
}

func isPlainGet(req *http.Request) bool {
	return cmp.Or(req.Method, http.MethodGet) == http.MethodGet &&
		httpx.HeaderValue(req.Header, "Range") == "" && !noStore(req.Header)
}

func noStore(h http.Header) bool { return listed(tokens(h, "Cache-Control"), "no-store") }

// tokens returns the items of a header that is a list.
func tokens(h http.Header, name string) []string {
	var items []string
	for key, values := range h {
		if strings.EqualFold(key, name) {
			items = append(items, strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool {
				return strings.ContainsRune(",; \t", r)
			})...)
		}
	}
	return items
}
