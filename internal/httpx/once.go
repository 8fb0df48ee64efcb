package httpx

import (
	"hash/maphash"
	"net/http"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/redact"
)

var hostSeed = maphash.MakeSeed()

// A onceBase keeps net/http's HTTP/2 client from resending a request that must
// not take effect twice.
//
// Given GetBody, that client resends after GOAWAY and REFUSED_STREAM, which
// promise that nothing was done, but also after a PROTOCOL_ERROR reset, which
// does not. Without GetBody it names the cause in an error, so that the choice
// can be made here.
type onceBase struct {
	*http.Transport
	// http1 is a hash of the last host to answer in HTTP/1. There GetBody is
	// harmless, and saves a request of which a dead connection took no byte.
	http1 atomic.Uint64
}

func (b *onceBase) RoundTrip(req *http.Request) (*http.Response, error) {
	// Only a body in memory outlasts the Close that the client gives it on finding
	// that a connection has become unusable.
	if req.GetBody == nil || !b.mayUseHTTP2(req) || req.Context().Value(onceKey{}) == nil || !inMemory(req) {
		return b.Transport.RoundTrip(req)
	}
	host, send := maphash.String(hostSeed, req.URL.Host), sendWithoutGetBody
	if b.http1.Load() == host {
		send = (*http.Transport).RoundTrip
	}
	resp, err := send(b.Transport, req)
	if err == nil && resp.ProtoMajor == 1 {
		b.http1.Store(host)
	} else if err == nil {
		b.http1.CompareAndSwap(host, 0)
	}
	return resp, err
}

func (b *onceBase) mayUseHTTP2(req *http.Request) bool {
	return req.URL.Scheme == "https" || (b.Protocols != nil && b.Protocols.UnencryptedHTTP2())
}

// sendWithoutGetBody resends at once, as net/http would, a request that was
// turned away unread. If that happens again, the wait is the retry layer's.
func sendWithoutGetBody(base *http.Transport, req *http.Request) (*http.Response, error) {
	for body, first := req.Body, true; ; first = false {
		once := *req
		once.Body, once.GetBody = body, nil
		resp, err := base.RoundTrip(&once)
		if err == nil {
			return resp, nil
		}
		unread := turnedAway(err) || (!first && FailedToConnect(err))
		if cause, ok := notResent(err); ok {
			err = redact.Error("http2: "+cause, err) // its advice to define GetBody would mislead
		}
		if !unread {
			return nil, err
		}
		refusal := engine.MarkDelivery(err, true)
		if !first {
			return nil, refusal
		}
		if body, err = req.GetBody(); err != nil || body == nil {
			return nil, refusal
		}
	}
}
