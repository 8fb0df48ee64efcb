package fallback

import (
	"net/http"
	"regexp"
	"slices"

	"github.com/holdfast/holdfast/internal/httpx"
)

var (
	// credentialName matches the headers and query parameters that usually hold a
	// credential. It only decides what a 401 forgets, never who may share a response.
	credentialName = regexp.MustCompile(`(?i)auth|cookie|key|passw|secret|session|token`)
	// variantHeaders choose a form, a part or a version of one resource.
	variantHeaders = slices.Concat(contentHeaders, conditionHeaders, []string{"Cache-Control", "If-Modified-Since", "If-Range", "Range"})
)

// forgetOutdated drops the responses that resp, the answer to req, contradicts.
func (l *lastGood) forgetOutdated(req *http.Request, o owner, resp *http.Response) {
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized:
		// Otherwise the 401s could open the circuit, and a revoked key go on getting answers from memory.
		l.store.forget(l.sameCredentials(req, o))
	case status == http.StatusForbidden:
		// With Retry-After it is a rate limit. And a user who may not write may still read.
		if httpx.IsRead(req.Method) && httpx.HeaderValue(resp.Header, "Retry-After") == "" {
			l.store.forget(l.sameResource(req, o))
		}
	case status == http.StatusNotFound, status == http.StatusGone:
		l.store.forget(l.sameResource(req, o))
	case status < http.StatusBadRequest && !httpx.IsRead(req.Method):
		l.store.forget(samePath(req))
	}
}

// samePath groups every user's responses for req's path, with any query.
func samePath(req *http.Request) digest { return digestOf("path", host(req), pathOf(req.URL).Path) }

// sameResource groups one user's responses for req's URL, in any format or language.
func (l *lastGood) sameResource(req *http.Request, o owner) digest {
	sum := fingerprint(req, slices.Concat(l.ignored, variantHeaders))
	return digestOf("resource", string(sum[:]), o.tenant, o.scope)
}

// sameCredentials groups the responses that req's host gave to req's credentials.
// If nothing shows whose request it is, the group is that of sameResource.
func (l *lastGood) sameCredentials(req *http.Request, o owner) digest {
	found := pairs(req.Header, func(name string) bool { return credentialName.MatchString(name) && !listed(l.ignored, name) })
	if found == nil {
		// The query comes second, because names such as page_token match too.
		found = pairs(req.URL.Query(), credentialName.MatchString)
	}
	if found == nil && req.URL.User == nil && o == (owner{}) && !l.signsBelowTap() {
		return l.sameResource(req, o)
	}
	return digestOf(append(found, "credentials", host(req), req.URL.User.String(), o.tenant, o.scope)...)
}
