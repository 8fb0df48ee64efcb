package transport

import (
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/engine"
)

// followTime is how long a client has to follow a redirect. After that the redirect counts
// as the result of its call.
const followTime = 500 * time.Millisecond

// hops holds an *engine.Hop for each redirect that may yet be followed.
var hops sync.Map

// A hopKey finds a response by its header, which layers and http.Client leave in place
// when they copy the response or wrap its body.
type hopKey struct {
	stack  *stack
	header any
}

func keyOfHop(s *stack, resp *http.Response) hopKey {
	return hopKey{s, reflect.ValueOf(resp.Header).UnsafePointer()}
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

// expectHop keeps hop for the request that may follow resp.
func (s *stack) expectHop(resp *http.Response, hop *engine.Hop) {
	key := keyOfHop(s, resp)
	hops.Store(key, hop)
	time.AfterFunc(followTime, func() {
		hops.CompareAndDelete(key, hop)
		hop.End()
	})
}

// hopBefore returns the hop whose redirect led to req, or nil.
func (s *stack) hopBefore(req *http.Request) *engine.Hop {
	found, _ := hops.LoadAndDelete(keyOfHop(s, req.Response))
	hop, _ := found.(*engine.Hop)
	return hop
}
