package fallback

import (
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/holdfast/holdfast/internal/httpx"
	"github.com/holdfast/holdfast/transport"
)

// A tap sees each attempt as it is sent, and keeps the store in step with the answers.
type tap struct {
	httpx.Next
	*lastGood
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := httpx.CheckRequest(req); err != nil {
		return nil, err
	}
	if !isPlainGet(req) || !bodiless(req) {
		return t.send(req)
	}
	key := requestKey(req, t.ignored)
	e := t.store.begin(key, samePath(req), sameURL(req), sameAuthorization(req))
	recording := false
	defer func() {
		if !recording {
			t.store.abandon(e)
		}
	}()
	audit := newAudit(req.Context(), key, t.ignored)
	sent := req.WithContext(audit)
	resp, err := t.send(sent)
	if err != nil {
		return nil, err
	}
	audit.see(sent) // a careless base changes it in place
	if resp.Request != sent {
		audit.see(resp.Request)
	}
	httpx.Repoint(resp, sent, req)
	if resp.StatusCode >= http.StatusBadRequest {
		return resp, nil
	}
	absent, shareable := audit.verdict()
	if !shareable || !t.storable(req, resp) {
		t.store.forget(key) // there is a newer answer than the one kept
		return resp, nil
	}
	header := resp.Header.Clone()
	header.Del("Set-Cookie")
	switch {
	case !t.store.start(e, header, absent, resp.ContentLength):
	case httpx.DropEmptyBody(req, resp):
		t.store.finish(e)
	default:
		recording = true
		r := &recorder{body: resp.Body, store: t.store, entry: e, left: resp.ContentLength}
		r.unhook = context.AfterFunc(req.Context(), func() { t.store.abandon(e) })
		resp.Body = r
	}
	return resp, nil
}

// send passes req down, and forgets what the answer puts in doubt.
func (t *tap) send(req *http.Request) (*http.Response, error) {
	resp, err := t.Send(req)
	if err != nil {
		return nil, err
	}
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized:
		// Else the circuit would open, and other URLs hide that the key is revoked.
		t.store.forget(sameAuthorization(req))
	case status == http.StatusForbidden, status == http.StatusNotFound, status == http.StatusGone:
		t.store.forget(sameURL(req))
	case status < http.StatusBadRequest && !isRead(req):
		t.store.forget(samePath(req))
	}
	return resp, nil
}

func (t *tap) storable(req *http.Request, resp *http.Response) bool {
	// The key covers every other header that Vary could name.
	varies := slices.ContainsFunc(tokens(resp.Header, "Vary"), func(name string) bool { return name == "*" || listed(t.ignored, name) })
	// A body that ends with its connection looks whole when it is cut off. One
	// that was compressed has a checksum.
	unframed := resp.ProtoMajor == 1 && resp.ContentLength < 0 && len(resp.TransferEncoding) == 0 && !resp.Uncompressed
	// The base may be a transport with fallbacks of its own.
	secondHand := resp.Header.Get(transport.FallbackHeader) != ""
	// Strangers' requests look alike, and the body may belong to the session that this begins.
	session := len(resp.Header["Set-Cookie"]) > 0 && httpx.HeaderValue(req.Header, "Authorization") == ""
	return resp.StatusCode == http.StatusOK && !varies && !unframed && !secondHand && !session &&
		!noStore(resp.Header) && !httpx.IsStream(resp) && len(resp.Trailer) == 0
}

// bodiless also sees through the empty body that a GET is given to keep net/http
// from replaying it. A read of no bytes takes nothing from a real one.
func bodiless(req *http.Request) bool {
	if !httpx.HasBody(req) {
		return true
	}
	if req.ContentLength != 0 || req.GetBody != nil {
		return false
	}
	_, err := req.Body.Read(nil)
	return err == io.EOF
}
