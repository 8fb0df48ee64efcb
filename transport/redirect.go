package transport

import (
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/stage"
)

const (
	// Under Rules.NoRedirects a redirect is marked as not to be followed, or only without credentials.
	noFollowHeader, followBareHeader = "Holdfast-No-Follow", "Holdfast-Follow-Bare"

	maxRedirects = 10
)

// redirected holds the *stage.Record of each call whose redirect may yet be followed. A redirect
// and the requests that follow it are one call.
var redirected sync.Map

// A redirectKey finds a response by its header, which layers and http.Client leave in place
// when they copy the response or wrap its body.
type redirectKey struct {
	layer  *layer
	header any
}

func (l *layer) keyOf(resp *http.Response) redirectKey {
	return redirectKey{l, identityOf(resp.Header)}
}

// identityOf returns a value that is the same only for that very header, and keeps it from being freed.
func identityOf(h http.Header) any { return reflect.ValueOf(h).UnsafePointer() }

// isRedirect reports whether an http.Client would follow resp.
func isRedirect(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return resp.Header.Get("Location") != ""
	default:
		return false
	}
}

// follows reports whether a redirect of req may be followed.
func (r *Rules) follows(req *http.Request) bool {
	return !r.NoRedirects || (r.StillFollow != nil && r.StillFollow(req))
}

// markRedirect says how a's response is to be followed, if it is a redirect. The mark is in the
// response, since the next request may be for a host that has another transport.
func (a *attempt) markRedirect(rules *Rules) {
	switch {
	case !rules.NoRedirects || !isRedirect(a.resp):
	case rules.follows(a.x.req):
		setHeader(a.resp, followBareHeader, "true")
	default:
		setHeader(a.resp, noFollowHeader, "true")
	}
}

func followsForbidden(req *http.Request) bool {
	return httpx.Redirected(req) && req.Response.Header.Get(noFollowHeader) != ""
}

// checkRedirect is the CheckRedirect of the kit's own clients.
func checkRedirect(req *http.Request, via []*http.Request) error {
	switch {
	case followsForbidden(req):
		return http.ErrUseLastResponse
	case len(via) >= maxRedirects:
		return fmt.Errorf("stopped after %d redirects", maxRedirects) // as net/http would
	default:
		return nil
	}
}

// turnBack answers a client that follows a forbidden redirect with that redirect, made to lead nowhere.
func turnBack(req *http.Request) *http.Response {
	_ = httpx.Refuse(req, nil) // it only closes the body
	resp := *req.Response
	resp.Body, resp.ContentLength, resp.Header = http.NoBody, 0, resp.Header.Clone()
	resp.Header.Del("Location")
	resp.Header.Del("Content-Length")
	return &resp
}

// keepCredentialsHome returns req, without credentials if a marked redirect has led it to another
// origin. http.Client would let them go to a subdomain, another port, or from https to http.
func keepCredentialsHome(req *http.Request) *http.Request {
	first, marked := req, false
	for hops := 0; hops < maxRedirects && httpx.Redirected(first) && first.Response.Request != nil; hops++ {
		marked = marked || first.Response.Header.Get(followBareHeader) != ""
		first = first.Response.Request
	}
	if !marked || originOf(first.URL) == originOf(req.URL) {
		return req
	}
	bare := clone(req.Context(), req)
	for _, name := range credentialHeaders {
		bare.Header.Del(name)
	}
	return bare
}

// setHeader changes a copy of resp's header, since a mock may hand the original out again.
func setHeader(resp *http.Response, name, value string) {
	resp.Header = resp.Header.Clone()
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	resp.Header.Set(name, value)
}

// expectFollowing keeps a call for the request that may follow resp.
func (l *layer) expectFollowing(resp *http.Response, record *stage.Record) {
	key := l.keyOf(resp)
	redirected.Store(key, record)
	time.AfterFunc(stage.FollowTime, func() { redirected.CompareAndDelete(key, record) })
}

// callBefore returns the call whose redirect led to req, or nil.
func (l *layer) callBefore(req *http.Request) *stage.Record {
	if !httpx.Redirected(req) {
		return nil
	}
	found, _ := redirected.LoadAndDelete(l.keyOf(req.Response))
	record, _ := found.(*stage.Record)
	return record
}
