package transport

import (
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/stage"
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
	return redirectKey{l, reflect.ValueOf(resp.Header).UnsafePointer()}
}

// redirects reports whether a client is likely to follow resp.
func (r *Rules) redirects(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return !r.NoRedirects && resp.Header.Get("Location") != ""
	default:
		return false
	}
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
