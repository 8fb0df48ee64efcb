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
	// bearing on the answer, besides trace ids and request ids. Baggage counts
	// unless it is named here.
	IgnoreHeaders []string
	// Scope names the user that a request is for, where its URL, its headers and
	// its tenant do not. Requests in different scopes never share a response. It
	// must cover whatever credentials the base adds, since for a request that has
	// a scope the base is not checked. Nil, or an empty result, means no scope.
	Scope func(*http.Request) string
}

// LastGood adds a fallback that answers a GET with the last whole 200 response
// to the same request: the same URL and headers after Rules.Sign, and the same
// tenant and [Cache.Scope]. It sets Age. A healthy call is never answered from memory.
//
// Nothing is kept of no-store, ranges, streams, or a 200 in which the rules find an
// error. Without a scope, nothing is kept if the base changes the request or takes a
// value from its context: it may have added credentials.
// A response that sets a cookie is kept only if the
// request had Authorization, and without the cookie.
//
// A 401, 403, 404 or 410 removes that user's responses which it contradicts, and
// a successful write removes every user's for its path. Once the vendor has given a caller
// a newer response, the older one is not served, even if the newer could not be kept. A body
// that breaks off replaces nothing.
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
		l := &lastGood{store: newStore(c.MaxAge, cmp.Or(c.MaxBytes, 16<<20)), ignored: ignored, scope: c.Scope, stack: s}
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
	scope   func(*http.Request) string // may be nil
	stack   *option.TransportSet       // says what the layers around the tap do
}

func (l *lastGood) answer(req *http.Request, cause error) (*http.Response, error) {
	if !isPlainGet(req) || httpx.HasBody(req) {
		return nil, cause
	}
	tapped := l.atTap(req)
	if tapped == nil {
		return nil, cause
	}
	o := l.ownerOf(tapped)
	key := l.fingerprintOf(tapped, o).key
	kept, ok := l.store.find(key)
	if !ok || !l.meets(req, o, key, kept.conditions) {
		return nil, cause
	}
	resp := respond(req, http.StatusOK, kept.header, kept.body)
	earlier, _ := strconv.ParseUint(kept.header.Get("Age"), 10, 31) // zero if there is none
	resp.Header.Set("Age", strconv.Itoa(int(earlier)+int(time.Since(kept.arrived)/time.Second)))
	return resp, nil
}

// meets reports whether req, which has that owner and key, may be given an answer kept on conditions c.
func (l *lastGood) meets(req *http.Request, o owner, key digest, c conditions) bool {
	if slices.ContainsFunc(c.absent, func(key any) bool { return req.Context().Value(key) != nil }) {
		return false
	}
	if !l.signsBelowTap() || !c.audited {
		return true
	}
	signed := l.signed(req)
	return signed != nil && l.fingerprintOf(signed, o).key == cmp.Or(c.changedTo, key)
}

func (l *lastGood) signsBelowTap() bool { return l.stack.TapsOnTop && l.stack.Sign != nil }

// atTap returns a fallback's request as the tap would see it, or nil if it would not get there.
func (l *lastGood) atTap(req *http.Request) *http.Request {
	if l.stack.TapsOnTop {
		return req
	}
	return l.signed(req)
}

// signed returns a copy of req with its trace headers and credentials, or nil if Sign fails.
func (l *lastGood) signed(req *http.Request) *http.Request {
	req = req.Clone(req.Context())
	if l.stack.TraceHeaders != nil {
		l.stack.TraceHeaders(req)
	}
	if sign := l.stack.Sign; sign != nil && (sign(req) != nil || req.URL == nil) {
		return nil
	}
	return req
}

// tapFallback runs a fallback, and forgets a path if the fallback accepts a write to it.
func (l *lastGood) tapFallback(fallback option.Fallback, req *http.Request, cause error) (*http.Response, error) {
	if httpx.IsRead(req.Method) {
		return fallback(req, cause)
	}
	resp, err := fallback(req.Clone(req.Context()), cause) // a copy, since it may change the URL
	if err == nil && resp != nil && resp.StatusCode < http.StatusBadRequest {
		l.store.forget(samePath(cmp.Or(l.atTap(req), req)))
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
