package fallback

import (
	"cmp"
	"io"
	"net/http"
	"slices"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/internal/stage"
	"github.com/holdfast/holdfast/transport"
)

// A tap is the layer that records good responses, and forgets those that a later
// answer contradicts.
type tap struct {
	httpx.Next
	*lastGood
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	o := t.ownerOf(req)
	if !isPlainGet(req) || !t.bodiless(req) {
		resp, err := t.Send(req)
		if err == nil {
			whenJudged(req, resp, func(r *call.Result) {
				t.forgetOutdated(req, o, r)
				if r.Good() && r.Status == http.StatusOK && cmp.Or(req.Method, http.MethodGet) == http.MethodGet {
					t.store.forget(t.fingerprintOf(req, o).topic) // a newer version, which may not be kept
				}
			})
		}
		return resp, err
	}
	asked := t.fingerprintOf(req, o)
	e := t.store.begin(asked, samePath(req), t.sameCredentials(req, o, asked))
	recording := false
	defer func() {
		if !recording {
			t.store.abandon(e)
		}
	}()
	resp, found, keep, err := t.sendAudited(req, asked.key, o)
	if err != nil {
		return nil, err
	}
	keep = keep && t.storable(req, resp)
	judged := whenJudged(req, resp, func(r *call.Result) {
		t.forgetOutdated(req, o, r)
		switch {
		case !r.Good() || r.Status >= http.StatusBadRequest:
		case r.Status == http.StatusNotModified: // it brings no newer version for other requests
			t.store.forget(asked.key)
		case !keep || r.Stream:
			t.store.forget(asked.topic) // what was kept is older than this answer
		}
	})
	if !keep {
		return resp, nil
	}
	header := resp.Header.Clone()
	header.Del("Set-Cookie")
	recording = t.store.start(e, header, found, resp.ContentLength)
	empty := httpx.DropEmptyBody(req, resp)
	switch {
	case !recording:
	case empty:
		t.store.finishIfGood(e, judged)
	default:
		record(resp, t.store, e, judged, t.stack.Inspects)
	}
	return resp, nil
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
		l.store.forget(l.sameCredentials(req, o, l.fingerprintOf(req, o)))
	case status == http.StatusUnauthorized, status == http.StatusForbidden, claimsSuccess && r.Rejected:
		if httpx.IsRead(req.Method) { // a user who may not write may still read
			l.store.forget(l.fingerprintOf(req, o).resource)
		}
	case status == http.StatusNotFound, status == http.StatusGone:
		l.store.forget(l.fingerprintOf(req, o).resource)
	}
}

// whenJudged calls f with the verdict on resp, which the layers above have yet to give. It
// returns the attempt that will be judged, or nil if there is none.
func whenJudged(req *http.Request, resp *http.Response, f func(*call.Result)) *stage.Attempt {
	standard := &call.Result{Status: resp.StatusCode}
	if resp.StatusCode == http.StatusForbidden && httpx.RetryAfter(resp.Header) > 0 {
		standard.Fault = call.Throttled
	}
	judged := stage.Sending(req.Context())
	if judged == nil {
		f(standard)
		return nil
	}
	judged.OnAnswer(func(r *call.Result) {
		if r.Status != standard.Status {
			r = standard // resp did not reach the rules
		}
		f(r)
	})
	return judged
}

// sendAudited passes req down, and reports whether the answer may be kept, and on what conditions.
func (t *tap) sendAudited(req *http.Request, asked digest, o owner) (resp *http.Response, found conditions, keep bool, err error) {
	if o.scope != "" {
		resp, err = t.Send(req)
		return resp, found, true, err
	}
	audit := &audit{cache: t.lastGood, owner: o, original: asked}
	audit.Context = httpx.WithRequestObserver(req.Context(), audit.see)
	sent := req.WithContext(audit)
	resp, err = t.Send(sent)
	if err != nil {
		return nil, found, false, err
	}
	audit.see(sent) // some bases change the request in place
	if resp.Request != sent {
		audit.see(resp.Request)
	}
	httpx.RestoreRequest(resp, sent, req)
	found, keep = audit.result()
	return resp, found, keep && (found.changedTo == digest{} || t.signsBelowTap()), nil
}

func (t *tap) storable(req *http.Request, resp *http.Response) bool {
	// The key covers every other header that Vary could name.
	varies := slices.ContainsFunc(tokens(resp.Header, "Vary"), func(name string) bool { return name == "*" || listed(t.ignored, name) })
	// A body that ends with its connection looks whole when it is cut off. One
	// that was compressed has a checksum.
	unframed := resp.ProtoMajor == 1 && resp.ContentLength < 0 && len(resp.TransferEncoding) == 0 && !resp.Uncompressed
	// The base may be a transport with fallbacks of its own.
	secondHand := resp.Header.Get(transport.FallbackHeader) != ""
	// The body may belong to the session that the cookie begins, and the next visitor's request would look the same.
	session := len(resp.Header["Set-Cookie"]) > 0 && httpx.HeaderValue(req.Header, "Authorization") == ""
	return resp.StatusCode == http.StatusOK && !varies && !unframed && !secondHand && !session &&
		!noStore(resp.Header) && !httpx.FramingOf(req, resp).IsStream(resp) && len(resp.Trailer) == 0
}

// bodiless reports whether req has no body, or only the empty one that the retry
// layer gives a GET to keep net/http from resending it.
func (t *tap) bodiless(req *http.Request) bool {
	if !httpx.HasBody(req) {
		return true
	}
	if t.stack.TapsOnTop || req.ContentLength != 0 || req.GetBody != nil {
		return false
	}
	_, err := req.Body.Read(nil) // this takes nothing from a real body
	return err == io.EOF
}
