package httpx

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/call"
	"github.com/holdfast/holdfast/internal/redact"
)

// A directBase is an *http.Transport with no foreign code between it and the kit. That allows
// two things that a SendTrace cannot do alone: to know whether the pool has a limit, and to
// learn why HTTP/2 dropped a write, so that one which was turned away unread can go again.
type directBase struct {
	*http.Transport
	// http1 is the last host to answer in HTTP/1. There GetBody is
	// harmless, and saves a request of which a dead connection took no byte.
	http1 atomic.Value
}

// Direct returns rt, made to work with a SendTrace if it is an *http.Transport.
func Direct(rt http.RoundTripper) http.RoundTripper {
	if base, ok := rt.(*http.Transport); ok && base != nil {
		return &directBase{Transport: base}
	}
	return rt
}

func (b *directBase) RoundTrip(req *http.Request) (*http.Response, error) {
	traces, once := traceIn(req.Context()), false
	for s := traces; s != nil; s = s.outer {
		once = once || s.plan.Once
		req = s.enterBase(req, b.MaxConnsPerHost > 0)
	}
	if !once || req.GetBody == nil || !HasBody(req) || !b.mayUseHTTP2(req) {
		return b.Transport.RoundTrip(req)
	}
	host := req.URL.Host
	var resp *http.Response
	var err error
	if b.http1.Load() == host {
		resp, err = b.Transport.RoundTrip(req)
	} else {
		resp, err = b.sendWithoutGetBody(req, traces)
	}
	if err == nil && resp.ProtoMajor == 1 {
		b.http1.Store(host)
	} else if err == nil {
		b.http1.CompareAndSwap(host, "")
	}
	return resp, err
}

func (b *directBase) mayUseHTTP2(req *http.Request) bool {
	return req.URL.Scheme == "https" || (b.Protocols != nil && b.Protocols.UnencryptedHTTP2())
}

// sendWithoutGetBody resends at once, as net/http would, a request that was
// turned away unread. If that happens again, the wait is the retry layer's.
func (b *directBase) sendWithoutGetBody(req *http.Request, traces *SendTrace) (*http.Response, error) {
	forgetSending := traces.checkpoint()
	for body, first := req.Body, true; ; first = false {
		resp, err := b.sendOnce(req, body)
		if err == nil {
			return resp, nil
		}
		unread := TurnedAway(err) || (!first && FailedToConnect(err))
		if cause, ok := notResent(err); ok {
			err = redact.Error("http2: "+cause, err) // its advice to define GetBody would mislead
		}
		if !unread {
			return nil, err
		}
		forgetSending()
		refusal := call.MarkDelivery(err, true)
		if !first {
			return nil, refusal
		}
		body, err = req.GetBody()
		if err != nil || body == nil {
			return nil, refusal
		}
		for s := traces; s != nil; s = s.outer {
			s.turnedAway()
		}
	}
}

func (b *directBase) sendOnce(req *http.Request, body io.ReadCloser) (*http.Response, error) {
	once := *req
	once.Body = body
	var kept *keptOpenBody
	if !InMemory(&once) {
		kept = &keptOpenBody{ReadCloser: body}
		once.Body = kept
	}
	once.GetBody = nil
	resp, err := b.Transport.RoundTrip(&once)
	if kept != nil {
		kept.allowClose(err != nil)
	}
	return resp, err
}

// A keptOpenBody puts off a Close that comes before its first Read. On finding that a
// connection has become unusable, the HTTP/2 client closes the body and then sends it on another.
type keptOpenBody struct {
	io.ReadCloser

	mu               sync.Mutex
	mayClose, wanted bool
	closed           bool
}

func (b *keptOpenBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	if !b.mayClose {
		b.mayClose, b.wanted = true, false // any Close so far was the early one
	}
	b.mu.Unlock()
	return b.ReadCloser.Read(p)
}

func (b *keptOpenBody) Close() error {
	b.mu.Lock()
	b.wanted = true
	return b.unlockAndClose()
}

// allowClose is called when the request has its result. One that failed needs its body no more.
func (b *keptOpenBody) allowClose(failed bool) {
	b.mu.Lock()
	b.mayClose, b.wanted = true, b.wanted || failed
	_ = b.unlockAndClose() // the request has its result
}

func (b *keptOpenBody) unlockAndClose() error {
	due := b.wanted && b.mayClose && !b.closed
	b.closed = b.closed || due
	b.mu.Unlock()
	if !due {
		return nil
	}
	return b.ReadCloser.Close()
}
