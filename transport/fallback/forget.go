package fallback

import (
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
)

var (
	// versionHeaders have no bearing on the body of a 200.
	versionHeaders = slices.Concat(conditionHeaders, []string{"Cache-Control", "If-Modified-Since", "If-Range", "Range"})
	// variantHeaders choose a form, a part or a version of one resource.
	variantHeaders = slices.Concat(contentHeaders, versionHeaders)
)

// namesCredential reports whether a header or a query parameter usually holds a credential.
// It only decides what a 401 forgets, never who may share a response.
func namesCredential(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"auth", "cookie", "key", "passw", "secret", "session", "token"}, func(word string) bool {
		return strings.Contains(name, word)
	})
}

// forgetOutdated drops the responses that the answer to req contradicts.
func (l *lastGood) forgetOutdated(req *http.Request, o owner, r *call.Result) {
	status := r.Status
	claimsSuccess := status < http.StatusBadRequest
	switch {
	case claimsSuccess && !httpx.IsRead(req.Method) && !r.Rejected && r.Fault != call.Throttled && r.Fault != call.Account:
		l.store.forget(samePath(req)) // even a write that failed may have done part of its work
	case r.Transient || (r.Fault != call.NoFault && r.Fault != call.Account):
		// A throttle, or the vendor's failure, says nothing of what this user may see.
	case status == http.StatusUnauthorized && !r.Rejected,
		r.Fault == call.Account && (claimsSuccess || status == http.StatusForbidden):
		// Otherwise such answers could open the circuit, and a revoked key go on getting answers from memory.
		l.store.forget(l.sameCredentials(req, o))
	case status == http.StatusUnauthorized, status == http.StatusForbidden, claimsSuccess && r.Rejected:
		if httpx.IsRead(req.Method) { // a user who may not write may still read
			l.store.forget(l.sameResource(req, o))
		}
	case status == http.StatusNotFound, status == http.StatusGone:
		l.store.forget(l.sameResource(req, o))
	}
}

// samePath groups every user's responses for req's path, with any query.
func samePath(req *http.Request) digest { return digestOf("path", host(req), pathOf(req.URL).Path) }

// sameTopic groups the versions of one user's response to req, however they were asked for.
func (l *lastGood) sameTopic(req *http.Request, o owner) digest {
	sum := fingerprint(req, l.ignored, versionHeaders)
	return digestOf("topic", string(sum[:]), o.tenant, o.scope)
}

// sameResource groups one user's responses for req's URL, in any format or language.
func (l *lastGood) sameResource(req *http.Request, o owner) digest {
	sum := fingerprint(req, l.ignored, variantHeaders)
	return digestOf("resource", string(sum[:]), o.tenant, o.scope)
}

// sameCredentials groups the responses that req's host gave to req's credentials.
// If nothing shows whose request it is, the group is that of sameResource.
func (l *lastGood) sameCredentials(req *http.Request, o owner) digest {
	found := appendFields(make([]byte, 0, usualBytes), req.Header, func(name string) bool { return namesCredential(name) && !listed(l.ignored, name) })
	if len(found) == 0 {
		// The query comes second, because names such as page_token match too.
		found = appendFields(found, req.URL.Query(), namesCredential)
	}
	if len(found) == 0 && req.URL.User == nil && o == (owner{}) && !l.signsBelowTap() {
		return l.sameResource(req, o)
	}
	return sha256.Sum256(appendParts(found, "credentials", host(req), req.URL.User.String(), o.tenant, o.scope))
}
