package holdfasttest

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Behavior is how a vendor treats a request; body is the request's body, already read. A
// vendor acts on a request when it carries it out, which for a write counts in
// [Vendor.Effects]. As a [Step], a Behavior lasts for ever. It is also an http.RoundTripper,
// for a test that needs no script and no counts.
type Behavior func(req *http.Request, body []byte) (*http.Response, error)

// RoundTrip implements http.RoundTripper. Like net/http it reads the body, and closes it.
func (b Behavior) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body == nil {
		return b(req, nil)
	}
	body, err := io.ReadAll(req.Body)
	_ = req.Body.Close() // the read has told the story
	if err != nil {
		return nil, err
	}
	return b(req, body)
}

// The errors are those that net/http gives, so policy.NotSent says of each what it would in production.
var (
	// Healthy acts on the request. The answer is that of [Vendor.Base], or else 200 with "{}".
	Healthy Behavior = serve
	// Refused refuses the connection, so the request is never sent.
	Refused = Fail(&net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)})
	// Broken resets the connection after the request was sent, without acting on it.
	Broken = Fail(&net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)})
	// LostReply acts on the request, and then resets the connection.
	LostReply = Broken.AfterActing()
	// Hang says nothing until the request's context ends.
	Hang Behavior = func(req *http.Request, _ []byte) (*http.Response, error) {
		<-req.Context().Done()
		return nil, context.Cause(req.Context())
	}
)

// Answer answers without acting. header is a list of names and values.
func Answer(status int, body string, header ...string) Behavior {
	if len(header)%2 != 0 {
		panic("holdfasttest: the header " + strconv.Quote(header[len(header)-1]) + " has no value")
	}
	return func(*http.Request, []byte) (*http.Response, error) {
		resp := &http.Response{
			StatusCode: status, Header: http.Header{},
			Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)),
		}
		for i := 0; i < len(header); i += 2 {
			resp.Header.Add(header[i], header[i+1])
		}
		return resp, nil
	}
}

// Status is [Answer] with the name of the status as the body, as from a gateway.
func Status(status int, header ...string) Behavior {
	return Answer(status, http.StatusText(status), header...)
}

// Throttle answers 429, and asks for a wait of so many whole seconds unless that is zero.
func Throttle(wait time.Duration) Behavior {
	if wait <= 0 {
		return Status(http.StatusTooManyRequests)
	}
	return Status(http.StatusTooManyRequests, "Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
}

// Fail ends each request with err, without acting on it.
func Fail(err error) Behavior {
	return func(*http.Request, []byte) (*http.Response, error) { return nil, err }
}

// After is b, after a delay. A request that is cancelled meanwhile is not acted on.
func (b Behavior) After(delay time.Duration) Behavior {
	if delay <= 0 {
		return b // under synctest, timers that are due at once can crash the race detector
	}
	return func(req *http.Request, body []byte) (*http.Response, error) {
		select {
		case <-time.After(delay):
			return b(req, body)
		case <-req.Context().Done():
			return nil, context.Cause(req.Context())
		}
	}
}

// AfterActing acts on the request as [Healthy] does, but gives b's answer. That is what
// a gateway's 502 or a timeout can hide.
func (b Behavior) AfterActing() Behavior {
	return func(req *http.Request, body []byte) (*http.Response, error) {
		resp, err := serve(req, body)
		if err != nil {
			return nil, err
		}
		_ = resp.Body.Close() // the answer is lost on purpose
		return b(req, body)
	}
}

// When is b for the requests that match, and [Healthy] for the others.
func (b Behavior) When(match func(*http.Request) bool) Behavior {
	return func(req *http.Request, body []byte) (*http.Response, error) {
		if match(req) {
			return b(req, body)
		}
		return serve(req, body)
	}
}

// Share is b for a share of requests, from 0 to 1, and [Healthy] for the others. They are
// picked at random, with the same seed in every run.
func (b Behavior) Share(share float64) Behavior {
	if !(share >= 0 && share <= 1) {
		panic("holdfasttest: a share must be from 0 to 1 (0.3 is 30%)")
	}
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(1, 1))
	return b.When(func(*http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return dice.Float64() < share
	})
}
